"""Turning the network's picture into a change to the source, under the four strengths."""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.analysis.flow import median
from ofr_sdk.strengths import Strengths

_GRAIN_SHIFTS = ((17, 29), (-53, 97))


def change(
    source: np.ndarray,
    given: np.ndarray,
    picture: np.ndarray,
    masks: np.ndarray | None,
    strengths: Strengths,
) -> np.ndarray:
    """What to add to the source's luma, which the network was `given` without its flicker.

    The masks are (2, H, W): dirt, then scratches.
    """
    if masks is None or strengths.all_equal:
        whole = picture - source
        return whole if strengths.grain == 1 else whole * np.float32(strengths.grain)
    return cv2.scaleAdd(
        given - source, strengths.flicker, _repair(picture - given, masks, strengths)
    )


def _repair(change: np.ndarray, masks: np.ndarray, strengths: Strengths) -> np.ndarray:
    result = change * weight(masks, strengths)
    # Grain that is kept elsewhere is put back on the repairs, or they would show as smooth patches.
    missing = masks[0] * max(strengths.dirt - strengths.grain, 0)
    missing += masks[1] * max(strengths.scratch - strengths.grain, 0)
    if missing.any():
        result += missing * _borrowed_grain(change, masks[0] + masks[1] > 0)
    return result


def weight(masks: np.ndarray, strengths: Strengths) -> np.ndarray:
    """The share of the change that each pixel takes: exactly `grain` away from damage."""
    dirt, scratch = strengths.dirt - strengths.grain, strengths.scratch - strengths.grain
    return cv2.addWeighted(masks[0], dirt, masks[1], scratch, strengths.grain)


def _borrowed_grain(change: np.ndarray, damaged: np.ndarray) -> np.ndarray:
    """The grain that the network found on sound film: nearby, or for a large hole far off."""
    grain, wanted = np.zeros_like(change), damaged.copy()
    height, width = change.shape
    for shift in (*_GRAIN_SHIFTS, (height // 2, 0), (0, width // 2), (height // 2, width // 2)):
        usable = wanted & ~np.roll(damaged, shift, (0, 1))
        np.copyto(grain, -np.roll(change, shift, (0, 1)), where=usable)
        wanted &= ~usable
        if not wanted.any():
            break
    limit = 6 * median(np.abs(change[::4, ::4]))
    return np.clip(grain, -limit, limit, out=grain)
