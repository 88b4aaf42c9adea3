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


class Motion(Step):
    """Large blotches are first covered from both neighbours, so that they cannot bend the flow."""

    before = after = 1
    delay = 4

    def __init__(self, pool: Inline, preset_at: Callable[[Size], flow.Preset]) -> None:
        super().__init__()
        self._pool, self._preset_at = pool, preset_at
        self._guide: Future[np.ndarray] | None = None

    def work(self, frame: Frame, near: Near) -> None:
        submit, preset = self._pool.submit, self._preset_at(frame.view.padded_size)
        guide = submit(_guide, {lag: other.small for lag, other in near.items()}, preset)
        if self._guide:
            frame.flows = submit(_flows, self._guide, guide, preset)
        self._guide = guide


def _guide(near: dict[int, Small], preset: flow.Preset) -> np.ndarray:
    plane = near[0].luma.by(preset.refine)
    if len(near) < 3:
        return plane
    return flow.without_blotches(plane, *(near[lag].luma.by(preset.guide) for lag in (-1, 0, 1)))


def _flows(first: np.ndarray, second: np.ndarray, preset: flow.Preset) -> Flows:
    return Flows(*flow.flows(first, second, preset))
