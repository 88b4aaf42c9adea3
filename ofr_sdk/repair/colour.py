"""Chroma, which the networks do not see. It may change only as much as luma did nearby."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis.flow import warp
from ofr_sdk.results import Picture

_ALLOWANCE = 1.5  # chroma's change, as a multiple of luma's
_AGREEMENT = 0.004  # how far the mean of three frames may stray from their median


class Halved(NamedTuple):
    planes: np.ndarray
    flat: bool
    """Whether it is one value throughout, as for grey or evenly tinted film, and so must stay."""


def of(picture: Picture) -> Halved | None:
    """A frame's chroma, as it and its neighbours compare it; None for a grey format."""
    chroma = picture.chroma()
    if chroma is None:
        return None
    flat = all(np.ptp(plane[::16]) == 0 and np.ptp(plane) == 0 for plane in chroma)
    return Halved(np.stack([halved(plane, picture.size) for plane in chroma]), flat)


def halved(plane: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A plane at half of the frame's `size`, where chroma is compared."""
    wanted = (size[1] + 1) // 2, (size[0] + 1) // 2
    if plane.shape[::-1] == wanted:
        return plane
    return cv2.resize(plane, wanted, interpolation=cv2.INTER_AREA)


def change(
    chroma: np.ndarray,
    small: np.ndarray,
    neighbours: Sequence[tuple[np.ndarray, np.ndarray]],
    luma_change: np.ndarray,
    damage: np.ndarray,
    interpolation: int,
) -> np.ndarray:
    """The repair of a frame's (2, h, w) chroma.

    All else is `halved`: the same chroma; its one or two neighbours', each with the flow to it in
    frame pixels; the size of the change to luma; and the damage mask.
    """
    allowed = _ALLOWANCE * cv2.blur(luma_change, (3, 3)) + damage
    sound = 1.001 - damage
    support = cv2.blur(sound, (5, 3))
    size = chroma.shape[2], chroma.shape[1]
    limit = _sized(allowed, size)
    floor = -limit
    bridge = damage * np.clip(3 * support - 0.3, 0, 1)
    kept, share = 1 - bridge, bridge / support
    changes = np.empty_like(chroma)
    aligned = [warp(other, flow / 2, interpolation) for other, flow in neighbours]
    if len(aligned) == 1:  # with two votes everywhere, a lone neighbour would print its dirt
        aligned.append(small + damage * (aligned[0] - small))
    for index, (own, before, after) in enumerate(zip(small, *aligned, strict=True)):
        low, high = np.minimum(before, after), np.maximum(before, after)
        median = np.maximum(low, np.minimum(high, own))
        # The mean has less grain. Where it is far off, a neighbour has moved or is dirty.
        estimate = cv2.addWeighted(before + after + own, 1 / 3, median, -1, 0)
        estimate.clip(-_AGREEMENT, _AGREEMENT, out=estimate)
        estimate += median
        # A scratch may be in all three frames, so narrow damage is bridged from its sides.
        bridged = cv2.blur(estimate * sound, (5, 3))
        estimate *= kept
        cv2.accumulateProduct(share, bridged, estimate)
        wanted = np.subtract(_sized(estimate, size), chroma[index], out=changes[index])
        np.maximum(np.minimum(wanted, limit, out=wanted), floor, out=wanted)
    return changes


def _sized(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return plane if plane.shape[::-1] == size else cv2.resize(plane, size)
