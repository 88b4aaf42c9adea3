"""Putting a short clip through the path's own flow and deflicker, for training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ofr_sdk.analysis import flow
from ofr_sdk.analysis.flicker import Correction
from ofr_sdk.pictures.view import View
from ofr_sdk.pipeline.frame import Frame
from ofr_sdk.pipeline.levelling import Level
from ofr_sdk.pipeline.motion import Motion
from ofr_sdk.pipeline.tasks import Inline
from ofr_sdk.pipeline.unpacking import small_of
from ofr_sdk.pipeline.window import Chain
from ofr_sdk.repair.pixels import Planes
from ofr_sdk.strengths import Strengths


class Prepared(NamedTuple):
    """One plane of a clip as the network gets it. At either end, the one neighbour is mirrored."""

    frame: np.ndarray
    aligned_previous: np.ndarray
    aligned_next: np.ndarray
    """(T, h, w): the levelled plane, and its neighbours warped onto it."""
    flow_previous: np.ndarray
    flow_next: np.ndarray
    """(T, 2, h/4, w/4), in the plane's own pixels."""
    corrections: list[Correction]
    """For `repair.level.levelled`, which levels and codes any other planes in the same way."""


def prepare(clip: Sequence[Planes], preset: flow.Preset) -> list[Prepared]:
    """Each plane of a clip of two or more distinct frames of one shot.

    A frame is [Y] or [Y, Cb, Cr]: float32, with luma's sides multiples of 16, and chroma centred on
    0 at half of them. `preset` is used as it is, so a small crop can stand for a large frame.
    """
    pool, view = Inline(), View.of(clip[0][0].shape)
    steps = Chain(Motion(pool, lambda _: preset), Level(pool, lambda _: preset))
    frames = []
    for index, planes in enumerate(clip):
        frames.append(Frame(index, pool.submit(list, planes), view, Strengths()))
        frames[-1].small = pool.submit(small_of, planes, view)
        steps.push(frames[-1])
    steps.flush()
    links = [frame.flows.result() for frame in frames if frame.flows]
    prepared = []
    for plane in range(len(clip[0])):
        given = [frame.given.result()[plane] for frame in frames]
        ahead, back = (
            [flow.halved(each) if plane else each for each in side]
            for side in zip(*links, strict=True)
        )
        before, after = (
            [flow.warp(p, f, preset.interpolation) for p, f in zip(planes, flows, strict=True)]
            for planes, flows in ((given[:-1], back), (given[1:], ahead))
        )
        pictures = np.stack([given, [after[0], *before], [*after, before[-1]]])
        flows = np.stack([ahead[0], *back]), np.stack([*ahead, back[-1]])
        corrections = [frame.correction.result() for frame in frames]
        prepared.append(Prepared(pictures[0], pictures[1], pictures[2], *flows, corrections))
    return prepared
