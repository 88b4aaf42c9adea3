"""Spotting 3:2 pulldown that no flag declares."""

from __future__ import annotations

import av
import numpy as np

from ofr_sdk.pictures.video import colour_views

CYCLE, CYCLES = 5, 4


class PulldownWatch:
    """Pulldown repeats a top field every fifth frame, and a bottom field at another phase."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._changes: list[list[float]] = []

    def found_at(self, frame: av.VideoFrame) -> bool:
        """Look at the next frame. True if it completes a run of the pattern."""
        columns = colour_views(frame)[0][:, :: max(1, frame.width // 64)].astype(np.float32)
        last, self._last = self._last, columns
        if last is None or frame.height < 2:
            return False
        self._changes.append([np.abs(columns[i::2] - last[i::2]).mean() for i in (0, 1)])
        if len(self._changes) < CYCLE * CYCLES:
            return False
        changes = np.reshape(self._changes, (CYCLES, CYCLE, 2))
        self._changes.clear()
        least, second = np.sort(changes, axis=1)[:, :2].transpose(1, 0, 2)
        phases = changes.argmin(axis=1)
        steady = (phases == phases[0]).all() and (2 * least < second).all()
        return bool(steady and phases[0, 0] != phases[0, 1])
