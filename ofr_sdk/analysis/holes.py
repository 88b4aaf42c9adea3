"""Following the scene past holes: parts of a frame whose picture is missing or must not be used.

A hole has no say in the motion. What happens inside it is carried in from the picture around it.
Pictures are float32 (h, w, C), and an offset field is float32 (h, w, 2): x then y, in pixels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis import flow

Crop = tuple[slice, slice]
"""Rows and columns of the luma. Each starts and stops on a multiple of 4, as its sides do."""

_SEARCH_SIDE = 200  # motion is searched on a copy whose short side is no longer than this
_STRIDE = 7  # between its patches; `match` makes up for so coarse a search
_BENT = np.ones((7, 7), np.uint8)  # how far around a hole the search is swayed, on that copy
_CELL = 4  # a match is measured in squares of this many pixels, and smoothed over several
_FLAT = 2e-5  # the squared slope below which the picture says nothing about motion
_UNRELATED = 0.08  # a difference beyond which a pixel has little say in the motion
_NOISE = 0.025  # the mismatch that is forgiven on a flat picture
_DETAIL_FORGIVEN = 0.35  # and the share of the picture's own variance that is forgiven besides


@dataclass(frozen=True)
class Holed:
    """A frame's small copy, and where it is not sound."""

    planes: Sequence[np.ndarray]
    """Luma, then any chroma at half its size."""
    hole: np.ndarray | None = None
    """uint8 at the luma's size, and not 0 in the hole. None: all is sound."""

    def picture(self, crop: Crop) -> np.ndarray:
        """A part of it, with every plane at the luma's size."""
        luma = self.planes[0][crop]
        half = tuple(slice(side.start // 2, side.stop // 2) for side in crop)
        size, cubic = luma.shape[::-1], cv2.INTER_CUBIC
        chroma = (cv2.resize(plane[half], size, interpolation=cubic) for plane in self.planes[1:])
        return cv2.merge([luma, *chroma])

    def sound(self, crop: Crop) -> np.ndarray:
        """float32: 1 where that part is sound, and 0 in the hole."""
        if self.hole is None:
            return np.ones(self.planes[0][crop].shape, np.float32)
        return (self.hole[crop] == 0).astype(np.float32)


class Match(NamedTuple):
    """Another frame's picture, laid over a part of this one."""

    picture: np.ndarray
    """Moved to fit, and brought to this frame's brightness and colour."""
    sound: np.ndarray
    """From 0 to 1: where it shows sound picture."""
    trust: np.ndarray
    """From 0 to 1: how well it matches this frame's sound picture nearby."""


def crop_around(box: Sequence[int], margin: int, size: Sequence[int]) -> Crop:
    """An x, y, width and height with a margin, within a luma of this height and width."""
    x, y, width, height = map(int, box)

    def span(first: int, stop: int, side: int) -> slice:
        return slice(max(0, first - first % _CELL), min(side, stop + -stop % _CELL))

    rows = span(y - margin, y + height + margin, size[0])
    return rows, span(x - margin, x + width + margin, size[1])


def spread(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`values`, (h, w) or (h, w, C), carried smoothly to where their `weights` fall from 1 to 0."""
    height, width = weights.shape
    shaped = weights if values.ndim == 2 else weights[..., None]
    weighted = values * shaped
    if weights.min() >= 1 or max(height, width) == 1:
        return values if weights.any() else weighted
    coarse = cv2.pyrDown(weights)
    sums = cv2.pyrDown(weighted).reshape(*coarse.shape, -1)
    means = sums / np.maximum(coarse, 1e-6)[..., None]
    around = spread(means, np.minimum(coarse * 4, 1))
    around = cv2.pyrUp(around, dstsize=(width, height)).reshape(values.shape)
    return weighted + around * (1 - shaped)


def motion(a: Holed, b: Holed) -> tuple[np.ndarray, np.ndarray]:
    """The offset fields from a to b and from b to a, on a coarse grid, in the luma's pixels."""
    factor = 1
    while min(a.planes[0].shape) > _SEARCH_SIDE * factor:
        factor *= 2
    first, second = (flow.reduce(frame.planes[0], factor) for frame in (a, b))
    hidden = _hidden(a, b, factor, first.shape)
    if hidden.any():
        sound = (1 - hidden).astype(np.float32)
        first, second = spread(first, sound), spread(second, sound)
    return _both_ways(flow.search(first, second, _STRIDE, 1), hidden, factor)


def motion_by(found: np.ndarray, a: Holed, b: Holed) -> tuple[np.ndarray, np.ndarray]:
    """`motion` with no new search, for holes too slight to have bent the flow from a to b."""
    coarse, factor = flow.halved(found) / flow.CELL, 2 * flow.CELL
    return _both_ways(coarse, _hidden(a, b, factor, coarse.shape[1:]), factor)


def _hidden(a: Holed, b: Holed, factor: int, size: tuple[int, ...]) -> np.ndarray:
    """uint8, on a reduced copy: 1 where either frame has a hole."""
    hidden = np.zeros(size, np.uint8)
    for frame in (a, b):
        if frame.hole is not None:
            _, hole = cv2.threshold(frame.hole, 0, 255, cv2.THRESH_BINARY)
            hidden[flow.reduce(hole, factor) > 0] = 1
    return hidden


def _both_ways(found: np.ndarray, hidden: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """A reduced copy's flow, carried through what is hidden, and its inverse."""
    forward = spread(cv2.merge(list(found)), (1 - cv2.dilate(hidden, _BENT)).astype(np.float32))
    backward = -forward
    for _ in range(2):
        backward = -moved(forward, backward)
    return forward * factor, backward * factor


def moved(image: np.ndarray, offsets: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
    """image(p + offsets(p)), with the border repeated."""
    return cv2.remap(
        image, offsets, None, method | cv2.WARP_RELATIVE_MAP, None, cv2.BORDER_REPLICATE
    )


def places(crop: Crop) -> np.ndarray:
    """The x and y of each pixel of a crop, as float32 (h, w, 2)."""
    rows, columns = (np.arange(side.start, side.stop, dtype=np.float32) for side in crop)
    return cv2.merge(np.meshgrid(columns, rows))


def followed(points: np.ndarray, field: np.ndarray, width: int) -> np.ndarray:
    """Where (h, w, 2) places in a luma of this width go, by a field from `motion`."""
    scale = field.shape[1] / width
    return points + sampled(field, points * scale + (scale - 1) / 2)


def sampled(image: np.ndarray, points: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
    """The image at (h, w, 2) places, with the border repeated."""
    return cv2.remap(image, points, None, method, None, cv2.BORDER_REPLICATE)


def sound_at(frame: Holed, points: np.ndarray) -> np.ndarray:
    """float32: 1 at the places that are in the frame and clear of its hole, else 0."""
    height, width = frame.planes[0].shape
    inside = cv2.inRange(points, (-1, -1), (width, height)) > 0
    if frame.hole is not None:
        inside &= sampled(frame.hole, points) == 0
    return inside.astype(np.float32)


def match(picture: np.ndarray, sound: np.ndarray, other: Holed, points: np.ndarray) -> Match:
    """Fit another frame to the `sound` part of a picture, whose pixels are near `points` there."""
    luma = cv2.extractChannel(picture, 0)
    for _ in range(2):
        shared = sound * sound_at(other, points)
        points = points + _nudge(luma, sampled(other.planes[0], points), shared)
    planes = [sampled(other.planes[0], points, cv2.INTER_CUBIC)]
    planes += [sampled(plane, points / 2 - 0.25, cv2.INTER_CUBIC) for plane in other.planes[1:]]
    fitted, its_sound = cv2.merge(planes).reshape(picture.shape), sound_at(other, points)

    shared = sound * its_sound
    difference = picture - fitted
    error = cv2.extractChannel(difference, 0)
    means = _nearby([*cv2.split(difference), error * error, luma, luma * luma], shared)
    offset, (squared, level, power) = means[..., :-3], cv2.split(means[..., -3:])
    # A difference of level is mostly flicker, and is made good, so it counts for a quarter.
    mismatch = squared - 0.75 * offset[..., 0] ** 2
    forgiven = _NOISE**2 + _DETAIL_FORGIVEN * np.maximum(power - level * level, 0)
    trust = np.clip(2 - mismatch / forgiven, 0, 1)
    size = luma.shape[::-1]
    fitted = fitted + cv2.resize(offset, size).reshape(picture.shape)
    return Match(fitted, its_sound, cv2.resize(trust, size))


def _nearby(planes: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Each plane's weighted mean around each cell, carried into the cells that have no weight."""
    pooled = [flow.reduce(each, _CELL) for each in (weights, *(p * weights for p in planes))]
    sums = cv2.GaussianBlur(cv2.merge(pooled), (7, 7), 1.5).reshape(*pooled[0].shape, -1)
    means = sums[..., 1:] / np.maximum(sums[..., :1], 1e-6)
    return spread(means, np.minimum(sums[..., 0] * 4, 1))


def _nudge(own: np.ndarray, other: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """One Lucas-Kanade step between nearly aligned lumas, from their shared pixels alone."""
    total, error = own + other, own - other
    gx, gy = (cv2.Sobel(total, -1, dx, 1 - dx, scale=1 / 16) for dx in (1, 0))
    weights = cv2.erode(shared, np.ones((3, 3), np.uint8)) / (1 + (error / _UNRELATED) ** 2)
    terms = [gx * gx, gx * gy, gy * gy, gx * error, gy * error, gx, gy, error]
    xx, xy, yy, xe, ye, x, y, e = cv2.split(_nearby(terms, weights))
    # Without their means, since a change of brightness on a slope would pass for motion.
    xx, xy, yy = xx - x * x + _FLAT, xy - x * y, yy - y * y + _FLAT
    xe, ye = xe - x * e, ye - y * e
    step = cv2.merge([yy * xe - xy * ye, xx * ye - xy * xe]) / (xx * yy - xy * xy)[..., None]
    return cv2.resize(np.clip(step, -1.5, 1.5), own.shape[::-1])
