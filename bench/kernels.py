#!/usr/bin/env python3
"""Times each workload against its two CUDA C twins on this machine's GPU. docs/benchmarks.md has the method."""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
TIMING = WORKLOADS / "timing.cuf"
MOST_RATIO, MOST_MEAN_RATIO, LEAST_OF_COPY, MOST_EXTRA_REGISTERS = 1.05, 1.00, 0.95, 2
ANSWER_TOLERANCE = 1e-9
# What the triad and copy.cu each read and write in one call.
MOVED_BYTES = 3 * 8 * 2**26
# In ptxas's log. The twins' timed kernels are those outside any namespace.
KERNEL_LOG = re.compile(
    r"entry function '_Z(\d+)(\w+)'.*?(\d+) bytes spill stores, (\d+) bytes spill loads.*?Used (\d+) registers", re.S
)


@dataclass
class Kernel:
    registers: int
    spill_bytes: int


@dataclass
class Program:
    """One language's program, its timed kernels in the source's order, and what its runs printed."""

    command: list[str]
    kernels: list[Kernel] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    answers: list[float] = field(default_factory=list)

    def run(self) -> None:
        for word, value in map(str.split, call(self.command).stdout.splitlines()):
            (self.times if word == "ms" else self.answers).append(float(value))

    @property
    def time(self) -> float:
        return statistics.median(self.times)


