#!/usr/bin/env python3
"""Measures what jobs take of the database, and how fast files go into it. docs/scale.md has the method."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from check import piece
from stack import stack

JOBS, FILE_BYTES, ROUNDS = 20, 100_000_000, 3


def seconds_of(command: list[str | Path], environment: dict[str, str] | None = None) -> float:
    began = time.perf_counter()
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cufo", default="cufo")
    cufo = parser.parse_args().cufo
    with tempfile.TemporaryDirectory() as scratch, stack([cufo], "cpu", within=scratch) as environment:
        (database,) = Path(scratch).glob("*/postgres")
        source, data = Path(scratch, "small.cuf"), Path(scratch, "data")

        def size_after(numbers: range) -> int:
            for number in numbers:
                source.write_text(piece("small", number))
                seconds_of([cufo, "run", source], environment)
            psql = ["psql", "-XAt", "-h", str(database), "-U", "cufo", "postgres", "-c"]
            return int(subprocess.check_output([*psql, "SELECT pg_database_size(current_database())"]))

        before = size_after(range(1))
        print(f"A small job adds {(size_after(range(1, JOBS + 1)) - before) / JOBS / 1e3:.0f} kB.")
        ours, theirs = [], []
        for _ in range(ROUNDS):
            data.write_bytes(os.urandom(FILE_BYTES))
            theirs.append(seconds_of(["dd", f"if={data}", f"of={data}.copy", "bs=1M", "conv=fsync"]))
            began = time.perf_counter()
            job = subprocess.check_output([cufo, "submit", source, "--data", data], env=environment, text=True)
            ours.append(time.perf_counter() - began)
            seconds_of([cufo, "wait", job.strip()], environment)
        speeds = [FILE_BYTES / statistics.median(times) / 1e6 for times in (ours, theirs)]
        print(f"Data goes in at {speeds[0]:.0f} MB/s, and `dd` writes {speeds[1]:.0f}: {speeds[0] / speeds[1]:.2f}.")


if __name__ == "__main__":
    main()
