"""Linking one shot's distinct frames by their flows, and working out each one's deflicker."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis import flicker, flow
from ofr_sdk.analysis.repeats import Distinct
from ofr_sdk.repair import colour
from ofr_sdk.results import Picture

_PAST = 40  # distinct frames of brightness history
_AHEAD = 20  # input frames, so that repeats cannot lengthen the delay
_MAX_PIXELS_AHEAD = 54_000_000


class Link(NamedTuple):
    """What joins a frame to the next."""

    ahead: np.ndarray
    back: np.ndarray
    brightness: flicker.Change


@dataclass
class Aligned:
    distinct: Distinct
    cells: Future[np.ndarray]
    to_previous: Future[Link] | None = None
    to_next: Future[Link] | None = None
    correction: Future[flicker.Correction] | None = None
    chroma: Future[colour.Halved | None] | None = None

    @property
    def work(self) -> tuple[Future[Any] | None, ...]:
        """What a task that reads this frame must wait for."""
        return self.chroma, self.to_previous, self.to_next, self.correction


def pad(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    rows, columns = size[0] - plane.shape[0], size[1] - plane.shape[1]
    return (
        cv2.copyMakeBorder(plane, 0, rows, 0, columns, cv2.BORDER_REFLECT)
        if rows or columns
        else plane
    )


class Aligner:
    def __init__(self, pool: Executor, preset: flow.Preset, size: tuple[int, int]) -> None:
        self._pool, self._preset, self._size = pool, preset, size
        self._ahead = min(_AHEAD, max(4, _MAX_PIXELS_AHEAD // (size[0] * size[1])))
        self._waiting: deque[Aligned] = deque()
        self._guide: Future[np.ndarray] | None = None
        self._history: deque[Future[np.ndarray]] = deque(maxlen=_PAST)
        self._changes: deque[Future[np.ndarray]] = deque()
        self._cells: deque[Future[np.ndarray]] = deque(maxlen=3)
        self._unlinked: tuple[Aligned, Future[np.ndarray]] | None = None

    def push(self, distinct: Distinct) -> list[Aligned]:
        plane = self._pool.submit(self._reduced, distinct.frame.picture)
        self._cells.append(self._pool.submit(self._further_reduced, plane))
        if self._unlinked:
            self._link(*self._unlinked, list(self._cells) if len(self._cells) == 3 else [])
        self._unlinked = Aligned(distinct, self._cells[-1]), plane
        done = []
        while len(self._waiting) > 1 and _span(self._waiting) >= self._ahead:
            done.append(self._release())
        return done

    def flush(self) -> list[Aligned]:
        if self._unlinked:
            self._link(*self._unlinked, [])
        return [self._release() for _ in range(len(self._waiting))]

    def _link(
        self, item: Aligned, plane: Future[np.ndarray], cells: list[Future[np.ndarray]]
    ) -> None:
        guide = self._pool.submit(_guided, plane, cells) if cells else plane
        if self._guide:
            link = self._pool.submit(self._linked, self._guide, guide)
            self._waiting[-1].to_next = item.to_previous = link
            # Kept apart from the flows, which would otherwise live as long as the history.
            self._changes.append(self._pool.submit(lambda done: done.result().brightness, link))
        self._guide = guide
        self._waiting.append(item)

    def _release(self) -> Aligned:
        item = self._waiting.popleft()
        changes = [*self._history, *self._changes]
        item.correction = self._pool.submit(_corrected, item.cells, changes, len(self._history))
        item.chroma = self._pool.submit(colour.of, item.distinct.frame.picture)
        if self._changes:
            self._history.append(self._changes.popleft())
        return item

    def _reduced(self, picture: Picture) -> np.ndarray:
        return flow.reduce(pad(picture.luma(), self._size), self._preset.refine)

    def _further_reduced(self, plane: Future[np.ndarray]) -> np.ndarray:
        return flow.reduce(plane.result(), self._preset.guide // self._preset.refine)

    def _linked(self, first: Future[np.ndarray], second: Future[np.ndarray]) -> Link:
        a, b = first.result(), second.result()
        ahead, back = flow.flows(a, b, self._preset)
        scale = self._preset.search
        a, b = (flow.reduce(plane, scale // self._preset.refine) for plane in (a, b))
        return Link(ahead, back, flicker.measure(a[None], b[None], ahead / scale))


def _guided(plane: Future[np.ndarray], cells: list[Future[np.ndarray]]) -> np.ndarray:
    return flow.without_blotches(plane.result(), *(other.result() for other in cells))


def _span(items: deque[Aligned]) -> int:
    return items[-1].distinct.frame.index - items[0].distinct.frame.index


def _corrected(
    cells: Future[np.ndarray], changes: list[Future[np.ndarray]], position: int
) -> flicker.Correction:
    return flicker.correction(cells.result()[None], [c.result() for c in changes], position)
