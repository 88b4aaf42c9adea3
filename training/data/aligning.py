"""A damaged clip as a compact network gets it: each plane beside its aligned neighbours."""

from __future__ import annotations

import numpy as np

from ofr_sdk.analysis import flow
from ofr_sdk.training.damage.colours import each_plane
from ofr_sdk.training.damage.film import Damaged
from ofr_sdk.training.data.loader import Arrays

PICTURES = "aligned_previous", "aligned_next", "frame", "target"


def align(clip: Damaged, preset: flow.Preset, planes: int = 3) -> list[Arrays]:
    frames = clip.frames
    cells = [flow.reduce(frame, preset.guide) for frame in frames]
    guides = [flow.reduce(frame, preset.refine) for frame in frames]
    for t in range(1, len(frames) - 1):
        guides[t] = flow.without_blotches(guides[t], *cells[t - 1 : t + 2])
    links = np.array([flow.flows(guides[t], guides[t + 1], preset) for t in range(len(frames) - 1)])
    found = [_plane(frames, clip.target, links, preset)]
    if clip.chroma is not None:
        for c in range(2):
            found.append(
                _plane(
                    0.5 + 1.5 * half(clip.chroma[:, c]),
                    0.5 + 1.5 * half(clip.true_chroma[:, c]),
                    half(links) / 2,
                    preset,
                )
            )
    return found


def half(a):
    return each_plane(a, lambda p: flow.reduce(p, 2))


def _plane(frames, target, links, preset):
    ahead, back = links[:, 0], links[:, 1]
    before = [flow.warp(p, f, preset.interpolation) for p, f in zip(frames[:-1], back, strict=True)]
    after = [flow.warp(p, f, preset.interpolation) for p, f in zip(frames[1:], ahead, strict=True)]
    pictures = [after[0], *before], [*after, before[-1]], frames, target
    return {
        name: np.array(p, np.float32)[:, None] for name, p in zip(PICTURES, pictures, strict=True)
    } | {"flow_previous": np.array([ahead[0], *back]), "flow_next": np.array([*ahead, back[-1]])}
