"""Telling small, fast objects from dirt.

The flow cannot follow a ball or a bird, so the networks take it for a speck. Unlike a speck it is
in both neighbours too, an equal step behind and ahead. At a shot's edge, the two frames on the
one side tell the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ofr_sdk.flow import CELL, median

Box = tuple[slice, slice]
_CANDIDATES = 8  # the largest specks of a frame; more would cost time on dirty film
_SIDE, _STEP = 24, 32  # the largest object and step, in pixels of a 480-line frame
_MARGIN = 2
_SAMPLES = 28  # a side, at which a speck is compared
_MISMATCH = 0.25
_FAINT = 0.1  # contrast under which grain would match a speck anywhere
_PAIR, _AROUND = np.ones((2, 2), np.uint8), np.ones((3, 3), np.uint8)


def specks(dirt: np.ndarray) -> list[Box]:
    """The patches of a uint8 dirt mask that could be small objects."""
    size = (dirt.shape[1] + 1) // 2, (dirt.shape[0] + 1) // 2
    found = (cv2.resize(dirt, size, interpolation=cv2.INTER_NEAREST) > 150).view(np.uint8)
    # Patches under 4 pixels a side are left out: they are many, and too small to recognise.
    solid = cv2.dilate(cv2.erode(found, _PAIR, anchor=(0, 0)), _PAIR, anchor=(1, 1))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = [cv2.boundingRect(outline) for outline in outlines]
    longest = _SIDE * _scale(dirt) / 2
    boxes = [box for box in boxes if max(box[2:]) <= longest]
    return [
        np.s_[
            max(0, 2 * y - _MARGIN) : 2 * (y + h) + _MARGIN,
            max(0, 2 * x - _MARGIN) : 2 * (x + w) + _MARGIN,
        ]
        for x, y, w, h in sorted(boxes, key=lambda box: -box[2] * box[3])[:_CANDIDATES]
    ]


class Witness(NamedTuple):
    luma: np.ndarray
    flow: np.ndarray
    """From the frame in question to this one."""
    lag: int
    """How many frames later it is: -2, -1, 1 or 2."""


class _View(NamedTuple):
    """What a witness shows around a speck."""

    seen: np.ndarray
    new: np.ndarray
    """The square of what it shows that the repaired frame does not."""


def moving(
    boxes: Sequence[Box], given: np.ndarray, picture: np.ndarray, witnesses: Sequence[Witness]
) -> Iterator[Box]:
    """Those specks that are objects, as two other frames bear out. The nearer comes first."""
    reach = int(_STEP * _scale(given))
    for box in boxes:
        look, removed = given[box], np.square(given[box] - picture[box])
        if removed.max() < _FAINT**2:
            continue
        near, far = witnesses
        steps = _matches(look, removed, _view(box, look.shape, reach, picture, near))
        if steps.any():
            further = _matches(look, removed, _view(box, look.shape, reach, picture, far))
            ratio = far.lag * near.lag  # of the two steps, at an even speed
            if cv2.dilate(further.view(np.uint8), _AROUND)[::ratio, ::ratio][steps].any():
                yield box


def _view(
    box: Box, shape: tuple[int, ...], reach: int, picture: np.ndarray, witness: Witness
) -> _View:
    x, y = box[1].start + (shape[1] - 1) / 2, box[0].start + (shape[0] - 1) / 2
    size = [side + 2 * reach * abs(witness.lag) for side in shape[::-1]]
    # An object drags the flow along with it, so that of its surroundings is taken.
    around = (
        slice(max(0, int(c) - 2 * reach) // CELL, (int(c) + 2 * reach) // CELL, 3) for c in (y, x)
    )
    across, down = map(median, witness.flow[:, *around])
    background = cv2.getRectSubPix(picture, size, (x, y))
    new = cv2.getRectSubPix(witness.luma, size, (x + across, y + down)) - background
    new -= cv2.mean(new)[0]
    return _View(background + new, new * new)


def _matches(look: np.ndarray, removed: np.ndarray, view: _View) -> np.ndarray:
    """The steps at which a witness has the same body, new there, with nothing else new around."""
    steps = _same_heart(look, removed, view)  # which is quick, and leaves few
    if steps.any():
        shape = look.shape
        body = (removed > 0.1 * removed.max()).astype(np.float32)
        surround = 1 - cv2.dilate(body, _AROUND)
        stride = -(-max(look.shape) // _SAMPLES)  # so that a large frame's specks cost no more
        some = np.s_[..., ::stride, ::stride]
        look, removed, body, surround = (plane[some] for plane in (look, removed, body, surround))
        seen, new = (sliding_window_view(plane, shape)[some][steps] for plane in view)
        unlike = _sums(np.square(seen - look), body) + _sums(new, surround)
        steps[steps.nonzero()] = unlike < _MISMATCH * np.minimum(removed.sum(), _sums(new, body))
    return steps


def _same_heart(look: np.ndarray, removed: np.ndarray, view: _View) -> np.ndarray:
    """The steps at which a witness has something new, as bright as the speck is at its heart."""
    x, y = cv2.minMaxLoc(cv2.blur(removed, (3, 3)))[3]
    count = len(view.seen) - len(look) + 1
    steps = np.s_[y : y + count, x : x + count]
    corners = np.maximum(view.new[:count, :count], view.new[-count:, -count:])
    allowed = np.minimum(view.new[steps], 0.4 * removed[y, x]) / 1.5
    match = np.square(view.seen[steps] - look[y, x]) < allowed
    match &= corners < 0.4 * removed[y, x]  # or all of a large blotch would be left to test
    still = np.s_[count // 2 - 1 : count // 2 + 2]
    match[still, still] = False  # it must have moved
    return match


def _sums(patches: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("nyx,yx->n", patches, weights)


def _scale(plane: np.ndarray) -> float:
    return max(1, min(plane.shape) / 480)
