"""Telling small, fast objects from dirt.

The flow cannot follow a ball or a bird, so the networks take it for a speck. Unlike a speck it is
in both neighbours too, an equal step behind and ahead.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from ofr_sdk.flow import CELL

Box = tuple[slice, slice]
_CANDIDATES = 8  # the largest specks of a frame; more would cost time on dirty film
_SIDE, _STEP = 24, 32  # the largest object and step, in pixels of a 480-line frame
_MARGIN = 2
_MISMATCH = 0.25
_AROUND = np.ones((3, 3), np.uint8)


def specks(dirt: np.ndarray) -> list[Box]:
    """The patches of a uint8 dirt mask that could be small objects."""
    size = (dirt.shape[1] + 1) // 2, (dirt.shape[0] + 1) // 2
    found = (cv2.resize(dirt, size, interpolation=cv2.INTER_NEAREST) > 150).view(np.uint8)
    outlines, _ = cv2.findContours(found, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = [cv2.boundingRect(outline) for outline in outlines if len(outline) > 2]
    longest = _SIDE * _scale(dirt) / 2
    boxes = [box for box in boxes if max(box[2:]) <= longest]
    return [
        np.s_[
            max(0, 2 * y - _MARGIN) : 2 * (y + h) + _MARGIN,
            max(0, 2 * x - _MARGIN) : 2 * (x + w) + _MARGIN,
        ]
        for x, y, w, h in sorted(boxes, key=lambda box: -box[2] * box[3])[:_CANDIDATES]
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
        centre = box[1].start + (look.shape[1] - 1) / 2, box[0].start + (look.shape[0] - 1) / 2
        size = look.shape[1] + 2 * reach, look.shape[0] + 2 * reach
        background = cv2.getRectSubPix(picture, size, centre)
        views = []
        for luma, flow in neighbours:
            x, y = flow[:, int(centre[1]) // CELL, int(centre[0]) // CELL].tolist()
            new = cv2.getRectSubPix(luma, size, (centre[0] + x, centre[1] + y)) - background
            new -= cv2.mean(new)[0]
            views.append((background + new, new * new))
        # The first test is quick, and few specks pass it.
        if all(
            _in_step(test(look, removed, *view, reach) for view in views)
            for test in (_same_heart, _same_body)
        ):
            yield box


def _in_step(matches: Iterable[np.ndarray]) -> bool:
    """Whether a step to a match behind, reversed, leads to a match ahead."""
    found = []
    for match in matches:
        still = np.s_[len(match) // 2 - 1 : len(match) // 2 + 2]
        match[still, still] = False
        if not match.any():
            return False
        found.append(match.view(np.uint8))
    behind, ahead = found
    return bool((behind[::-1, ::-1] & cv2.dilate(ahead, _AROUND)).any())


def _same_heart(
    look: np.ndarray, removed: np.ndarray, seen: np.ndarray, new: np.ndarray, reach: int
) -> np.ndarray:
    """The steps at which a neighbour has something new, as bright as the speck is at its heart."""
    x, y = cv2.minMaxLoc(cv2.blur(removed, (3, 3)))[3]
    steps, contrast = np.s_[y : y + 2 * reach + 1, x : x + 2 * reach + 1], removed[y, x]
    return np.square(seen[steps] - look[y, x]) < np.minimum(new[steps], 0.4 * contrast) / 1.5


def _same_body(
    look: np.ndarray, removed: np.ndarray, seen: np.ndarray, new: np.ndarray, reach: int
) -> np.ndarray:
    """The steps at which it has the same body, new to that place, with nothing else new around."""
    body = (removed > 0.1 * removed.max()).astype(np.float32)
    unlike = _sums(seen * seen, body) - 2 * _sums(seen, body * look) + (body * look**2).sum()
    unlike += _sums(new, 1 - cv2.dilate(body, _AROUND))
    return unlike < _MISMATCH * np.minimum(removed.sum(), _sums(new, body))


def _sums(window: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum at each place where the weights fit in the window."""
    rows, columns = np.subtract(window.shape, weights.shape) + 1
    return cv2.filter2D(window, -1, weights, anchor=(0, 0))[:rows, :columns]


def _scale(plane: np.ndarray) -> float:
    return max(1, min(plane.shape) / 480)
