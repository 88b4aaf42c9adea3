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

from ofr_sdk.analysis.flow import CELL, reduce

Box = tuple[slice, slice]
_CANDIDATES = 8  # the largest specks of a frame; more would cost time on dirty film
_SIDE = 40  # of the largest object, in pixels of a 480-line frame
_STEPS = 32, 48  # the longest that a small and a large one may take, likewise
_MARGIN = 2
_LEAST = 9  # pixels across, to which a speck may be reduced
_SAMPLES = 12  # a side, at which a speck is compared
_MISMATCH = 0.3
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
    ratio = far.lag * near.lag  # of the two steps, at an even speed
    spacing = int(6 * _scale(given))
    # An object drags the flow along with it, so that of its surroundings is taken.
    drifts = [
        np.dstack([cv2.medianBlur(c[::spacing, ::spacing], 5) for c in witness.flow])
        for witness in witnesses
    ]
    for box in boxes:
        if cv2.norm(given[box], picture[box], cv2.NORM_INF) < _FAINT:
            continue
        speck = _Speck(box, given, picture)
        place = box[0].start // (CELL * spacing), box[1].start // (CELL * spacing)
        if (steps := speck.steps(near, drifts[0][place])).any():
            further = cv2.dilate(speck.steps(far, drifts[1][place]).view(np.uint8), _AROUND)
            if further[::ratio, ::ratio][steps].any():
                yield box


class _Speck:
    """What the network took from `given` to make `picture`. A large one is looked at reduced."""

    def __init__(self, box: Box, given: np.ndarray, picture: np.ndarray) -> None:
        sides = given[box].shape
        self._y, self._x = (s.start + (side - 1) / 2 for s, side in zip(box, sides, strict=True))
        self._factor = 1 << max(0, (min(sides) // _LEAST).bit_length() - 1)
        self._shape = [side // self._factor + 2 * (self._factor > 1) for side in sides]
        shortest, longest = (int(step * _scale(picture)) for step in _STEPS)
        self._picture, self._reach = picture, min(max(3 * min(sides), shortest), longest)
        self._look = self._patch(given, 0)
        self._removed = np.square(self._look - self._patch(picture, 0))

    def steps(self, witness: Witness, drift: np.ndarray) -> np.ndarray:
        """Where a witness has the same body, new there, with nothing else new around."""
        margin = self._reach // self._factor * abs(witness.lag)
        background = self._patch(self._picture, margin)
        seen = self._patch(witness.luma, margin, *drift.tolist())
        new = seen - background
        flicker = cv2.mean(new)[0]
        seen -= flicker
        new = np.square(new - flicker)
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

    def _patch(
        self, plane: np.ndarray, margin: int, across: float = 0, down: float = 0
    ) -> np.ndarray:
        size = [(side + 2 * margin) * self._factor for side in self._shape[::-1]]
        patch = cv2.getRectSubPix(plane, size, (self._x + across, self._y + down))
        return reduce(patch, self._factor)

    def _same_heart(self, seen: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The steps at which there is something new, as bright as the speck is at its heart."""
        x, y = cv2.minMaxLoc(cv2.blur(self._removed, (3, 3)))[3]
        count, limit = len(seen) - len(self._look) + 1, 0.4 * self._removed[y, x]
        steps = np.s_[y : y + count, x : x + count]
        match = 1.5 * np.square(seen[steps] - self._look[y, x]) < np.minimum(new[steps], limit)
        match &= new[steps] > 0.1 * limit
        calm = new < limit  # at the corners, or all of a large blotch would be left to test
        match &= calm[:count, :count] & calm[-count:, -count:]
        still = np.s_[count // 2 - 1 : count // 2 + 2]
        match[still, still] = False  # it must have moved
        return match


def _scale(plane: np.ndarray) -> float:
    return max(1, min(plane.shape) / 480)
