#!/usr/bin/env python3
"""Times each workload against its CUDA C twin on this machine's GPU. docs/benchmarks.md has the method."""

import argparse
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
MOST_RATIO = 1.05
ANSWER_TOLERANCE = 1e-9


@dataclass
class Side:
    """One language's program, and what its runs printed."""

    command: list[str]
    times: list[float] = field(default_factory=list)
    answers: list[float] = field(default_factory=list)

    def run(self) -> None:
        printed = subprocess.run(self.command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True)
        for word, value in map(str.split, printed.stdout.splitlines()):
            (self.times if word == "ms" else self.answers).append(float(value))


def compare(name: str, cufo: str, rounds: int, scratch: Path) -> tuple[str, str, bool]:
    """Gives the device's name, the workload's row of the table, and whether it met the bar."""
    binary, report_file = scratch / name, scratch / f"{name}.json"
    nvcc = ["nvcc", "-O3", "-arch=native", "-Xptxas=-v", "-o", str(binary), str(WORKLOADS / f"{name}.cu")]
    log = subprocess.run(nvcc, stderr=subprocess.PIPE, text=True, check=True).stderr
    sources = [str(WORKLOADS / f"{stem}.cuf") for stem in (name, "timing")]
    ours = Side([cufo, "run", "--device", "gpu", "--report", str(report_file), *sources])
    twin = Side([str(binary)])
    for _ in range(rounds):
        ours.run()
        twin.run()

    report = json.loads(report_file.read_text())
    (kernel,), (twin_registers,) = report["kernels"], re.findall(r"Used (\d+) registers", log)
    agree = all(math.isclose(a, b, rel_tol=ANSWER_TOLERANCE) for a, b in zip(ours.answers, twin.answers, strict=True))
    agree &= len(ours.answers) == rounds
    our_time, twin_time = statistics.median(ours.times), statistics.median(twin.times)
    cells = [name, f"{our_time:.4f}", f"{twin_time:.4f}", f"{our_time / twin_time:.3f}"]
    cells += [f"{kernel['registers']} / {twin_registers}", "agree" if agree else "DIFFER"]
    return report["device"]["name"], f"| {' | '.join(cells)} |", agree and our_time <= MOST_RATIO * twin_time


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(path.stem for path in WORKLOADS.glob("*.cu")))
    parser.add_argument("--cufo", default="cufo")
    parser.add_argument("--rounds", type=int, default=3, help="how often the two programs take turns")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = [compare(name, options.cufo, options.rounds, Path(scratch)) for name in options.names]
    print(f"On {results[0][0]}:\n")
    print("| Workload | cufo (ms) | CUDA C (ms) | Ratio | Registers, cufo / C | Answers |\n|---|---|---|---|---|---|")
    print("\n".join(row for _, row, _ in results))
    return 0 if all(met for _, _, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())