def call(command: list[str]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return done


def build_twin(name: str, expert: bool, target: int | None, scratch: Path) -> Program:
    source, binary = WORKLOADS / f"{name}.cu", scratch / f"{name}-{'expert' if expert else 'plain'}"
    flags = [f"-arch=sm_{target}", "-cubin"] if target else ["-arch=native"]
    log = call(["nvcc", "-O3", *flags, "-Xptxas=-v", *["-DEXPERT"] * expert, "-o", str(binary), str(source)]).stderr
    places = {
        source.read_text().index(f"void {rest[: int(length)]}("): Kernel(int(registers), int(stores) + int(loads))
        for length, rest, stores, loads, registers in KERNEL_LOG.findall(log)
    }
    return Program([str(binary)], [places[place] for place in sorted(places)])


class Workload:
    def __init__(self, source: Path, cufo: list[str], twins: list[Program], scratch: Path) -> None:
        self.name, self.report_file = source.stem, scratch / f"{source.name}.json"
        openacc = source.suffix == ".f90"
        self.title = self.name + ", OpenACC" * openacc
        self.ours = Program([*cufo, "--report", str(self.report_file), *["-acc"] * openacc, str(source), str(TIMING)])
        # The host waits for an OpenACC construct, so it does for that one's twins.
        self.expert, self.plain = (Program(["env", *["WAIT=1"] * openacc, *it.command], it.kernels) for it in twins)

    def read_report(self) -> str:
        """Takes each kernel's resources in the form that was launched, and gives the device's name."""
        report = json.loads(self.report_file.read_text())
        timed = [it for it in report["kernels"] if Path(it["location"]["file"]).name != TIMING.name]
        for kernel in sorted(timed, key=lambda it: it["location"]["line"]):
            form = kernel["resources"][1 if int(kernel["generalLaunches"]) else 0]
            spilled = int(form["spillStoreBytes"]) + int(form["spillLoadBytes"])
            self.ours.kernels.append(Kernel(form["registers"], spilled))
        return str(report.get("device", {}).get("name"))

    def resource_cells(self) -> list[str]:
        sides = [self.ours.kernels, self.expert.kernels, self.plain.kernels]
        return [
            " / ".join(", ".join(str(kernel.registers) for kernel in side) for side in sides),
            " / ".join(str(sum(kernel.spill_bytes for kernel in side)) for side in sides),
        ]

    def resource_misses(self) -> list[str]:
        misses = []
        for ours, theirs in zip(self.ours.kernels, self.expert.kernels, strict=True):
            if ours.registers > theirs.registers + MOST_EXTRA_REGISTERS:
                misses.append(f"{self.title} has {ours.registers} registers against {theirs.registers}")
            if ours.spill_bytes > theirs.spill_bytes:
                misses.append(f"{self.title} spills {ours.spill_bytes} bytes against {theirs.spill_bytes}")
        return misses

    def ratios(self) -> list[float]:
        return [self.ours.time / twin.time for twin in (self.expert, self.plain)]

    def agrees(self) -> bool:
        """Whether ours has the same bits in every run, and the twins' answers."""
        ours, twins = self.ours.answers, [self.expert.answers, self.plain.answers]
        if len(set(ours)) != 1 or not all(twins):
            return False
        return all(math.isclose(ours[0], theirs, rel_tol=ANSWER_TOLERANCE) for twin in twins for theirs in twin)


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for cells in [heading, ["---"] * len(heading), *rows]:
        print(f"| {' | '.join(cells)} |")


RESOURCES = ["Registers: cufo / expert / plain", "Spills (bytes)"]


def compare_resources(workloads: list[Workload], target: int, pool: ThreadPoolExecutor) -> list[str]:
    list(pool.map(Program.run, [workload.ours for workload in workloads]))
    for workload in workloads:
        workload.read_report()
    print(f"For sm_{target}:\n")
    print_table(["Workload", *RESOURCES], [[it.title, *it.resource_cells()] for it in workloads])
    return []


def compare_times(workloads: list[Workload], copy: Program, rounds: int) -> list[str]:
    rows, misses = [], []
    for workload in workloads:
        # The plain twin has no bar, and gets one turn.
        for program in [workload.ours, workload.expert] * rounds + [workload.plain]:
            program.run()
        device, ratios, agrees = workload.read_report(), workload.ratios(), workload.agrees()
        times = [f"{program.time:.4f}" for program in (workload.ours, workload.expert, workload.plain)]
        cells = [*times, *(f"{ratio:.3f}" for ratio in ratios), *workload.resource_cells()]
        rows.append([workload.title, *cells, "agree" if agrees else "DIFFER"])
        if ratios[0] > MOST_RATIO:
            misses.append(f"{workload.title} takes {ratios[0]:.3f} times the expert's time")
        if not agrees:
            answers = [program.answers for program in (workload.ours, workload.expert, workload.plain)]
            misses.append(f"the answers of {workload.title} differ: {answers}")
    means = [statistics.geometric_mean(ratios) for ratios in zip(*map(Workload.ratios, workloads), strict=True)]
    rows.append(["Geometric mean", "", "", "", *(f"{mean:.3f}" for mean in means), "", "", ""])
    if means[0] > MOST_MEAN_RATIO:
        misses.append(f"the geometric mean is {means[0]:.4f} times the expert's time")
    print(f"On {device}:\n")
    heading = ["Workload", "cufo (ms)", "Expert (ms)", "Plain (ms)", "To expert", "To plain", *RESOURCES, "Answers"]
    print_table(heading, rows)
    return misses + compare_bandwidth([it for it in workloads if it.name == "triad"], copy)


def compare_bandwidth(triads: list[Workload], copy: Program) -> list[str]:
    if not triads:
        return []
    copy.run()
    shares = {triad.title: copy.time / triad.ours.time for triad in triads}
    reached = "; ".join(f"{title}: {share:.1%}" for title, share in shares.items())
    print(f"\nA device-to-device copy moves {MOVED_BYTES / copy.time / 1e6:,.0f} GB/s. Of that, {reached}.")
    return [
        f"{title} has {share:.1%} of the copy's bandwidth" for title, share in shares.items() if share < LEAST_OF_COPY
    ]


def main() -> int:
    sources = [path for suffix in ("cuf", "f90") for path in sorted(WORKLOADS.glob(f"*.{suffix}")) if path != TIMING]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the workloads; all by default")
    parser.add_argument("--cufo", default="cufo")
    parser.add_argument("--rounds", type=int, default=2, help="how often cufo and the expert twin take turns")
    parser.add_argument("--sm", type=int, help="only compare registers and spills for this target, which needs no GPU")
    options = parser.parse_args()
    known = {source.stem for source in sources}
    names = sorted(set(options.names) or known)
    if options.rounds < 1 or not known.issuperset(names):
        parser.error(f"give at least one round, and workloads among {', '.join(sorted(known))}")
    cufo = [options.cufo, *(["build", "--sm", str(options.sm)] if options.sm else ["run", "--device", "gpu"])]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        scratch = Path(folder)
        copy = pool.submit(build_twin, "copy", False, options.sm, scratch)
        builds = {
            name: [pool.submit(build_twin, name, it, options.sm, scratch) for it in (True, False)] for name in names
        }
        workloads = [
            Workload(source, cufo, [build.result() for build in builds[source.stem]], scratch)
            for source in sources
            if source.stem in names
        ]
        if options.sm:
            misses = compare_resources(workloads, options.sm, pool)
        else:
            misses = compare_times(workloads, copy.result(), options.rounds)
    misses += [miss for workload in workloads for miss in workload.resource_misses()]
    print("".join(f"\nMissed: {miss}." for miss in misses))
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
