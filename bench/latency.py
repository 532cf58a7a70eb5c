#!/usr/bin/env python3
"""Times a flushed line from a running program to the client, through cufo and through a bare pipe.

The worker must be on this machine, since both ends read one clock. Set CUFO_SERVER to go through a service.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_MS = 200
PROGRAM = """
program ticks
  use iso_c_binding
  implicit none
  interface
    integer(c_int) function clock_gettime(clock, now) bind(C)
      import
      integer(c_int), value :: clock
      integer(c_long) :: now(2)
    end function
    integer(c_int) function usleep(microseconds) bind(C)
      import
      integer(c_int), value :: microseconds
    end function
  end interface
  integer(c_long) :: now(2)
  integer :: i
  do i = 1, 50
    if (usleep(53000) /= 0) error stop
    if (clock_gettime(0, now) /= 0) error stop
    print '(i0)', now(1) * 1000000000_8 + now(2)
    flush(6)
  end do
end program
"""


def delays_ms(command: list[str]) -> list[float]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        delays = [(time.time_ns() - int(line)) / 1e6 for line in process.stdout]
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return delays


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cufo", default="cufo")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, binary = Path(scratch, "ticks.f90"), Path(scratch, "ticks")
        source.write_text(PROGRAM)
        subprocess.run(["gfortran", "-o", str(binary), str(source)], check=True)
        ours, pipe = delays_ms([options.cufo, "run", str(source)]), delays_ms([str(binary)])
    print("| Way | Lines | Median (ms) | Worst (ms) |\n|---|---|---|---|")
    for name, delays in (("cufo run", ours), ("A pipe", pipe)):
        print(f"| {name} | {len(delays)} | {statistics.median(delays):.2f} | {max(delays):.2f} |")
    return 0 if max(ours) <= MOST_MS else 1


if __name__ == "__main__":
    sys.exit(main())
