#!/usr/bin/env python3
"""Compares the registers and occupancy that cufo reports with the driver's own, on this machine's first GPU."""

import argparse
import ctypes
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
# The driver's numbers for a device's compute capability, and for what the report says of an entry point.
MAJOR, MINOR = 75, 76
FIGURES = {"maxBlockThreads": 0, "sharedBytes": 1, "registers": 4}


class Driver:
    """libcuda, with a context on the first GPU."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        device, name = self.integer("cuDeviceGet", 0), ctypes.create_string_buffer(256)
        self.call("cuCtxSetCurrent", self.handle("cuDevicePrimaryCtxRetain", device))
        self.call("cuDeviceGetName", name, len(name), device)
        self.name = name.value.decode()
        major, minor = (self.integer("cuDeviceGetAttribute", part, device) for part in (MAJOR, MINOR))
        self.sm = 10 * major + minor

    def call(self, function: str, *arguments: object) -> None:
        if status := self.library[function](*arguments):
            raise RuntimeError(f"{function} failed with the error {status}")

    def integer(self, function: str, *arguments: object) -> int:
        result = ctypes.c_int()
        self.call(function, ctypes.byref(result), *arguments)
        return result.value

    def handle(self, function: str, *arguments: object) -> ctypes.c_void_p:
        result = ctypes.c_void_p()
        self.call(function, ctypes.byref(result), *arguments)
        return result


def comparisons(driver: Driver, module: ctypes.c_void_p, entry: dict[str, Any]) -> Iterator[tuple[str, int, int]]:
    """Gives each figure of an entry point: its name, our value and the driver's."""
    function = driver.handle("cuModuleGetFunction", module, entry["symbol"].encode())
    theirs = {name: driver.integer("cuFuncGetAttribute", number, function) for name, number in FIGURES.items()}
    yield from ((name, entry[name], theirs[name]) for name in FIGURES)
    if not entry["occupancy"]:
        raise RuntimeError(f"the report has no occupancy for {entry['symbol']}")
    for occupancy in entry["occupancy"]:
        threads, blocks = occupancy["blockThreads"], 0
        # NVIDIA's calculation leaves launch bounds out, though a larger block cannot be launched.
        if occupancy["limit"] != "OCCUPANCY_LIMIT_LAUNCH_BOUNDS" or threads <= theirs["maxBlockThreads"]:
            blocks = driver.integer("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, ctypes.c_size_t())
        yield f"blocks of {threads} threads", occupancy["blocks"], blocks


def compare(driver: Driver, build: list[str], program: Path) -> tuple[int, int, list[str]]:
    """Gives the counts of a program's entry points and figures, and how they differ."""
    is_openacc = program.is_file() and "!$acc" in program.read_text(errors="replace").lower()
    with tempfile.TemporaryDirectory() as scratch:
        report_file = Path(scratch) / "report.json"
        results = ["--sm", str(driver.sm), "--keep", scratch, "--report", str(report_file)]
        command = [*build, *results, *(["-acc"] if is_openacc else []), str(program)]
        built = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
        if built.returncode != 0:
            return 0, 0, [f"it did not build:\n{built.stderr}"]
        entries = [entry for kernel in json.loads(report_file.read_text())["kernels"] for entry in kernel["resources"]]
        module = driver.handle("cuModuleLoad", bytes(next(Path(scratch).glob(f"*.sm_{driver.sm}.cubin"))))
    figures = [(entry["symbol"], *figure) for entry in entries for figure in comparisons(driver, module, entry)]
    driver.call("cuModuleUnload", module)
    wrong = [f"{symbol}, {name}: {ours}, not {theirs}" for symbol, name, ours, theirs in figures if ours != theirs]
    return len(entries), len(figures), wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    examples = sorted(path for path in EXAMPLES.iterdir() if path.suffix.lower() in (".cuf", ".f90"))
    parser.add_argument("programs", nargs="*", type=Path, default=examples, help="each file or folder is one program")
    parser.add_argument("--cufo", default="cufo")
    parser.add_argument("--flags", type=shlex.split, default=[], help="for each build: --flags=-gpu=maxregcount:40")
    options = parser.parse_args()
    driver = Driver()
    print(f"On {driver.name} (sm_{driver.sm}):\n")
    print("| Program | Entry points | Figures | Unlike the driver's |\n|---|---|---|---|")
    compared, failed = 0, 0
    for program in options.programs:
        entries, figures, wrong = compare(driver, [options.cufo, "build", *options.flags], program)
        print(f"| {program.name} | {entries} | {figures} | {len(wrong) if figures or not wrong else 'not built'} |")
        for difference in wrong:
            print(f"{program}: {difference}", file=sys.stderr)
        compared, failed = compared + figures, failed + len(wrong)
    return 0 if compared and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
