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
# By the suffix of a workload's Fortran: its language, its flags, and the most that it may take of its twin's time.
LANGUAGES = {".cuf": ("CUDA Fortran", [], 1.05), ".f90": ("OpenACC", ["-acc"], 1.10)}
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


def compare(source: Path, cufo: str, rounds: int, scratch: Path) -> tuple[str, str, bool]:
    """Gives the device's name, the workload's row of the table, and whether it met the bar."""
    name, (language, flags, most_ratio) = source.stem, LANGUAGES[source.suffix]
    binary, report_file = scratch / name, scratch / f"{name}.json"
    nvcc = ["nvcc", "-O3", "-arch=native", "-Xptxas=-v", "-o", str(binary), str(source.with_suffix(".cu"))]
    log = subprocess.run(nvcc, stderr=subprocess.PIPE, text=True, check=True).stderr
    sources = [str(source), str(WORKLOADS / "timing.cuf")]
    ours = Side([cufo, "run", "--device", "gpu", "--report", str(report_file), *flags, *sources])
    twin = Side([str(binary)])
    for _ in range(rounds):
        ours.run()
        twin.run()

    report = json.loads(report_file.read_text())
    registers = max(kernel["registers"] for kernel in report["kernels"])
    twin_registers = max(map(int, re.findall(r"Used (\d+) registers", log)))
    agree = all(math.isclose(a, b, rel_tol=ANSWER_TOLERANCE) for a, b in zip(ours.answers, twin.answers, strict=True))
    agree &= len(ours.answers) == rounds and len(set(ours.answers)) == 1
    our_time, twin_time = statistics.median(ours.times), statistics.median(twin.times)
    cells = [name, language, f"{our_time:.4f}", f"{twin_time:.4f}", f"{our_time / twin_time:.3f}"]
    cells += [f"{registers} / {twin_registers}", "agree" if agree else "DIFFER"]
    return report["device"]["name"], f"| {' | '.join(cells)} |", agree and our_time <= most_ratio * twin_time


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(path.stem for path in WORKLOADS.glob("*.cu")))
    parser.add_argument("--cufo", default="cufo")
    parser.add_argument("--rounds", type=int, default=3, help="how often the two programs take turns")
    options = parser.parse_args()
    sources = [WORKLOADS / f"{name}{suffix}" for suffix in LANGUAGES for name in options.names]
    with tempfile.TemporaryDirectory() as scratch:
        results = [compare(path, options.cufo, options.rounds, Path(scratch)) for path in sources if path.exists()]
    print(f"On {results[0][0]}:\n")
    print("| Workload | Language | cufo (ms) | CUDA C (ms) | Ratio | Registers, cufo / C | Answers |")
    print("|---|---|---|---|---|---|---|")
    print("\n".join(row for _, row, _ in results))
    return 0 if all(met for _, _, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())
