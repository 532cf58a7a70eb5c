#!/usr/bin/env python3
"""Checks the kernel times of `--time` against CUDA events in the program. docs/benchmarks.md has the method."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(__file__).resolve().with_suffix(".CUF")
TOLERANCE = 0.05
# Shorter kernels are shown, but not judged.
LEAST_SECONDS = 100e-6


@dataclass
class Row:
    """The mean time of one statement's launches, by both."""

    device: str
    manner: str
    cufo_seconds: float
    event_seconds: float

    @property
    def difference(self) -> float:
        return self.cufo_seconds / self.event_seconds - 1


def measure(cufo: str, device: str, microseconds: int, report_file: Path) -> list[Row]:
    command = [cufo, "run", "--device", device, "--report", str(report_file), str(PROGRAM), "--", str(microseconds)]
    printed = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True)
    report = json.loads(report_file.read_text())
    sites = {site["location"]["line"]: site for site in report["timings"]["launchSites"]}
    rows = []
    for manner, line, seconds in map(str.split, printed.stdout.splitlines()):
        site = sites[int(line)]
        if site["timedLaunches"] != site["launches"]:
            sys.exit(f"only {site['timedLaunches']} of the {site['launches']} launches at line {line} were timed")
        rows.append(Row(report["device"]["name"], manner, site["totalSeconds"] / site["launches"], float(seconds)))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("microseconds", nargs="*", type=int, default=[20, 105, 300, 1000, 10000])
    parser.add_argument("--cufo", default="cufo")
    parser.add_argument("--device", default="gpu", choices=["gpu", "cpu"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report_file = Path(scratch) / "report.json"
        rows = [
            row for each in options.microseconds for row in measure(options.cufo, options.device, each, report_file)
        ]
    print(f"On {rows[0].device}:\n")
    print("| Launches | cufo (µs) | Events (µs) | Difference |")
    print("|---|---|---|---|")
    for row in rows:
        ours, theirs = row.cufo_seconds * 1e6, row.event_seconds * 1e6
        print(f"| {row.manner} | {ours:.1f} | {theirs:.1f} | {row.difference:+.2%} |")
    judged = [row for row in rows if row.event_seconds > LEAST_SECONDS]
    return 0 if judged and all(abs(row.difference) <= TOLERANCE for row in judged) else 1


if __name__ == "__main__":
    sys.exit(main())
