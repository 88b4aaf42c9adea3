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

from ofr_sdk.flow import CELL, median

Box = tuple[slice, slice]
_CANDIDATES = 8  # the largest specks of a frame; more would cost time on dirty film
_SIDE, _STEP = 24, 32  # the largest object and step, in pixels of a 480-line frame
_MARGIN = 2
_SAMPLES = 12  # a side, at which a speck is compared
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


def moving(
    boxes: Sequence[Box], given: np.ndarray, picture: np.ndarray, witnesses: Sequence[Witness]
) -> Iterator[Box]:
    """Those specks that are objects, as two other frames bear out. The nearer comes first."""
    near, far = witnesses
    for box in boxes:
        removed = np.square(given[box] - picture[box])
        if removed.max() < _FAINT**2:
            continue
        speck = _Speck(box, given[box], removed, picture)
        if (steps := speck.steps(near)).any():
            further = cv2.dilate(speck.steps(far).view(np.uint8), _AROUND)
            ratio = far.lag * near.lag  # of the two steps, at an even speed
            if further[::ratio, ::ratio][steps].any():
                yield box


class _Speck:
    """How it looked, and the square of what the network `removed` to make `picture`."""

    def __init__(
        self, box: Box, look: np.ndarray, removed: np.ndarray, picture: np.ndarray
    ) -> None:
        self._look, self._removed, self._picture = look, removed, picture
        self._centre = [(s.start + (n - 1) / 2) for s, n in zip(box, look.shape, strict=True)][::-1]
        self._reach = int(_STEP * _scale(picture))

    def steps(self, witness: Witness) -> np.ndarray:
        """Where a witness has the same body, new there, with nothing else new around."""
        seen, new = self._view(witness)
        steps = self._same_heart(seen, new)  # which is quick, and leaves few
        if len(places := np.flatnonzero(steps)):
            stride = -(-max(self._look.shape) // _SAMPLES)
            body = (self._removed > 0.1 * self._removed.max()).astype(np.float32)
            look, removed, body, surround = (
                plane[::stride, ::stride].ravel()
                for plane in (self._look, self._removed, body, 1 - cv2.dilate(body, _AROUND))
            )
            width = seen.shape[1]
            rows, columns = (np.arange(0, side, stride) for side in self._look.shape)
            corners = places + places // len(steps) * (width - len(steps))
            samples = corners[:, None] + (width * rows[:, None] + columns).ravel()
            seen, new = seen.take(samples), new.take(samples)
            unlike = np.square(seen - look) @ body + new @ surround
            steps.put(places, unlike < _MISMATCH * np.minimum(removed.sum(), new @ body))
        return steps

    def _view(self, witness: Witness) -> tuple[np.ndarray, np.ndarray]:
        """What a witness shows around the speck, and the square of what the picture does not."""
        (x, y), reach = self._centre, self._reach
        size = [side + 2 * reach * abs(witness.lag) for side in self._look.shape[::-1]]
        # An object drags the flow along with it, so that of its surroundings is taken.
        around = (
            slice(max(0, int(c) - 2 * reach) // CELL, (int(c) + 2 * reach) // CELL, reach // 6)
            for c in (y, x)
        )
        across, down = map(median, witness.flow[:, *around])
        background = cv2.getRectSubPix(self._picture, size, (x, y))
        seen = cv2.getRectSubPix(witness.luma, size, (x + across, y + down))
        seen -= cv2.mean(seen)[0] - cv2.mean(background)[0]
        return seen, np.square(seen - background)

    def _same_heart(self, seen: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The steps at which there is something new, as bright as the speck is at its heart."""
        x, y = cv2.minMaxLoc(cv2.blur(self._removed, (3, 3)))[3]
        count, limit = len(seen) - len(self._look) + 1, 0.4 * self._removed[y, x]
        steps = np.s_[y : y + count, x : x + count]
        match = 1.5 * np.square(seen[steps] - self._look[y, x]) < np.minimum(new[steps], limit)
        calm = new < limit  # at the corners, or all of a large blotch would be left to test
        match &= calm[:count, :count] & calm[-count:, -count:]
        still = np.s_[count // 2 - 1 : count // 2 + 2]
        match[still, still] = False  # it must have moved
        return match


def _scale(plane: np.ndarray) -> float:
    return max(1, min(plane.shape) / 480)
