"""Batches for the compact models: crops from a rolling pool of damaged, aligned regions.

Damage and flow cost more than a training step, so each region serves many crops. The batch at a
step depends only on the seed and that step, which makes resuming exact.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ofr_sdk import flow
from ofr_sdk.flow import CELL
from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.damage.film import Damaged
from ofr_sdk.training.scenes import Shape
from ofr_sdk.training.settings import Count, Positive

Source = Callable[[Rng, Shape], Damaged]
Region = dict[str, np.ndarray]
"""(T, C, H, W) arrays: a `recurrence.neighbourhood` that is already aligned, and its answers."""


@dataclass(frozen=True)
class PoolSettings:
    region: tuple[Count, Count, Count] = (12, 160, 224)
    regions: Count = 600
    steps_per_region: Positive = 6.0


class Pool:
    """Several threads may ask for batches at once."""

    def __init__(self, source: Source, motion: str, settings: PoolSettings, seed: int) -> None:
        self._source, self._preset = source, flow.PRESETS[motion]
        self._settings, self._seed = settings, seed
        self._regions: dict[int, Region] = {}

    def batch(self, step: int, clips: int, shape: Shape) -> Region:
        """Arrays of (T, clips, C, H, W)."""
        rng = np.random.default_rng([self._seed, 0, step])
        newest = min(48, self._settings.regions) + int(step / self._settings.steps_per_region)
        oldest = max(0, newest - self._settings.regions)
        for index in list(self._regions):
            if index < oldest:
                self._regions.pop(index, None)
        crops = []
        for index in map(int, rng.integers(oldest, newest, clips)):
            if (region := self._regions.get(index)) is None:
                region = self._region(np.random.default_rng([self._seed, 1, index]))
                self._regions[index] = region
            crops.append(_crop(rng, region, shape))
        return {name: np.stack([crop[name] for crop in crops], 1) for name in crops[0]}

    def _region(self, rng: Rng) -> Region:
        return align(self._source(rng, self._settings.region), self._preset)


def align(clip: Damaged, preset: flow.Preset) -> Region:
    """Find the flow as the runtime does, on the damaged frames, and mirror the clip's ends."""
    frames = clip.frames
    cells = [flow.reduce(frame, CELL) for frame in frames]
    guides = list(frames)
    for t in range(1, len(frames) - 1):
        guides[t] = flow.without_blotches(frames[t], *cells[t - 1 : t + 2])
    ahead, back = zip(
        *(flow.flows(guides[t], guides[t + 1], preset) for t in range(len(frames) - 1)), strict=True
    )
    before = [flow.warp(frame, f) for frame, f in zip(frames[:-1], back, strict=True)]
    after = [flow.warp(frame, f) for frame, f in zip(frames[1:], ahead, strict=True)]
    return {
        "frame": frames[:, None],
        "aligned_previous": np.stack([after[0], *before])[:, None],
        "aligned_next": np.stack([*after, before[-1]])[:, None],
        "flow_previous": np.stack([ahead[0], *back]),
        "flow_next": np.stack([*ahead, back[-1]]),
        "target": clip.target[:, None],
        "true_masks": clip.masks,
    }


def _crop(rng: Rng, region: Region, shape: Shape) -> Region:
    count, height, width = shape
    length, _, rows, columns = region["flow_next"].shape
    size = np.array([width, height]) // CELL
    room = np.array([columns, rows]) - size
    start = int(rng.integers(length - count + 1))
    corners = [rng.integers(room + 1)]
    for t in range(start, start + count - 1):
        # Follow fast motion, or little of one crop would be in the next. Slow motion stays.
        x, y = corners[-1] + size // 2
        motion = region["flow_next"][t, :, y, x] / CELL
        corners.append(np.clip(corners[-1] + np.trunc(motion - np.clip(motion, -1, 1)), 0, room))
        corners[-1] = corners[-1].astype(int)
    crop = {}
    for name, array in region.items():
        k = array.shape[-1] // columns
        crop[name] = np.stack(
            [
                array[t, :, y * k : (y + size[1]) * k, x * k : (x + size[0]) * k]
                for t, (x, y) in enumerate(corners, start)
            ]
        )
    moves = CELL * np.diff(corners, axis=0).astype(np.float32)[..., None, None]
    crop["flow_next"][:-1] -= moves
    crop["flow_previous"][1:] += moves
    if rng.random() < 0.1:  # a shot's edges
        crop["aligned_previous"][0] = crop["aligned_next"][0]
        crop["aligned_next"][-1] = crop["aligned_previous"][-1]
    return _augment(rng, crop)


def _augment(rng: Rng, crop: Region) -> Region:
    for component, axis in enumerate((3, 2)):
        if rng.random() < 0.5:
            crop = {name: np.flip(array, axis) for name, array in crop.items()}
            for name in ("flow_previous", "flow_next"):
                crop[name][:, component] *= -1
    if rng.random() < 0.5:
        crop = {name: array[::-1] for name, array in crop.items()}
        for kind in ("aligned", "flow"):
            back, ahead = f"{kind}_previous", f"{kind}_next"
            crop[back], crop[ahead] = crop[ahead], crop[back]
    if rng.random() < 0.2:  # a negative
        for name in ("frame", "aligned_previous", "aligned_next", "target"):
            crop[name] = 1 - crop[name]
    return crop
