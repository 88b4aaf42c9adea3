"""A progress bar on a terminal, and plain lines in a log."""

from __future__ import annotations

import shutil
import sys
import time
from datetime import timedelta
from typing import Any, Self

LINE_SECONDS = 10


class Progress:
    def __init__(self) -> None:
        self._bar: Any = None
        self._began = self._printed = time.monotonic()
        self._done = self._resumed = 0
        self._total: int | None = None

    def __call__(self, done: int, total: int | None) -> None:
        now = time.monotonic()
        if done > self._done + 1:  # a shot from an earlier run says nothing of the rate
            self._resumed += done - self._done
        self._done, self._total = done, total
        if sys.stderr.isatty():
            self._draw()
        elif now - self._printed >= LINE_SECONDS:
            self._printed = now
            print(self._line(), file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif not error and self._done:
            self._total = self._done
            print(self._line(), file=sys.stderr)

    def _draw(self) -> None:
        if self._bar is None:
            from tqdm import tqdm

            # Frames come in blocks, so a recent rate would swing: the line gives the overall one.
            form = "{percentage:3.0f}%|{bar}| {desc}"
            columns, rows = shutil.get_terminal_size()  # tqdm draws nothing if a terminal says 0
            self._bar = tqdm(bar_format=form, miniters=1, ncols=columns - 1, nrows=rows)
        self._bar.total = self._total
        self._bar.set_description_str(self._line(), refresh=False)
        self._bar.update(self._done - self._bar.n)

    def _line(self) -> str:
        rate = (self._done - self._resumed) / max(time.monotonic() - self._began, 1e-3)
        line = f"{self._done}/{self._total or '?'} frames, {rate:.1f} fps"
        if self._total and rate:
            line += f", {timedelta(seconds=round((self._total - self._done) / rate))} left"
        return line
