#!/usr/bin/env python3
"""Times the way from an edit to its answer through a service, against nvcc. docs/benchmarks.md has the method."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from check import piece
from stack import stack

SMALL_CUDA = (Path(__file__).resolve().parent / "pieces/small.cu").read_text()
FILES, LINES, JOBS, CORES = 50, 20_000, 100, 4
# Longer than a worker takes to replace its runner, and shorter than anybody's edit.
PAUSE_SECONDS = 0.4
Environment = dict[str, str] | None


@dataclass
class Row:
    work: str
    ours: float
    peer: str
    theirs: float
    bar: float | None

    def is_missed(self) -> bool:
        return self.bar is not None and self.theirs / self.ours < self.bar

    def __str__(self) -> str:
        bar = "none" if self.bar is None else f"{self.bar:g}, {'MISSED' if self.is_missed() else 'met'}"
        ratio = self.theirs / self.ours
        return f"| {self.work} | {self.ours:.3f} | {self.peer} | {self.theirs:.3f} | {ratio:.2f} | {bar} |"


def call(command: list[str], environment: Environment = None, expected: str | None = None) -> None:
    ran = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ran.returncode != 0 or expected not in (None, ran.stdout):
        sys.exit(f"{' '.join(command)} exited with {ran.returncode}:\n{ran.stdout}{ran.stderr}")


def median_time(work: Callable[[int], object], numbers: Iterable[int]) -> float:
    times = []
    for number in numbers:
        time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        work(number)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def all_at_once(work: Callable[[int], object], at_once: int) -> float:
    with ThreadPoolExecutor(at_once) as pool:
        return median_time(lambda _: list(pool.map(work, range(1000, 1000 + JOBS))), [0])


def answer(number: int) -> str:
    """The number of a small program is in its kernel and in its host code, so an edit changes both."""
    return f"{number} {1 + 2 * number}\n"


def with_cufo(cufo: list[str], environment: Environment, number: int) -> None:
    Path(f"small{number}.cuf").write_text(piece("small", number))
    call([*cufo, "run", f"small{number}.cuf"], environment, answer(number))


def with_nvcc(pinning: list[str], architecture: str, number: int) -> None:
    Path(f"small{number}.cu").write_text(SMALL_CUDA.replace("@", str(number)))
    call([*pinning, "nvcc", "-O2", f"-arch=sm_{architecture}", f"small{number}.cu", "-o", f"small{number}"])
    call([*pinning, f"./small{number}"], expected=answer(number))


def write_large(version: int) -> list[str]:
    """The files' modules form a tree. Each has a kernel, a procedure that launches it, and host code for the rest."""
    files = {"base.cuf": piece("base", 0), "main.cuf": f"use block_{version}01\nend\n"}
    for index in range(1, FILES - 1):
        number, parent = version * 100 + index, f"block_{version * 100 + index // 2}" if index > 1 else "base"
        text = f"module block_{number}\n  use {parent}\n  implicit none\n{piece('data', number)}contains\n"
        text += f"{piece('device', number)}\n  subroutine advance_{number}(u, nx, ny)\n{piece('locals', number)}"
        text += f"{piece('launch', number)}  end subroutine\nend module\n"
        while (lines := text.count("\n")) * (FILES - 2) < LINES:
            text += piece("plain", number * 1000 + lines)
        files[f"block_{index}.cuf"] = text
    for name, text in files.items():
        Path(name).write_text(text)
    return list(files)


def builds(cufo: list[str], environment: Environment, rounds: int) -> list[Row]:
    """No two versions of the large program share a module, so each has a first build."""
    names = write_large(1)

    def build(_: int) -> None:
        call([*cufo, "build", "-O2", *names], environment)

    def after_edit(line: str, added: str, number: int) -> float:
        """All of the tree but its root uses this file's module."""
        path = Path("block_1.cuf")
        path.write_text(path.read_text().replace(line, line + added.replace("@", str(number)), 1))
        return median_time(build, [0])

    first = statistics.median(median_time(build, [len(write_large(version))]) for version in range(1, rounds + 1))
    transfer = f"    u = flux_{rounds}01\n"
    edited = statistics.median(after_edit(transfer, f"{transfer}    u = u + @\n", number) for number in range(7))
    moved = after_edit("contains\n", "\n", 0)
    unchanged = median_time(build, range(7))
    return [
        Row("Change a host procedure's body in 50 files of 20,000 lines", edited, "Our first build", first, 5),
        Row("Add a line above a kernel in them", moved, "Our first build", first, None),
        Row("Build them again unchanged", unchanged, "Our first build", first, 5),
    ]


def against_nvcc(cufo: list[str], rounds: int) -> list[Row]:
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    architecture = subprocess.check_output(query, text=True).split()[0].replace(".", "")
    pinning = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:CORES]))]
    # The peer has the machine to itself, as its owner would. It compiles two more than it has cores, since some wait.
    nvcc = median_time(lambda number: with_nvcc([], architecture, number), range(1, 6))
    binary = median_time(lambda _: call(["./small1"], expected=answer(1)), range(9))
    many_nvcc = all_at_once(lambda number: with_nvcc(pinning, architecture, number), CORES + 2)
    with stack(cufo, "gpu") as environment:
        with_cufo(cufo, environment, 0)
        edit = median_time(lambda number: with_cufo(cufo, environment, number), range(1, 16))
        again = median_time(lambda number: with_cufo(cufo, environment, number), [1] * 15)
        large = builds(cufo, environment, rounds)
    with stack(pinning + cufo, "gpu") as environment:
        many = all_at_once(lambda number: with_cufo(pinning + cufo, environment, number), JOBS)
    return [
        Row("Edit a small program, get its output", edit, "`nvcc`, then its binary", nvcc, 6),
        Row("Run it again unchanged", again, "The binary alone", binary, 6),
        Row(f"{JOBS} different small jobs at once, on {CORES} cores", many, "`nvcc` and run", many_nvcc, 1.5),
        *large,
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cufo", default="cufo")
    parser.add_argument("--no-gpu", action="store_true", help="only the rows of `cufo build`")
    parser.add_argument("--rounds", type=int, default=3, help="how many first builds are timed")
    options = parser.parse_args()
    cufo = [os.path.abspath(options.cufo) if os.sep in options.cufo else options.cufo]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if options.no_gpu:
            with stack(cufo, "cpu") as environment:
                Path("small.cuf").write_text(piece("small", 0))
                call([*cufo, "build", "-O2", "small.cuf"], environment)
                rows = builds(cufo, environment, options.rounds)
        else:
            rows = against_nvcc(cufo, options.rounds)
    print("| Work | cufo (s) | Peer | Peer (s) | Times faster | Bar |\n|---|---|---|---|---|---|", *rows, sep="\n")
    return int(any(row.is_missed() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
