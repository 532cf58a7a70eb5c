#!/usr/bin/env python3
"""Prints every comparison with CUDA C on this machine's GPU, through a service. docs/benchmarks.md has the method."""

import argparse
import subprocess
import sys
from pathlib import Path

from stack import stack


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cufo", default="cufo")
    cufo = parser.parse_args().cufo

    def fails(script: str, environment: dict[str, str] | None = None) -> bool:
        print(f"\n{script}\n", flush=True)
        command = [sys.executable, str(Path(__file__).with_name(script)), "--cufo", cufo]
        return subprocess.run(command, env=environment).returncode != 0

    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    with stack([cufo], "gpu") as environment:
        failures = [fails(script, environment) for script in ("kernels.py", "overheads.py")]
    return int(any([*failures, fails("turnaround.py")]))


if __name__ == "__main__":
    sys.exit(main())
