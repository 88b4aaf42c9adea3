"""Telling small, fast objects from dirt.

The flow cannot follow a ball or a bird, so the networks take it for a speck. Unlike a speck it is
in both neighbours too, an equal step behind and ahead.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from ofr_sdk.flow import CELL

Box = tuple[slice, slice]
_CANDIDATES = 8  # the largest specks of a frame; more would cost time on dirty film
_SIDE, _STEP = 24, 32  # the largest object and step, in pixels of a 480-line frame
_MARGIN = 2
_MISMATCH = 0.3


def specks(dirt: np.ndarray) -> list[Box]:
    """The patches of a dirt mask that could be small objects."""
    found = (dirt[::2, ::2] > 0.6).view(np.uint8)
    if not found.any():
        return []
    outlines, _ = cv2.findContours(found, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = 2 * np.array([cv2.boundingRect(outline) for outline in outlines])
    sides = boxes[:, 2:]
    boxes = boxes[(sides.min(1) >= 4) & (sides.max(1) <= _SIDE * _scale(dirt))]
    return [
        np.s_[max(0, y - _MARGIN) : y + h + _MARGIN, max(0, x - _MARGIN) : x + w + _MARGIN]
        for x, y, w, h in sorted(boxes.tolist(), key=lambda box: -box[2] * box[3])[:_CANDIDATES]
    ]


def moving(
    boxes: Sequence[Box],
    given: np.ndarray,
    picture: np.ndarray,
    neighbours: Sequence[tuple[np.ndarray, np.ndarray]],
) -> Iterator[Box]:
    """Those specks that are objects. Each of the two neighbours is its luma and the flow to it."""
    reach = int(_STEP * _scale(given))
    for box in boxes:
        removed = given[box] - picture[box]
        allowed = _MISMATCH * float(np.square(removed).sum())
        top, left = box[0].start, box[1].start
        centre = left + (removed.shape[1] - 1) / 2, top + (removed.shape[0] - 1) / 2
        size = removed.shape[1] + 2 * reach, removed.shape[0] + 2 * reach
        background = cv2.getRectSubPix(picture, size, centre)
        matches = []
        for luma, flow in neighbours:
            x, y = flow[:, int(centre[1]) // CELL, int(centre[0]) // CELL]
            extra = cv2.getRectSubPix(luma, size, (centre[0] + x, centre[1] + y)) - background
            match = cv2.matchTemplate(extra - extra.mean(), removed, cv2.TM_SQDIFF) < allowed
            match[reach - 1 : reach + 2, reach - 1 : reach + 2] = (
                False  # what stays put is no mover
            )
            if not match.any():
                break
            matches.append(match.view(np.uint8))
        else:
            behind, ahead = matches
            if (behind[::-1, ::-1] & cv2.dilate(ahead, np.ones((3, 3), np.uint8))).any():
                yield box


def _scale(plane: np.ndarray) -> float:
    return max(1, min(plane.shape) / 480)
