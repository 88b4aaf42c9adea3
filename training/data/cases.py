"""Batches for the judge: repairs that the frozen restorer proposed, and what each did in truth.

The repairs are found and described by the runtime's own code. Cases cost far more to make than to
learn from, so all are kept. The batch at a step depends only on the seed and that step.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import torch

from ofr_sdk.analysis import candidates, patches
from ofr_sdk.analysis.flow import reduce
from ofr_sdk.analysis.repairs import BATCH
from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.errors import SettingError
from ofr_sdk.training.data.aligning import align
from ofr_sdk.training.data.loader import Arrays, Loader
from ofr_sdk.training.data.pool import PoolSettings, Source
from ofr_sdk.training.data.scenes import Shape
from ofr_sdk.training.loop.unroll import unroll
from ofr_sdk.training.networks.anchor.judge import LIMIT
from ofr_sdk.training.networks.base import Network

_PATCHES = "near", "far"
_LEVELS = 127 / LIMIT  # patches are kept as int8
_FIRST_REGIONS = 16
_VISIBLE = 0.04, 0.14  # a change of the error counts from the first, and in full from the second
_APART = 1e4  # pixels between the frames of a batch, so that their repairs do not meet
_MOST_OF_A_FRAME = 64  # repairs in one batch, or a few very dirty frames would fill it


class Cases:
    """Steps are asked for in rising order."""

    def __init__(
        self, source: Source, network: Network, settings: PoolSettings, seed: int, loader: Loader
    ) -> None:
        self._settings, self._seed, self._device = settings, seed, loader.device
        self._new = loader.items(partial(region, source, network, settings.region, seed), 0)
        self._made = 0
        self._frames: list[Tensors] = []

    def close(self) -> None:
        self._new.close()

    def batch(self, step: int, count: int) -> Tensors:
        """`count` repairs: the judge's inputs, and the pixels that each `erased` and `mended`."""
        settings, rng = self._settings, np.random.default_rng([self._seed, 0, step])
        wanted = min(settings.regions, _FIRST_REGIONS + step / settings.steps_per_region)
        while self._made < wanted or not self._frames:
            self._hold(next(self._new))
        chosen: list[Tensors] = []
        while (room := count - sum(len(frame["place"]) for frame in chosen)) > 0:
            frame = self._frames[rng.integers(len(self._frames))]
            length = min(room, _MOST_OF_A_FRAME)
            start = rng.integers(max(1, len(frame["place"]) - length + 1))
            part = {name: tensor[start : start + length] for name, tensor in frame.items()}
            chosen.append(part | {"place": part["place"] + _APART * len(chosen)})
        batch = {name: torch.cat([c[name] for c in chosen]).to(self._device) for name in chosen[0]}
        mirrored = [axis for axis in (2, 3) if rng.random() < 0.5]
        return batch | {name: batch[name].flip(mirrored) / _LEVELS for name in _PATCHES}

    def _hold(self, cases: Tensors) -> None:
        self._made += 1
        if self._made > _FIRST_REGIONS and not (self._frames or cases):
            raise SettingError("the restorer finds nothing to repair, so a judge has no cases")
        if cases:
            counts = cases.pop("counts").tolist()
            parts = zip(*(tensor.clone().split(counts) for tensor in cases.values()), strict=True)
            self._frames += [dict(zip(cases, part, strict=True)) for part in parts]


def region(source: Source, network: Network, shape: Shape, seed: int, index: int) -> Arrays:
    """The cases of one damaged clip, frame after frame, and the `counts` of each frame's."""
    planes = align(source(np.random.default_rng([seed, 1, index]), shape), network.traits.flow)
    results = [_restored(network, plane) for plane in planes]
    frames = list(_described(planes, results, network.traits.sharpens))
    if not frames:
        return {}
    cases = {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}
    for name in _PATCHES:
        cases[name] = np.rint(cases[name].clip(-LIMIT, LIMIT) * _LEVELS).astype(np.int8)
    return cases | {"counts": np.array([len(frame["place"]) for frame in frames])}


def _restored(network: Network, plane: Arrays) -> Arrays:
    clip = {name: torch.from_numpy(array)[:, None] for name, array in plane.items()}
    result = unroll(network, clip).result
    return {name: result[name][:, 0].contiguous().numpy() for name in ("picture", "masks")}


def _described(planes: list[Arrays], results: list[Arrays], sharpened: bool) -> Iterator[Arrays]:
    luma, count = planes[0], len(planes[0]["frame"])
    found = [
        candidates.find(
            candidates.Proposal(
                [plane["frame"][t, 0] for plane in planes],
                [result["picture"][t, 0] for result in results],
                [np.rint(255 * result["masks"][t]).astype(np.uint8) for result in results],
                (luma["flow_next"][t - 1], luma["flow_previous"][t]) if t else None,
            ),
            sharpened,
        )
        for t in range(count)
    ]
    for t, own in enumerate(found):
        if len(own):
            lags = range(max(-t, -patches.REACH), min(count - t, patches.REACH + 1))
            evidence = patches.describe({lag: found[t + lag] for lag in lags}, slice(BATCH))
            outcome = _outcome(own, [plane["target"][t, 0] for plane in planes])
            yield evidence | {name: pixels[:BATCH] for name, pixels in outcome.items()}


def _outcome(frame: candidates.Candidates, truth: list[np.ndarray]) -> Arrays:
    """For each repair, about how many pixels it made visibly worse, and how many better."""

    def error(planes: list[np.ndarray]) -> np.ndarray:
        luma, *chroma = (plane - true for plane, true in zip(planes, truth, strict=True))
        return np.abs([reduce(cv2.blur(luma, (2, 2)), 2), *chroma]).max(0)

    proposal, (low, high) = frame.proposal, _VISIBLE
    growth = (error([*proposal.picture]) - error([*proposal.given])).ravel()

    def pixels(amount: np.ndarray) -> np.ndarray:
        visible = np.clip((amount - low) / (high - low), 0, 1) + amount.clip(0) ** 2 * 10
        return 4 * np.bincount(frame.labels.ravel(), visible, len(frame) + 1)[1:].astype(np.float32)

    return {"erased": pixels(growth), "mended": pixels(-growth)}
