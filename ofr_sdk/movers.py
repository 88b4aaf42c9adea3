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
_MISMATCH = 0.25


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
        look, removed = given[box], np.square(given[box] - picture[box])
        body = (removed > 0.1 * removed.max()).astype(np.float32)
        surround = 1 - cv2.dilate(body, np.ones((3, 3), np.uint8))
        allowed = _MISMATCH * float(removed.sum())
        centre = box[1].start + (look.shape[1] - 1) / 2, box[0].start + (look.shape[0] - 1) / 2
        size = look.shape[1] + 2 * reach, look.shape[0] + 2 * reach
        background = cv2.getRectSubPix(picture, size, centre)
        matches = []
        for luma, flow in neighbours:
            x, y = flow[:, int(centre[1]) // CELL, int(centre[0]) // CELL]
            seen = cv2.getRectSubPix(luma, size, (centre[0] + x, centre[1] + y))
            seen = seen - (seen - background).mean()
            new = np.square(seen - background)
            # The same body, new to that place, with nothing else new around it.
            unlike = (
                _sums(seen * seen, body) - 2 * _sums(seen, body * look) + (body * look**2).sum()
            )
            match = unlike + _sums(new, surround) < np.minimum(
                allowed, _MISMATCH * _sums(new, body)
            )
            match[reach - 1 : reach + 2, reach - 1 : reach + 2] = False  # it must have moved
            if not match.any():
                break
            matches.append(match.view(np.uint8))
        else:
            behind, ahead = matches
            if (behind[::-1, ::-1] & cv2.dilate(ahead, np.ones((3, 3), np.uint8))).any():
                yield box


def _sums(window: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum at each place where the weights fit in the window."""
    rows, columns = np.subtract(window.shape, weights.shape) + 1
    return cv2.filter2D(window, -1, weights, anchor=(0, 0))[:rows, :columns]


def _scale(plane: np.ndarray) -> float:
    return max(1, min(plane.shape) / 480)
