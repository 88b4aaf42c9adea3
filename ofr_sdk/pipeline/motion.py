"""The step that finds the flow between adjacent distinct frames."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from ofr_sdk.analysis import flow
from ofr_sdk.pictures.view import Size
from ofr_sdk.pipeline.frame import Flows, Frame, Small
from ofr_sdk.pipeline.tasks import Inline
from ofr_sdk.pipeline.window import Near, Step

Reduced = tuple[np.ndarray, np.ndarray]
"""Luma as the flow reads it, and as the search for blotches does."""


class Motion(Step):
    """Large blotches are first covered from both neighbours, so that they cannot bend the flow."""

    before = after = 1
    delay = 4

    def __init__(self, pool: Inline, preset_at: Callable[[Size], flow.Preset]) -> None:
        super().__init__()
        self._pool, self._preset_at = pool, preset_at
        self._reduced: dict[Frame, Future[Reduced]] = {}
        self._guide: Future[np.ndarray] | None = None

    def arrive(self, frame: Frame) -> None:
        self._reduced[frame] = self._pool.submit(_reduced, frame.small, self._preset(frame))

    def work(self, frame: Frame, near: Near) -> None:
        submit = self._pool.submit
        guide = submit(_guide, {lag: self._reduced[other] for lag, other in near.items()})
        if self._guide:
            frame.flows = submit(_flows, self._guide, guide, self._preset(frame))
            del self._reduced[near[-1]]
        self._guide = guide

    def _preset(self, frame: Frame) -> flow.Preset:
        return self._preset_at(frame.view.padded_size)


def _reduced(small: Small, preset: flow.Preset) -> Reduced:
    plane = flow.reduce(small.planes[0], preset.refine)
    return plane, flow.reduce(plane, preset.guide // preset.refine)


def _guide(near: dict[int, Reduced]) -> np.ndarray:
    if len(near) < 3:
        return near[0][0]
    return flow.without_blotches(near[0][0], *(near[lag][1] for lag in (-1, 0, 1)))


def _flows(first: np.ndarray, second: np.ndarray, preset: flow.Preset) -> Flows:
    return Flows(*flow.flows(first, second, preset))
