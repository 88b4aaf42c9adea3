"""The step that measures flicker along the flow, and takes it out of the small copies."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from ofr_sdk.analysis import flicker, flow
from ofr_sdk.pictures.view import Size
from ofr_sdk.pipeline.frame import Flows, Frame, Small
from ofr_sdk.pipeline.tasks import Inline
from ofr_sdk.pipeline.window import Near, Step
from ofr_sdk.repair import level

_MAX_PIXELS_AHEAD = 28_000_000  # in the frames that wait here, which are fewer when they are large
_LEAST_AHEAD = 4


class Level(Step):
    """Keeps the changes of brightness behind the frame, and those that have arrived ahead of it."""

    after = delay = 18

    def __init__(self, pool: Inline, preset_at: Callable[[Size], flow.Preset]) -> None:
        super().__init__()
        self._pool, self._preset_at = pool, preset_at
        self._cells: deque[Future[np.ndarray]] = deque()
        self._behind: deque[Future[flicker.Change]] = deque(maxlen=flicker.PAST)
        self._ahead: deque[Future[flicker.Change]] = deque()
        self._newest: Future[np.ndarray] | None = None

    def arrive(self, frame: Frame) -> None:
        submit = self._pool.submit
        cells = submit(_cells, frame.small, self._preset_at(frame.view.padded_size).search)
        if self._newest:
            change = submit(_change, self._newest, cells, frame.flows)
            # After a long hold, the frame that this change leads from has gone on already.
            (self._ahead if self._cells else self._behind).append(change)
        self._cells.append(cells)
        self._newest = cells

    def ready(self, near: Near) -> bool:
        height, width = near[0].view.frame
        return min(self.after, max(_LEAST_AHEAD, _MAX_PIXELS_AHEAD // (height * width))) in near

    def work(self, frame: Frame, near: Near) -> None:
        submit, changes = self._pool.submit, [*self._behind, *self._ahead]
        cells = self._cells.popleft()
        frame.correction = submit(flicker.correction, cells, changes, len(self._behind))
        frame.levelled = frame.given = submit(_levelled, frame.small, frame.correction)
        if self._ahead:
            self._behind.append(self._ahead.popleft())


def _cells(small: Small, factor: int) -> np.ndarray:
    """The planes at one size, (C, h, w), reduced as for the flow's search."""
    chroma = (flow.reduce(plane, factor // 2) for plane in small.planes[1:])
    return np.stack([small.luma.by(factor), *chroma])


def _change(first: np.ndarray, second: np.ndarray, flows: Flows) -> flicker.Change:
    factor = flow.CELL * flows.ahead.shape[1] / first.shape[1]
    return flicker.measure(first, second, flows.ahead / np.float32(factor))


def _levelled(small: Small, correction: flicker.Correction) -> list[np.ndarray]:
    return level.levelled(small.planes, correction)
