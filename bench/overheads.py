#!/usr/bin/env python3
"""Times launches, copies and allocations against CUDA C on this machine's GPU. docs/benchmarks.md has the method."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).resolve().with_suffix("")
# How often each program and its twin take turns.
ROUNDS = {"launches": 4, "memory": 2}
MOST_FOR_LAUNCHES = 1.15
# Equal, but for noise.
MOST_FOR_COPIES = 1.03
# By the name that the programs print: the work, and the most that it may take of CUDA C's time.
ROWS = {
    "chevrons": ("100,000 tiny launches", MOST_FOR_LAUNCHES),
    "loops": ("The same as `!$cuf kernel` loops", MOST_FOR_LAUNCHES),
    "queued": ("The same as OpenACC constructs with `async`", MOST_FOR_LAUNCHES),
    "awaited": ("10,000 OpenACC constructs, each with its wait", None),
    "pageable": ("1 GB to the device and back, pageable", MOST_FOR_COPIES),
    "pinned": ("1 GB to the device and back, pinned", MOST_FOR_COPIES),
    "interior": ("The interior of a cube, there and back", None),
    "faces": ("Its least contiguous face, there and back 20 times", None),
    "allocations": ("200 times: allocate 8 MB, launch, free", None),
}

Times = defaultdict[str, list[float]]


def build_twin(name: str, scratch: Path) -> Path:
    subprocess.run(["nvcc", "-O3", "-arch=native", "-o", scratch / name, PROGRAMS / f"{name}.cu"], check=True)
    return scratch / name


def run(command: list[str | Path], times: Times) -> None:
    printed = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True)
    for row, milliseconds in map(str.split, printed.stdout.splitlines()):
        times[row].append(float(milliseconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cufo", default="cufo")
    options = parser.parse_args()
    ours: Times = defaultdict(list)
    theirs: Times = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        with ThreadPoolExecutor() as pool:
            twins = list(pool.map(lambda name: build_twin(name, Path(scratch)), ROUNDS))
        report = Path(scratch) / "report.json"
        for (name, rounds), twin in zip(ROUNDS.items(), twins, strict=True):
            sources = [PROGRAMS / f"{name}.cuf", PROGRAMS / "clock.cuf"]
            for _ in range(rounds):
                run([options.cufo, "run", "--device", "gpu", "-acc", "--report", report, *sources], ours)
                run([twin], theirs)
        print(f"On {json.loads(report.read_text())['device']['name']}:\n")
    # CUDA C has only the one way to write these.
    theirs["loops"] = theirs["chevrons"]
    print("| Work | cufo (ms) | CUDA C (ms) | Ratio | Bar |")
    print("|---|---|---|---|---|")
    has_missed = False
    for row, (work, most) in ROWS.items():
        our_time, their_time = statistics.median(ours[row]), statistics.median(theirs[row])
        misses = most is not None and our_time > most * their_time
        bar = "" if most is None else f"{most}, {'MISSED' if misses else 'met'}"
        print(f"| {work} | {our_time:.1f} | {their_time:.1f} | {our_time / their_time:.3f} | {bar} |")
        has_missed |= misses
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
