#!/usr/bin/env python3
"""Times how soon a GPU worker goes on after a job that faults or is cancelled, against after one that ends well."""

import argparse
import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

MOST_SECONDS = 1.0
# It says when its first kernel has run, and then does what its input says. The long kernel ends after some ten seconds.
PROGRAM = """
module kernels
contains
  attributes(global) subroutine work(a, at, cycles)
    real :: a(*)
    integer(8), value :: at, cycles
    integer(8) :: start
    start = clock64()
    do while (clock64() - start < cycles)
    end do
    a(at) = 1
  end subroutine
end module
use kernels
real, device :: a_d(1)
real :: a(1)
character(9) :: order
call work<<<1, 1>>>(a_d, 1_8, 0_8)
a = a_d
print '(a)', 'ready'
flush (6)
read *, order
if (order == 'fault') call work<<<1, 1>>>(a_d, 2_8**26, 0_8)
if (order == 'cancel') then
  call work<<<1000, 256>>>(a_d, 1_8, 20000000000_8)
  print '(a)', 'launched'
  flush (6)
end if
a = a_d
end
"""
ENDINGS = {
    "end": ("A job that ends well", 0),
    "fault": ("An illegal address", 1),
    "cancel": ("A cancelled kernel", 130),
}


class Job:
    def __init__(self, cufo: str, source: Path, environment: dict[str, str]) -> None:
        pipe, command = subprocess.PIPE, [cufo, "run", str(source)]
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=environment)

    def await_line(self, line: str) -> None:
        assert self.process.stdout is not None and self.process.stderr is not None
        if self.process.stdout.readline().strip() != line:
            sys.exit(f"a job did not print {line}: {self.process.stderr.read()}")

    def end_by(self, order: str) -> float:
        """Gives the time at which its end was asked for."""
        assert self.process.stdin is not None
        print(order, file=self.process.stdin, flush=True)
        if order == "cancel":
            self.await_line("launched")
            self.process.send_signal(signal.SIGINT)
        return time.perf_counter()


def messages(log: IO[str]) -> Iterator[str]:
    return (json.loads(line)["message"] if line.startswith("{") else line for line in log)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cufo", default="cufo")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    times: dict[str, list[tuple[float, float]]] = {order: [] for order in ENDINGS}
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "job.cuf")
        source.write_text(PROGRAM)
        command = [options.cufo, "up", "--dir", scratch, "--device", "gpu"]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | {"CUFO_LOG_FORMAT": "json"}
        ) as up:
            assert up.stderr is not None
            log = messages(up.stderr)
            try:
                next(line for line in log if "ready at" in line)
                settings = [word.split("=", 1) for word in shlex.split(Path(scratch, "env").read_text()) if "=" in word]
                environment = os.environ | dict(settings)
                job = Job(options.cufo, source, environment)
                job.await_line("ready")
                next(line for line in log if line == "leased")
                for order in list(ENDINGS) * options.rounds:
                    following = Job(options.cufo, source, environment)
                    next(line for line in log if line == "queued")
                    asked = job.end_by(order)
                    next(line for line in log if line == "leased")
                    taken = time.perf_counter()
                    following.await_line("ready")
                    times[order].append((taken - asked, time.perf_counter() - asked))
                    if job.process.wait() != ENDINGS[order][1]:
                        sys.exit(f"the job that was to {order} exited with {job.process.returncode}")
                    job = following
                job.end_by("end")
                job.process.wait()
            finally:
                up.send_signal(signal.SIGINT)
                up.communicate()
    print("| After | The next job starts (s), median and worst | Its first kernel has run (s), median |\n|---|---|---|")
    for order, (name, _) in ENDINGS.items():
        starts, kernels = zip(*times[order], strict=True)
        print(f"| {name} | {statistics.median(starts):.2f}, {max(starts):.2f} | {statistics.median(kernels):.2f} |")
    return 0 if all(start <= MOST_SECONDS for each in times.values() for start, _ in each) else 1


if __name__ == "__main__":
    sys.exit(main())
