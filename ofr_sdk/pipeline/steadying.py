"""The steps of `stabilise`: one measures the weave, and one moves each finished frame.

The first comes early on the path and the second last, so the look-ahead that they need is mostly
that of the steps between them.
"""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from ofr_sdk.analysis import weave
from ofr_sdk.analysis.flow import CELL, reduce
from ofr_sdk.analysis.tracking import Tracks, smoothed
from ofr_sdk.pictures import copy_of
from ofr_sdk.pictures.fields import unfold
from ofr_sdk.pictures.view import Box, Size, View, reduction
from ofr_sdk.pipeline.frame import Flows, Frame, Small
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.window import Near, Step
from ofr_sdk.repair import steady
from ofr_sdk.repair.pixels import Pixels, Samples
from ofr_sdk.results import Restored

_FILLERS = 3  # frames on each side that may fill an uncovered edge
_LARGEST_SHIFT, _LARGEST_TURN = 0.08, 0.02  # of the picture's height, and in radians
_LEAST_MOVE = 0.02  # pixels; a frame that is this near its place is not resampled

_Around = tuple[list[Future[weave.Link]], int, dict[int, Future[Restored]]]
"""The links around a frame, how many of them precede it, and its neighbours by lag."""


def widened(wanted: range) -> range:
    """The frames that must be finished, so that the wanted ones have neighbours to fill from."""
    return range(wanted.start - _FILLERS, wanted.stop + _FILLERS)


class Weave(Step):
    """Numbers the frames of film, and links each to the one before."""

    every_frame = True

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self.links: dict[int, Future[weave.Link]] = {}
        """By the `Frame.exposure` that each leads to."""
        self._count = 0
        self._last: tuple[int, Future[np.ndarray], Future[np.ndarray] | None] | None = None
        self._tracks: Future[Tracks] | None = None

    def work(self, frame: Frame, near: Near) -> None:
        if frame.repeat and self._last:
            frame.exposure = self._last[0]
            return
        frame.exposure, self._count = self._count, self._count + 1
        if not frame.distinct:
            return
        submit, view = self._setup.pool.submit, frame.view
        luma, whole = submit(_luma, frame.small, view), None
        if weave.shows_edges(*_reduced_frame(view)):
            pixels = self._setup.runner.pixels
            whole = self._setup.device.submit(_whole_luma, pixels, frame.samples, view)
        if self._last:
            exposure, last_luma, last_whole = self._last
            gap = frame.exposure - exposure  # a flash takes its share of the move across it
            tracks = submit(_tracks, last_luma, luma, frame.flows, view, gap)
            link = submit(_link, self._tracks, tracks, last_whole, whole, view, gap)
            self.links[exposure + 1], self._tracks = link, tracks
            for later in range(exposure + 2, frame.exposure + 1):
                self.links[later] = submit(lambda first: first._replace(bend=np.zeros(3)), link)
        self._last = frame.exposure, luma, whole


class Steady(Step):
    """Moves each wanted frame to its place. A repeat moves as the frame that it shows again."""

    after, delay = _FILLERS, weave.AHEAD
    every_frame = True

    def __init__(self, setup: Setup, measured: Weave, wanted: range) -> None:
        super().__init__()
        self._pool, self._links, self._wanted = setup.pool, measured.links, wanted
        self._finished = widened(wanted)
        self._behind: deque[tuple[int, Future[Restored]]] = deque(maxlen=_FILLERS)
        self._shown: _Around | None = None

    def ready(self, near: Near) -> bool:
        return self.after in near and near[0].exposure + weave.AHEAD in self._links

    def work(self, frame: Frame, near: Near) -> None:
        if frame.index not in self._finished or frame.index >= self._wanted.stop:
            return
        own = frame.exposure
        for exposure in [each for each in self._links if each <= own - weave.PAST]:
            del self._links[exposure]
        around = self._shown if frame.repeat and self._shown else self._gathered(own, near)
        if frame.distinct:
            self._shown = around
            self._behind.append((own, frame.restored))
        if frame.index in self._wanted:
            frame.restored = self._pool.submit(
                _steadied, frame.restored, *around, frame.view, frame.stabilise
            )

    def _gathered(self, own: int, near: Near) -> _Around:
        exposures = [each for each in self._links if each <= own + weave.AHEAD]
        ahead = [(other.exposure, other.restored) for other in near.values() if other.distinct]
        others = {n - own: restored for n, restored in [*self._behind, *ahead] if n != own}
        return [self._links[n] for n in exposures], sum(n <= own for n in exposures), others


