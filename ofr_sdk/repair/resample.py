"""Shifting and turning one plane, and filling the edge that this uncovers from other frames.

A `source` matrix is 3x3, and takes a pixel (x, y, 1) of the result to the place that it shows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.pictures.view import Box

_LOBES = 4  # of the Lanczos kernel, which keeps grain as sharp at one phase as at another
_PHASES = 32  # places are rounded to one part in this many of a pixel


class Layer(NamedTuple):
    """One frame's plane, as a source of picture."""

    samples: np.ndarray
    source: np.ndarray


def moved(
    layers: Sequence[Layer], area: Box, sound: Box, values: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The `area` of the first layer in its new place, as floats. `values` reads samples.

    Only the `sound` part of each layer holds picture. What the first does not cover comes from the
    others, in order, and what none covers repeats the first one's edge.
    """
    own = layers[0]
    inside = shift(-sound[0], -sound[1]) @ own.source @ shift(*area[:2])
    result = _resampled(values(own.samples[slices(sound)]), inside, area[2:])
    for x, y, width, height in _rim(own.source, area, sound):
        target = result[slices((x - area[0], y - area[1], width, height))]
        missing = ~_covered(own.source, (x, y, width, height), sound)
        for other in layers[1:]:
            usable = missing & _covered(other.source, (x, y, width, height), sound)
            if usable.any():
                target[usable] = _piece(other, (x, y, width, height), sound, values)[usable]
                missing &= ~usable
            if not missing.any():
                break
    return result


def _resampled(plane: np.ndarray, source: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A plane of this width and height, resampled once along the rows and once down the columns.

    So slight a turn is two shears, in which whole bands of lines share one short kernel. That is
    several times quicker than a general warp with the same kernel.
    """
    (width, height), rows = size, np.arange(len(plane))
    x, y = (width - 1) / 2, (height - 1) / 2
    across, down, _ = source @ (x, y, 1)
    level = _slid(plane, across - x + source[0, 1] * (rows - down), width)
    upright = _slid(cv2.transpose(level), down - y + source[1, 0] * (np.arange(width) - x), height)
    return cv2.transpose(upright)


def _slid(plane: np.ndarray, shifts: np.ndarray, length: int) -> np.ndarray:
    """Rows of this length, in which sample n is the plane's at n + that row's shift."""
    steps = np.rint(shifts * _PHASES).astype(int)
    span = length + 2 * _LOBES
    left = max(0, _LOBES - steps.min() // _PHASES)
    right = max(0, steps.max() // _PHASES + length + _LOBES - plane.shape[1])
    padded = cv2.copyMakeBorder(plane, 0, 0, left, right, cv2.BORDER_REPLICATE)
    result = np.empty((len(plane), span), np.float32)
    changes = np.flatnonzero(steps[1:] != steps[:-1]) + 1
    for top, bottom in pairwise([0, *changes.tolist(), len(plane)]):
        whole, phase = divmod(int(steps[top]), _PHASES)
        band = padded[top:bottom, left + whole - _LOBES :][:, :span]
        cv2.filter2D(band, -1, _KERNELS[phase], result[top:bottom], (_LOBES - 1, 0))
    return result[:, _LOBES:-_LOBES]


def _lanczos(fraction: float) -> np.ndarray:
    distance = np.arange(1 - _LOBES, _LOBES + 1) - fraction
    taps = np.sinc(distance) * np.sinc(distance / _LOBES)
    taps[np.abs(taps) < 1e-9] = 0  # so that a whole shift is an exact copy
    return (taps / taps.sum()).astype(np.float32)[None]


_KERNELS = [_lanczos(phase / _PHASES) for phase in range(_PHASES)]


def _rim(source: np.ndarray, area: Box, sound: Box) -> Iterator[Box]:
    """The strips along the area's sides that hold pixels from beyond the sound part."""
    x, y, width, height = area
    places = _corners(source, area)
    before = np.ceil(np.subtract(sound[:2], places.min(1)) - 0.5)
    beyond = np.ceil(places.max(1) - np.add(sound[:2], sound[2:]) + 0.5)
    (left, top), (right, bottom) = (
        np.clip([before, beyond], 0, (width, height)).astype(int).tolist()
    )
    strips = (
        (x, y, left, height),
        (x + width - right, y, right, height),
        (x, y, width, top),
        (x, y + height - bottom, width, bottom),
    )
    return (strip for strip in strips if strip[2] and strip[3])


def _covered(source: np.ndarray, box: Box, sound: Box) -> np.ndarray:
    """Which pixels of a box show a place within the sound part."""
    rows, columns = box[1] + np.arange(box[3])[:, None], box[0] + np.arange(box[2])
    x, y = (a * columns + (b * rows + (c + 0.5)) for a, b, c in source[:2].tolist())
    left, top, width, height = sound
    return (x >= left) & (x <= left + width) & (y >= top) & (y <= top + height)


def _piece(
    layer: Layer, box: Box, sound: Box, values: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """A small box of the result, as one layer shows it."""
    places = _corners(layer.source, box)
    left, top = np.maximum(places.min(1).astype(int) - _LOBES, sound[:2])
    right, bottom = np.minimum(places.max(1).astype(int) + _LOBES + 1, np.add(sound[:2], sound[2:]))
    inside = shift(-left, -top) @ layer.source @ shift(*box[:2])
    part, flags = values(layer.samples[top:bottom, left:right]), cv2.INTER_LANCZOS4
    return cv2.warpAffine(
        part, inside[:2], box[2:], None, flags | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    )


def _corners(source: np.ndarray, box: Box) -> np.ndarray:
    """(2, 4): the places that a box's corner pixels show."""
    x, y, width, height = box
    return source[:2] @ [[x, x + width - 1] * 2, [y, y, y + height - 1, y + height - 1], [1] * 4]


def shift(x: float, y: float) -> np.ndarray:
    """The matrix that adds x and y."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def slices(box: Box) -> tuple[slice, slice]:
    """The rows and columns of a box."""
    return slice(box[1], box[1] + box[3]), slice(box[0], box[0] + box[2])
