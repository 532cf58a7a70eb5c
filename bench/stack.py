"""A private service with one worker, for the benchmarks that go through one."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def stack(cufo: Sequence[str], device: str, within: str | None = None) -> Iterator[dict[str, str]]:
    """Gives the environment of a client. The worker's cache is empty, and the sandbox and tokens are on."""
    with tempfile.TemporaryDirectory(dir=within) as folder:
        command = [*cufo, "up", "--dir", folder, "--device", device, "--workers", "1", "--cache-dir", f"{folder}/cache"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as up:
            assert up.stderr is not None
            try:
                said = ""
                while "ready at" not in said:
                    said += up.stderr.readline() or sys.exit(f"cufo up failed:\n{said}")
                threading.Thread(target=up.stderr.read, daemon=True).start()
                words = shlex.split(Path(folder, "env").read_text())
                yield os.environ | dict(word.split("=", 1) for word in words if "=" in word)
            finally:
                up.send_signal(signal.SIGINT)
                up.wait()
