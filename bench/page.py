#!/usr/bin/env python3
"""Times the report's page of 100,000 launches against that of 100, in headless Chromium. Needs no GPU."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

FEW, MANY = 100, 100_000
MOST_RATIO = 2.0
PROGRAM = """
module m
contains
  attributes(global) subroutine tick(a)
    integer :: a(1)
    a(1) = a(1) + 1
  end subroutine
end module
use m
integer, device :: a_d(1) = 0
do i = 1, LAUNCHES
  call tick<<<1, 1>>>(a_d)
end do
end
"""
FLAGS = "--headless --remote-debugging-pipe --window-size=1400,1000 --disable-gpu --disable-background-networking"
FRAME = "await new Promise(requestAnimationFrame)"
# Each frame draws every launch again.
REDRAW = f"""
    const times = [];
    for (let frame = 0; frame < 60; frame++) {{
      const start = performance.now();
      document.getElementById("zoom-all").click();
      {FRAME};
      times.push(performance.now() - start);
    }}
    return times;"""


class Browser:
    """Chromium, through its DevTools pipe."""

    def __init__(self, profile: Path) -> None:
        flags = [*FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ids, self.session = itertools.count(), dict[str, str]()
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        self.call("Page.enable")

    def await_message(self, field: str, value: object) -> dict[str, Any]:
        assert self.process.stdout is not None
        while True:
            text = bytearray()
            while (byte := self.process.stdout.read(1)) not in (b"\0", b""):
                text += byte
            message: dict[str, Any] = json.loads(text)
            if message.get(field) == value:
                return message

    def call(self, method: str, **parameters: object) -> dict[str, Any]:
        assert self.process.stdin is not None
        command = {"id": next(self.ids), "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        return dict(self.await_message("id", command["id"])["result"])

    def run(self, script: str) -> dict[str, Any]:
        expression = f"(async () => {{ {script} }})()"
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        return dict(reply["result"])

    def measure(self, page: Path, launches: int) -> tuple[float, float]:
        """The milliseconds until the timeline is drawn, and for each later frame."""
        start = time.perf_counter()
        self.call("Page.navigate", url=page.as_uri())
        self.await_message("method", "Page.loadEventFired")
        shown = self.run(f"{FRAME}; {FRAME}; return document.getElementById('in-view').textContent")["value"]
        opening = (time.perf_counter() - start) * 1000
        if not shown.startswith(f"{launches:,} launches"):
            sys.exit(f"the page of {launches} launches says: {shown}")
        return opening, statistics.median(self.run(REDRAW)["value"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cufo", default="cufo")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        source, pages = Path(scratch, "ticks.CUF"), {count: Path(scratch, f"{count}.html") for count in (FEW, MANY)}
        source.write_text(PROGRAM)
        for count, page in pages.items():
            run = [options.cufo, "run", "--device", "cpu", f"-DLAUNCHES={count}", "--report", str(page), str(source)]
            subprocess.run(run, stdin=subprocess.DEVNULL, check=True)
        browser = Browser(Path(scratch, "profile"))
        with browser.process:
            rounds = [{count: browser.measure(page, count) for count, page in pages.items()} for _ in range(7)]
            browser.process.terminate()
        sizes = [page.stat().st_size / 1000 for page in pages.values()]
    print(f"| | {FEW:,} launches | {MANY:,} launches | Ratio |\n|---|---|---|---|")
    ratios = []
    for index, name in enumerate(["Opening (ms)", "A frame of the whole timeline (ms)"]):
        few, many = (statistics.median(each[count][index] for each in rounds) for count in pages)
        ratios.append(many / few)
        print(f"| {name} | {few:.0f} | {many:.0f} | {many / few:.2f} |")
    print(f"| The file (kB) | {sizes[0]:.0f} | {sizes[1]:.0f} | |")
    return 0 if max(ratios) <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
