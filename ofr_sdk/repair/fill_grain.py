"""Grain for a frame in which something is marked, such that a mark changes only its own place."""

from __future__ import annotations

import numpy as np

from ofr_sdk.repair.marks import covering
from ofr_sdk.repair.pixels import PlaneChange

_MISLED = 2.0  # two sound measures of one frame's grain differ by less than this factor


def joined(
    unmarked: list[PlaneChange], around: list[PlaneChange], marked: np.ndarray
) -> list[PlaneChange]:
    """A frame's changes, from two versions of them that differ only in their grain.

    One's grain was measured as if nothing were marked, and the other's outside the marks. The
    first is kept, so that the frame's other repairs stay as they were, and within the marks it
    takes the second's strength. But if it came from the marked thing itself, as it may from a flat
    stain, it is dropped.
    """
    old, new = _strength(unmarked[0]), _strength(around[0])
    if not new:
        return unmarked
    if not new / _MISLED < old < new * _MISLED:
        return around
    places = marked, *[covering(marked)] * 2
    return [_rescaled(*plane) for plane in zip(unmarked, around, places, strict=False)]


def _rescaled(own: PlaneChange, other: PlaneChange, marked: np.ndarray) -> PlaneChange:
    """`own`, with as much grain in the marks as `other` has there."""
    if own.amount is None or other.amount is None or not (strength := _strength(own)):
        return other
    scaled = other.amount * np.float32(_strength(other) / strength)
    return own._replace(amount=np.where(marked > 0, scaled, own.amount))


def _strength(change: PlaneChange) -> float:
    return 0.0 if change.tile is None else float(change.tile.std())
