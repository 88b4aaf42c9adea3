"""Finding the frames that a transfer shows again. Left in, they make dirt look like picture.

A repeat is never bit-exact, so it is known by changing far less than the frames around it do. In a
still, quiet shot no change stands out, and every frame is distinct. So is a drawing that was
photographed twice: each exposure has its own grain and dirt.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis.flow import median
from ofr_sdk.analysis.pyramid import Pyramid

MAX_HOLD = 12
"""The most times that one frame of film is shown."""
REACH = MAX_HOLD - 1
"""The changes on each side that `is_repeat` can use."""

_NEAR = 3  # frames on each side that set the pace for a short hold
_RATIO = 0.45  # a repeat's mean change, as a share of that pace
_SAMPLE_SIDE = 300  # frames are halved until their short side is below this
_BLOTCH = 0.04  # a larger change counts only as this in the mean
# A local change beyond coding noise means that something moved, or that there is new dirt. Coding
# noise is stronger where the picture itself changes much.
_NOISE_PEAK = (0.06, 0.15)
_SPECK = 0.25  # a change of 2x2 pixels that is never coding noise
_GRAIN_BANDS, _GRAIN_TILE = 6, 8  # grain is compared in so many bands, in squares of this side
_GRAIN = 0.002  # the faintest that can be compared
_NEW_GRAIN = 0.65  # its difference over its sum: 1 for two exposures, and 0 for a perfect copy


class Change(NamedTuple):
    """How a frame differs from the one before, in levels from 0 to 1."""

    mean: float
    peak: float
    """The largest local change."""
    exposed: bool
    """Whether it has grain or a speck of its own, and so is another piece of film."""


def change(a: Pyramid, b: Pyramid) -> Change:
    """The change between the small lumas of two frames."""
    factor = a.factor_for(_SAMPLE_SIDE)
    difference = b.by(factor) - a.by(factor)
    speck = cv2.norm(a.by(2), b.by(2), cv2.NORM_INF) if factor > 1 else 0.0
    mean = float(np.minimum(np.abs(difference), _BLOTCH).mean())
    peak = cv2.norm(cv2.blur(difference, (2, 2)), cv2.NORM_INF)
    return Change(mean, peak, speck > _SPECK or _has_new_grain(a.by(1), b.by(1)))


def may_repeat(own: Change) -> bool:
    """False if a frame is plainly new, whatever the frames around it do."""
    return not own.exposed and own.peak < _NOISE_PEAK[1]


def is_repeat(changes: Sequence[Change], position: int) -> bool:
    """Whether the frame that `changes[position]` leads to only repeats the one before it.

    The changes are those of one shot, up to `REACH` on each side, with flashes left out.
    """
    if not may_repeat(changes[position]):
        return False
    sizes = np.array([(each.mean, each.peak) for each in changes])
    return _in_short_hold(sizes, position) or _in_long_hold(sizes, position)


def _is_slight(size: np.ndarray, pace: np.ndarray) -> bool:
    """Whether one mean and peak are no more than coding noise beside another."""
    return bool(size[0] < _RATIO * pace[0] and size[1] < np.clip(pace[1] / 4, *_NOISE_PEAK))


def _in_short_hold(sizes: np.ndarray, position: int) -> bool:
    """Whether a change is slight beside the largest of the next few, on both sides."""
    sides = sizes[max(position - _NEAR, 0) : position], sizes[position + 1 :][:_NEAR]
    paces = [side.max(0) for side in sides if len(side)]
    if not paces:
        return False
    # Near a shot's edge, one side may hold nothing but the rest of the same hold.
    whole = all(len(side) == _NEAR for side in sides)
    return _is_slight(sizes[position], np.min(paces, 0) if whole else np.max(paces, 0))


def _in_long_hold(sizes: np.ndarray, position: int) -> bool:
    """Whether a change is in a run of slight ones that starts and ends abruptly.

    A movement that slows to a halt and starts again does neither.
    """
    stands_out = sizes[position, 0] < _RATIO * sizes[:, 0]
    stops = position + np.flatnonzero(stands_out[position:])[:2]
    starts = np.flatnonzero(stands_out[:position])[-2:]
    for start in [*starts, -1]:  # or the shot's own edge
        for stop in [*stops, len(sizes)]:
            ends = [sizes[end] for end in (start, stop) if 0 <= end < len(sizes)]
            run = sizes[start + 1 : stop]
            if ends and len(run) < MAX_HOLD and _is_slight(run.max(0), np.min(ends, 0)):
                return True
    return False


def _has_new_grain(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether the finest detail of two frames is unrelated, over most of the picture."""
    height, width = a.shape
    if min(height, width) <= _GRAIN_TILE:
        return False
    tops = np.linspace(0, height - _GRAIN_TILE - 1, _GRAIN_BANDS + 2).astype(int)[1:-1]
    rows = tops[:, None] + np.arange(_GRAIN_TILE + 1)
    columns = (width - 1) // _GRAIN_TILE * _GRAIN_TILE + 1
    first, second = (np.diff(np.diff(plane[rows, :columns], axis=1), axis=2) for plane in (a, b))
    apart, together = (
        np.abs(detail).mean(1).reshape(-1, _GRAIN_TILE).mean(1)
        for detail in (first - second, first + second)
    )
    return median(apart) > _GRAIN and median(apart / (together + 1e-4)) > _NEW_GRAIN