def _luma(small: Small, view: View) -> np.ndarray:
    """The picture's luma, for tracking. Of an interlaced picture, the top field stands for it."""
    rows, columns = view.small_size
    luma = small.planes[0][:rows, :columns]
    if view.by_field:
        luma = cv2.resize(luma[: -(-rows // 2)], (columns, rows))
    return smoothed(reduce(luma, _further(view)))


def _further(view: View) -> int:
    """How much more to reduce a small copy, for an engine that takes large frames whole."""
    return reduction(view.frame) // view.scale


def _reduced_frame(view: View) -> tuple[Size, Box]:
    """The frame's size and the picture's box, in the pixels that weave is measured in."""
    scale = reduction(view.frame)
    rows, columns, x, y, width, height = (round(n / scale) for n in (*view.frame, *view.area))
    return (rows, columns), (x, y, width, height)


def _whole_luma(pixels: Pixels, samples: Samples, view: View) -> np.ndarray:
    luma = pixels.unpack(samples, View.of(view.frame, view.scale, view.by_field, view.subsampling))
    return smoothed(reduce(unfold(luma[0]) if view.by_field else luma[0], _further(view)))


def _tracks(a: np.ndarray, b: np.ndarray, flows: Flows, view: View, gap: int) -> Tracks:
    rows, columns = (-(-side // CELL) for side in view.small_size)
    flow = flows.ahead[:, :rows, :columns] / _further(view)
    if view.by_field:
        flow = flow[:, : -(-rows // 2)] * np.reshape([1, 2], (2, 1, 1))
    tracks = weave.follow(a, b, flow)
    return tracks._replace(moves=tracks.moves / gap)


def _link(
    before: Tracks | None,
    tracks: Tracks,
    a: np.ndarray | None,
    b: np.ndarray | None,
    view: View,
    gap: int,
) -> weave.Link:
    edge = np.full(3, np.nan)
    if a is not None and b is not None:
        edge = weave.edge_move(a, b, _reduced_frame(view)[1]) / gap
    return weave.link(before, tracks, edge)


def _steadied(
    own: Restored,
    links: list[weave.Link],
    position: int,
    others: dict[int, Restored],
    view: View,
    strength: float,
) -> Restored:
    pose, on_film = weave.displacement(links, position)
    shift, turn = _LARGEST_SHIFT * view.size[0], _LARGEST_TURN * np.hypot(*view.size) / 2
    scale = reduction(view.frame)
    pose = strength * np.clip(pose * scale, [-shift, -shift, -turn], [shift, shift, turn])
    if np.abs(pose).max() < _LEAST_MOVE:
        # Later frames may still read this one, and the caller is free to write on what it gets.
        return replace(own, frame=copy_of(own.frame)[0])
    path = np.cumsum([np.zeros(3), *(link.move for link in links)], 0) * scale
    layers = [(own.frame, pose)] + [
        (others[lag].frame, pose + path[position + lag] - path[position])
        for lag in sorted(others, key=abs)
        if 0 <= position + lag < len(path)
    ]
    source = steady.matrix(pose, view.area)
    (a, b, c), (d, e, f), _ = np.linalg.inv(source).tolist()
    return replace(
        own,
        frame=steady.steadied(layers, view, (bool(on_film[0]), bool(on_film[1]))),
        draw_masks=own.draw_masks
        and partial(steady.moved_masks, own.draw_masks, source, view.area),
        transform=(a, b, c, d, e, f),
    )
