"""Moving a finished frame to its steady place: each of its planes, fields and masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from ofr_sdk.pictures import copy_of, planes_of
from ofr_sdk.pictures.samples import Coding
from ofr_sdk.pictures.view import Box, View
from ofr_sdk.repair.resample import Layer, moved, shift, slices


def matrix(pose: np.ndarray, area: Box) -> np.ndarray:
    """The 3x3 matrix that shifts a picture and turns it about its centre, by a `tracking` pose."""
    x, y, width, height = area
    centre = x + (width - 1) / 2, y + (height - 1) / 2
    turn = pose[2] / (np.hypot(width, height) / 2)
    result = np.vstack([cv2.getRotationMatrix2D(centre, -np.degrees(turn), 1), (0, 0, 1)])
    result[:2, 2] += pose[:2]
    return result


def steadied(
    frames: Sequence[tuple[Any, np.ndarray]], view: View, on_film: tuple[bool, bool]
) -> Any:
    """A copy of the first frame with its picture area moved. The others fill the uncovered edge.

    Each comes with the pose in which it shows the steady picture. `on_film` says, across and down,
    whether the picture has moved together with its borders, and so may lie outside the area.
    """
    result, coding = copy_of(frames[0][0])
    x, y, width, height = view.area
    x, width = (0, view.frame[1]) if on_film[0] else (x, width)
    y, height = (0, view.frame[0]) if on_film[1] else (y, height)
    planes = [planes_of(frame) for frame, _ in frames]
    sources = np.array([matrix(pose, view.area) for _, pose in frames])
    fields = 1 + view.by_field
    for index, plane in enumerate(planes_of(result)):
        if index and plane.min() == plane.max():  # grey film's chroma, or opaque alpha
            continue
        down, across = coding.subsampling if index in (1, 2) else (1, 1)
        down *= fields
        area, sound = (_reduced(box, down, across) for box in (view.area, (x, y, width, height)))
        to_pixels = shift((across - 1) / 2, (down - 1) / 2) @ np.diag([across, down, 1])
        in_samples = np.linalg.inv(to_pixels) @ sources @ to_pixels
        for field in range(min(fields, len(plane))):
            rows = np.s_[field::fields]
            layers = [Layer(p[index][rows], m) for p, m in zip(planes, in_samples, strict=True)]
            count = len(plane[rows])  # an odd height leaves one field a row short
            own, held = ((*b[:3], min(b[3], count - b[1])) for b in (area, sound))
            values = moved(layers, own, held, partial(_values, coding))
            plane[rows][slices(own)] = coding.stored(values, plane.dtype)
    return result


def moved_masks(draw: Callable[[], np.ndarray], source: np.ndarray, area: Box) -> np.ndarray:
    """The uint8 (2, H, W) masks that `draw` makes, moved as the picture was."""
    masks = draw()
    result, inside = np.zeros_like(masks), (source @ shift(*area[:2]))[:2]
    for mask, target in zip(masks, result, strict=True):
        if cv2.hasNonZero(mask):
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            target[slices(area)] = cv2.warpAffine(mask, inside, area[2:], flags=flags)
    return result


def _values(coding: Coding, samples: np.ndarray) -> np.ndarray:
    """Samples as floats. NaN and infinity become black and white, or they would spread."""
    values = coding.values(samples)
    return values if coding.bits else np.nan_to_num(values, copy=False, posinf=1, neginf=0)


def _reduced(box: Box, down: int, across: int) -> Box:
    """A box of pixels, in the samples of a plane that has one for so many of them."""
    x, y, width, height = box
    return x // across, y // down, -(-width // across), -(-height // down)
