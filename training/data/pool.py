"""Batches for the compact models: crops from a rolling pool of damaged, aligned regions.

Damage and flow cost more than a training step, so each region serves many crops. The pool lives on
the training device. The batch at a step depends only on the seed and that step, which makes
resuming exact.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ofr_sdk.analysis import flow
from ofr_sdk.analysis.flow import CELL
from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.damage.film import Damaged
from ofr_sdk.training.data.aligning import PICTURES, align
from ofr_sdk.training.data.loader import Arrays, Loader
from ofr_sdk.training.data.scenes import Shape
from ofr_sdk.training.recipes.settings import Count, Positive

Source = Callable[[Rng, Shape], Damaged]
_FIRST_REGIONS = 48


@dataclass(frozen=True)
class PoolSettings:
    region: tuple[Count, Count, Count] = (12, 160, 224)
    regions: Count = 600
    steps_per_region: Positive = 6.0


class Pool:
    """Steps are asked for in rising order, from `first_step`."""

    def __init__(
        self,
        source: Source,
        motion: flow.Preset,
        settings: PoolSettings,
        seed: int,
        loader: Loader,
        first_step: int = 0,
    ) -> None:
        self._settings, self._seed, self._device = settings, seed, loader.device
        self._made = self._in_use(first_step).start
        self._new = loader.items(
            partial(_region, source, motion, settings.region, seed), self._made
        )
        length, height, width = settings.region
        self._held: Tensors = {}
        # The crops follow the flow, which the host must read without waiting for the device.
        self._ahead = np.empty((settings.regions, length, 2, height // CELL, width // CELL), "f")

    def close(self) -> None:
        self._new.close()

    def batch(self, step: int, clips: int, shape: Shape) -> Tensors:
        """A `recurrence.neighbourhood` that is already aligned, and its answers."""
        rng, in_use = np.random.default_rng([self._seed, 0, step]), self._in_use(step)
        while self._made < in_use.stop:
            self._hold(next(self._new))
        count, height, width = shape
        slots = rng.integers(in_use.start, in_use.stop, clips) % self._settings.regions
        flip_x, flip_y, backwards = rng.random((3, clips)) < 0.5
        times = rng.integers(self._ahead.shape[1] - count + 1, size=clips) + np.c_[:count]
        corners = self._follow(rng, slots, times, np.array([width, height]) // CELL)
        times = np.where(backwards, times[::-1], times)
        corners = np.where(backwards[:, None], corners[::-1], corners)

        def crop(name: str, channels: np.ndarray, scale: int) -> Tensor:
            def span(axis: int, side: int, flip: np.ndarray) -> np.ndarray:
                steps = np.arange(side // scale)
                order = np.where(flip[:, None], steps[::-1], steps)
                return corners[..., axis, None] * (CELL // scale) + order

            index = (
                slots[:, None, None, None],
                times[..., None, None, None],
                channels[..., None, None],
                span(1, height, flip_y)[:, :, None, :, None],
                span(0, width, flip_x)[:, :, None, None, :],
            )
            return self._held[name][tuple(map(self._sent, index))]

        order = np.where(backwards[:, None], [1, 0, 2, 3], [0, 1, 2, 3])[None].repeat(count, 0)
        edges = rng.random(clips) < 0.1  # of a shot, where the one neighbour is mirrored
        order[0, edges, 0], order[-1, edges, 1] = order[0, edges, 1], order[-1, edges, 0]
        pictures = crop("pictures", order, 1)
        negative = self._sent(rng.random((clips, 1, 1, 1)) < 0.2)
        pictures = torch.where(negative, 1 - pictures, pictures)
        flows = crop("flows", np.where(backwards[:, None], [2, 3, 0, 1], [0, 1, 2, 3]), CELL)
        moves = np.zeros((count, clips, 4, 1, 1), np.float32)
        moves[1:, :, :2, 0, 0] = CELL * np.diff(corners, axis=0)
        moves[:-1, :, 2:] = -moves[1:, :, :2]
        signs = np.where(np.stack([flip_x, flip_y] * 2, 1), -1, 1).astype(np.float32)
        flows = (flows + self._sent(moves)) * self._sent(signs[..., None, None])
        return dict(zip(PICTURES, pictures.split(1, 2), strict=True)) | {
            "flow_previous": flows[:, :, :2],
            "flow_next": flows[:, :, 2:],
            "true_masks": crop("masks", np.arange(2), 1),
        }

    def _in_use(self, step: int) -> range:
        regions = self._settings.regions
        newest = min(_FIRST_REGIONS, regions) + int(step / self._settings.steps_per_region)
        return range(max(0, newest - regions), newest)

    def _hold(self, region: Tensors) -> None:
        slot = self._made % self._settings.regions
        for name, tensor in region.items():
            if name not in self._held:
                shape = self._settings.regions, *tensor.shape
                self._held[name] = tensor.new_empty(shape, device=self._device)
            self._held[name][slot].copy_(tensor, non_blocking=True)
        self._ahead[slot] = region["flows"][:, 2:].numpy()
        self._made += 1

    def _follow(
        self, rng: Rng, slots: np.ndarray, times: np.ndarray, size: np.ndarray
    ) -> np.ndarray:
        """Each crop's corner, as (T, clips, 2) cells across and down."""
        room = self._ahead.shape[:2:-1] - size
        corners = [rng.integers(room + 1, size=(len(slots), 2))]
        for time in times[:-1]:
            # Follow fast motion, or little of one crop would be in the next. Slow motion stays.
            x, y = (corners[-1] + size // 2).T
            motion = self._ahead[slots, time, :, y, x] / CELL
            fast = (motion - np.clip(motion, -1, 1)).astype(int)
            corners.append(np.clip(corners[-1] + fast, 0, room))
        return np.stack(corners)

    def _sent(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)


def _region(source: Source, motion: flow.Preset, shape: Shape, seed: int, index: int) -> Arrays:
    rng = np.random.default_rng([seed, 1, index])
    clip = source(rng, shape)
    if clip.chroma is not None and (plane := int(rng.integers(3))):
        # The clip stands for the chroma of a film that is twice as large.
        aligned = align(clip.enlarged(2 * shape[1], 2 * shape[2]), motion)[plane]
    else:
        aligned = align(replace(clip, chroma=None, true_chroma=None), motion)[0]
    return {
        "pictures": np.hstack([aligned[name] for name in PICTURES]),
        "flows": np.hstack([aligned["flow_previous"], aligned["flow_next"]]),
        "masks": clip.masks,
    }
