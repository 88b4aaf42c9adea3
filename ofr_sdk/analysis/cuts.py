"""Finding cuts, while ignoring flicker, flashes and one-frame blotches.

A decision looks back only within the current shot, so a stream that starts at a cut is divided
exactly as the whole reel is.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ofr_sdk.analysis import flashes
from ofr_sdk.analysis.flow import median, search, warp

PAST, AHEAD = flashes.PAST, 2
"""The frames on each side that `judge` can use."""

_REACH = 3  # frames that are compared across a cut; a flash or a blotch may be shown twice
_THUMBNAIL = (64, 48)
_MIDDLE = (0.28, 0.22, 0.52, 0.56)  # is picture in any scan, even beside a sound track
_SAME_SHOT = 0.55  # the likeness from which two frames are of one shot
_SAME_SHOT_ALIGNED = 0.6  # the same after warping, which makes any two frames a little alike
_LEVEL_JUMP = 0.3  # a change of level that no shot holds
_DETAIL = 0.01  # the contrast of the faintest detail; grain on a blank frame is not detail
_BLANK_SHARE = 0.02  # with less of the frame in detail than this, any two frames are alike


def thumbnail(luma: np.ndarray) -> np.ndarray:
    """The tiny copy by which frames are compared."""
    # Small frames are reduced too, or their grain would pass for detail that keeps changing.
    size = [min(a, max(4, b // 3)) for a, b in zip(_THUMBNAIL, luma.shape[::-1], strict=True)]
    return cv2.resize(luma, size, interpolation=cv2.INTER_AREA)


def judge(
    past: Sequence[np.ndarray], own: np.ndarray, later: Sequence[np.ndarray]
) -> tuple[bool, bool]:
    """Whether a frame starts a new shot, and whether it is a flash.

    All are thumbnails, in order. The `past` ones are those of the shot so far, less its flashes.
    """
    if not past:
        return False, False
    last = past[-1]
    if any(flashes.is_flash(past, own, after) and _same_shot(last, after) for after in later):
        return False, True
    continues = any(_same_shot(before, own) for before in past[: -_REACH - 1 : -1])
    return not (continues or any(_same_shot(last, after) for after in later)), False


def changes_in_the_middle(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two thumbnails may be alike only for the borders that they share."""
    return not _same_shot(*(within(thumbnail, _MIDDLE) for thumbnail in (a, b)))


def within(thumbnail: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """The pixels of a thumbnail that lie wholly in a box: x, y, width and height, from 0 to 1."""
    size = np.array(thumbnail.shape[::-1])
    left, top = np.ceil(size * shares[:2]).astype(int)
    right, bottom = np.floor(size * np.add(shares[:2], shares[2:])).astype(int)
    return thumbnail[top : max(bottom, top + 1), left : max(right, left + 1)]


def _same_shot(a: np.ndarray, b: np.ndarray) -> bool:
    if abs(median(a - b)) > _LEVEL_JUMP:
        return False
    return _likeness(a, b) > _SAME_SHOT or _likeness(a, warp(b, search(a, b))) > _SAME_SHOT_ALIGNED


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """Local correlation of detail, averaged over where there is detail: 1 is the same picture."""
    a, b = (cv2.GaussianBlur(p, (5, 5), 1) - cv2.blur(p, (7, 7)) for p in (a, b))
    shared, energy = cv2.blur(2 * a * b, (7, 7)), cv2.blur(a * a + b * b, (7, 7))
    floor = _DETAIL**2
    weight = energy / (energy + floor)
    agreement = (np.maximum(shared, 0) + floor / 4) / (energy + floor / 4)
    return float(((weight * agreement).mean() + _BLANK_SHARE) / (weight.mean() + _BLANK_SHARE))
