"""Timing a whole command."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ofr_sdk.errors import OfrError

OFR = (sys.executable, "-m", "ofr_sdk")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak resident memory of the command and its children, sampled ten times a second."""


def cost(*command: str | Path) -> Cost:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        peak, ended = 0, threading.Event()

        def watch() -> None:
            nonlocal peak
            while not ended.wait(0.1):
                with suppress(psutil.Error):  # it may end at any moment
                    root = psutil.Process(process.pid)
                    family = [root, *root.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))

        threading.Thread(target=watch, daemon=True).start()
        process.wait()
        seconds = time.perf_counter() - began
        ended.set()
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise OfrError(f"{' '.join(map(str, command))} failed: {output.strip()[-300:]}")
    return Cost(seconds, peak / 1e6)
