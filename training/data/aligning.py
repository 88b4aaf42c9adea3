"""A damaged clip as a compact network gets it, after the runtime's own flow and deflicker."""

from __future__ import annotations

from functools import partial

import numpy as np

from ofr_sdk.analysis import flow
from ofr_sdk.pipeline.clips import prepare
from ofr_sdk.repair.level import levelled
from ofr_sdk.training.damage.colours import each_plane
from ofr_sdk.training.damage.film import Damaged
from ofr_sdk.training.data.loader import Arrays

PICTURES = "aligned_previous", "aligned_next", "frame", "target"


def align(clip: Damaged, preset: flow.Preset) -> list[Arrays]:
    """For each plane, its `PICTURES` and both flows, as (T, C, h, w). Chroma is at half size.

    The target takes the frame's own correction, so the network is never asked to undo it.
    """
    prepared = prepare(_planes(clip.frames, clip.chroma), preset)
    corrections = prepared[0].corrections
    targets = list(map(levelled, _planes(clip.target, clip.true_chroma), corrections))
    found = []
    for plane, target in zip(prepared, zip(*targets, strict=True), strict=True):
        arrays = plane._asdict() | {"target": np.stack(target)}
        flows = {"flow_previous": plane.flow_previous, "flow_next": plane.flow_next}
        found.append({name: arrays[name][:, None] for name in PICTURES} | flows)
    return found


def _planes(luma: np.ndarray, chroma: np.ndarray | None) -> list[list[np.ndarray]]:
    luma = luma.astype(np.float32)
    if chroma is None:
        return [[frame] for frame in luma]
    halved = each_plane(chroma, partial(flow.reduce, factor=2))
    return [[frame, *pair] for frame, pair in zip(luma, halved, strict=True)]
