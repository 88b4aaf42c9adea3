"""Filling a hole from the picture around it, so that edges which run into it carry on across."""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.analysis.flow import sampled_within
from ofr_sdk.analysis.holes import spread

_LINES = 12  # directions that are tried through each pixel
_DEEPEST = 10  # pixels from a hole's rim to its middle; a deeper hole is filled at half the size
_STRIDES = 10  # that a ray may take to leave the hole
_ALIKE = 0.03  # the difference up to which a line's two ends count as the same thing
_BEYOND = 2.5  # pixels past the rim at which the ends are compared again
_MOST_PIXELS = 20_000  # in one pass, which bounds the memory


def from_around(picture: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """A float32 (h, w, C) picture, filled where `sound` is 0.

    Each pixel takes the lines through it whose two ends, on the hole's rim, are near and alike.
    The result changes smoothly with the picture, so it is as steady as its surroundings are.
    """
    hole = (sound == 0).view(np.uint8)
    if hole.all() or not hole.any():
        return picture
    smooth = spread(picture, sound)
    depth = cv2.distanceTransform(hole, cv2.DIST_L2, 3)
    if depth.max() > _DEEPEST and min(sound.shape) > 2:
        half = tuple(-(-side // 2) for side in sound.shape[::-1])
        small, its_sound = (
            cv2.resize(each, half, interpolation=cv2.INTER_AREA) for each in (smooth, sound)
        )
        small = from_around(small.reshape(*half[::-1], -1), (its_sound > 0).astype(np.float32))
        large = cv2.resize(small, sound.shape[::-1]).reshape(picture.shape)
        return np.where(hole[..., None], large, picture)

    rim = cv2.GaussianBlur(smooth, (0, 0), 0.8)  # grain would be drawn out into streaks
    filled = picture.copy()
    inside = np.argwhere(hole)
    for start in range(0, len(inside), _MOST_PIXELS):
        rows, columns = inside[start : start + _MOST_PIXELS].T
        points = np.stack([columns, rows], -1).astype(np.float32)
        filled[rows, columns] = _across(rim, depth, points, smooth[rows, columns])
    return filled


def _across(
    rim: np.ndarray, depth: np.ndarray, points: np.ndarray, fallback: np.ndarray
) -> np.ndarray:
    """The (N, C) values for (N, 2) points in a hole."""
    angles = np.arange(2 * _LINES, dtype=np.float32) * np.float32(np.pi / _LINES)
    across, down = np.cos(angles)[:, None], np.sin(angles)[:, None]
    x, y = np.ascontiguousarray(points.T)

    def at(image: np.ndarray, lengths: np.ndarray, method: int) -> np.ndarray:
        return sampled_within(image, x + across * lengths, y + down * lengths, method)

    reach = np.zeros((len(angles), len(points)), np.float32)
    for _ in range(_STRIDES):
        stride = at(depth, reach, cv2.INTER_NEAREST)
        reach += stride + (stride > 0)
    lengths, lost = reach[..., None], stride[..., None] > 0  # along the hole, or off the picture

    def ends(further: float) -> list[np.ndarray]:
        return np.split(at(rim, reach + further, cv2.INTER_LINEAR).reshape(*reach.shape, -1), 2)

    (one, other), (far_one, far_other) = ends(0), ends(_BEYOND)
    to_one, to_other = np.split(lengths, 2)
    ones = np.ones((one.shape[2], 1), np.float32)
    unlike = ((one - other) ** 2 + (far_one - far_other) ** 2) @ ones
    span = to_one + to_other
    weights = ~np.logical_or(*np.split(lost, 2)) / (span * (1 + unlike / _ALIKE**2)) ** 2
    values = (one * to_other + other * to_one) / span
    least = np.float32(1e-7)  # the fallback's weight, which tells only where no line gets across
    return ((weights * values).sum(0) + least * fallback) / (weights.sum(0) + least)
