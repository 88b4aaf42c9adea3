"""Regions and mattes, from the source's pixels to maps on a picture's small copy.

A map is uint8, 0 or 255, and is never written to once it has been returned.
"""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from ofr_sdk.decisions import Region
from ofr_sdk.pictures.view import View, pad

_AROUND = np.ones((3, 3), np.uint8)
_SUBPIXEL_BITS = 4


@lru_cache(maxsize=8)
def of_regions(regions: tuple[Region, ...], view: View) -> np.ndarray:
    """The map of these regions, at the small luma's size."""
    drawn = np.zeros(view.frame, np.uint8)
    for region in regions:
        if region.polygon:
            corners = np.round(np.multiply(region.polygon, 2**_SUBPIXEL_BITS)).astype(np.int32)
            cv2.fillPoly(drawn, [corners], 255, shift=_SUBPIXEL_BITS)
        else:
            x, y, width, height = region.bounds
            drawn[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = 255
    return of_mask(drawn, view)


def of_mask(mask: np.ndarray, view: View) -> np.ndarray:
    """The map of a frame-sized mask, at the small luma's size.

    It is a pixel wider all round, since the blend fades each change out over a pixel.
    """
    rows, columns = view.small_size
    small = covering(pad(view.cut(mask), (rows * view.scale, columns * view.scale)), view.scale)
    return pad(grown(small), view.padded_size)


def covering(marks: np.ndarray, factor: int = 2) -> np.ndarray:
    """A map that is `factor` times smaller, and marks each pixel of which any part was marked."""
    square = np.ones((factor, factor), np.uint8)
    return np.ascontiguousarray(cv2.dilate(marks, square, anchor=(0, 0))[::factor, ::factor])


def grown(marks: np.ndarray) -> np.ndarray:
    """The map, a pixel wider all round."""
    return cv2.dilate(marks, _AROUND)


def joined(*maps: np.ndarray | None) -> np.ndarray | None:
    """A map of all that any of these maps marks. None if that is nothing."""
    given = [each for each in maps if each is not None and cv2.hasNonZero(each)]
    return np.maximum.reduce(given) if given else None
