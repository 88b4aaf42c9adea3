"""From the network's soft masks to those that the blend uses, and those that the caller sees.

A mask is uint8 (2, h, w): dirt, then scratches, from 0 to 255.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from ofr_sdk.pictures.view import View
from ofr_sdk.repair.pixels import Planes

_AROUND = np.ones((3, 3), np.uint8)
_FAINT = 10  # a mask below this marks nothing, and from half the range above it, repairs in full
_STRONG = 0.1  # a change of which a quarter would still be seen


def enlarged(marks: np.ndarray, factor: int, out: np.ndarray | None = None) -> np.ndarray:
    """Each pixel of a uint8 map as a square of 1, 2, 4, 8 or 16 a side, cut to fit `out`."""
    if out is None:
        out = np.empty((len(marks) * factor, marks.shape[1] * factor), np.uint8)
    wide, left = marks, factor
    while left > 1:  # as two equal bytes of a word, which is far quicker than resizing
        wide, left = np.multiply(wide, 0x0101, dtype=np.uint16).view(np.uint8), left // 2
    for first in range(factor):
        rows = out[first::factor]
        rows[...] = wide[: len(rows), : out.shape[1]]
    return out


def is_reduced(view: View, plane: int) -> bool:
    """Whether a plane holds detail that is finer than its small copy."""
    return max(view.factors(plane)) > 1


def settled(
    soft: Planes, given: Planes, cleaned: Planes, unmarked: np.ndarray | None, view: View
) -> Planes:
    """The masks of luma, and of both chroma planes together if the network ran on them.

    `unmarked` is dirt to add, at chroma's size. Chroma is also repaired wherever luma is. In a
    reduced plane the masks grow by a pixel around strong damage, or its rim would stay.
    """
    luma, *chroma = ([_hardened(mask) for mask in masks] for masks in soft)
    if unmarked is not None:
        luma[0] = cv2.max(luma[0], enlarged(unmarked, 2))
    masks = [luma]
    if chroma:
        halved = (_pooled(mask) for mask in luma)
        masks.append(
            [np.maximum(np.maximum(*own), h) for h, *own in zip(halved, *chroma, strict=True)]
        )
    for plane, pair in enumerate(masks):
        if is_reduced(view, plane):
            own = slice(1, 3) if plane else slice(1)
            _grow(pair, given[own], cleaned[own])
        pair[1] = cv2.min(pair[1], 255 - pair[0])  # together they never pass 255
    return [np.stack(pair) for pair in masks]


def without(masks: Planes, spared: np.ndarray | None) -> Planes:
    """The masks, cleared where a map of chroma's size spares the frame."""
    if spared is None:
        return masks
    limits = enlarged(255 - spared, 2), 255 - spared
    return [np.minimum(mask, limit) for mask, limit in zip(masks, limits, strict=False)]


def shown(masks: Planes, view: View) -> np.ndarray:
    """The masks at the frame's size: at least 1 wherever a repair can change any sample."""
    large = np.zeros((2, *view.frame), np.uint8)
    for kind, target in enumerate(large):
        small = _reach([mask[kind] for mask in masks], view)
        picture = enlarged(small, view.scale, view.cut(target))
        if view.by_field:
            view.paste(picture, target)
    return large


def share(masks: Planes, view: View) -> float:
    """The share of the frame that the `shown` masks cover."""
    rows, columns = view.small_size
    covered = cv2.countNonZero(_reach([dirt | line for dirt, line in masks], view)[:rows, :columns])
    return covered / (rows * columns) * math.prod(view.size) / math.prod(view.frame)


def _hardened(mask: np.ndarray) -> np.ndarray:
    above = cv2.subtract(mask, _FAINT)
    return cv2.add(above, above, above)


def _grow(masks: Planes, given: Planes, cleaned: Planes) -> None:
    """Widen each mask by a pixel, in place, where it marks a strong change to any of the planes."""
    places = np.flatnonzero((masks[0] | masks[1]) > 0)
    sizes = [np.abs(a.take(places) - b.take(places)) for a, b in zip(given, cleaned, strict=True)]
    places = places[np.max(sizes, 0) > _STRONG]
    for mask in masks:
        if (values := mask.take(places)).any():
            strong = np.zeros_like(mask)
            strong.reshape(-1)[places] = values
            cv2.max(mask, cv2.dilate(strong, _AROUND), mask)


def _pooled(mask: np.ndarray) -> np.ndarray:
    """The largest of each 2x2 pixels."""
    pairs = np.maximum(mask[0::2], mask[1::2]).view(np.uint16)
    return np.maximum(pairs & 0xFF, pairs >> 8).astype(np.uint8)


def _reach(masks: Planes, view: View) -> np.ndarray:
    """One kind's masks together at luma's size, with a faint rim where enlarging spreads them."""
    luma = masks[0] if len(masks) == 1 else cv2.max(masks[0], enlarged(masks[1], 2))
    if not any(is_reduced(view, plane) for plane in range(len(masks))):
        return luma
    return cv2.max(luma, cv2.dilate(cv2.threshold(luma, 0, 1, cv2.THRESH_BINARY)[1], _AROUND))
