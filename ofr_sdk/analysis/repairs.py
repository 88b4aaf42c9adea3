"""A second opinion on each repair: which to keep, which to take back, and how doubtful each is.

For each frame, call `candidates.find` once. Then call `second_opinion` with its result and those
of the frames up to `REACH` on each side within the shot.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from ofr_sdk.analysis.candidates import Candidates
from ofr_sdk.analysis.patches import REACH, describe

__all__ = ["BATCH", "REACH", "Judge", "Kind", "Opinion", "Repair", "second_opinion"]

BATCH = 256
"""The most repairs that are judged together."""
# The expected change to real picture, in pixels of full contrast, at a doubt of 1/2.
_AT_STAKE = 2.0
_LEFT_COST = 0.1  # damage that is left, beside as much picture that is erased
_WORTH_LISTING = 0.02  # the least doubt at which a thing that was left alone is listed
_BLANK = 0.005  # a frame this even, as at the end of a fade, takes nothing from its neighbours
# Damage to one dye layer is more vivid than real things mostly are, but the judge's training draws
# both in any colour. Over this range of a change in coded chroma, the log-odds fall by so much.
_VIVID, _VIVID_ODDS = (0.35, 0.6), 3.5
# The judge has seen few repairs as large as a pillar, and erasing one is the worst mistake. Over
# this range of pixels of full contrast, the log-odds rise by so much.
_HUGE, _HUGE_ODDS = (200, 1000), 1.5
# Pixels of the small copy within which the picture fades into its border: for a repair that stands
# clear of the edge, and for one that touches it.
_GATE_EDGE = 10, 16
_STRIP = 20  # the least length along the edge
_MARGIN = np.ones((5, 5), np.uint8)  # a repair's faint rim, which goes or stays with it

Kind = Literal["dirt", "scratch", "hair", "stain", "marked"]
Judge = Callable[[dict[str, np.ndarray]], np.ndarray]
"""From the arrays of `patches.describe` to each repair's log-odds of being real picture."""


@dataclass(frozen=True, slots=True)
class Repair:
    """One thing that was repaired in a frame, or that looked like damage and was left alone."""

    box: tuple[int, int, int, int]
    """x, y, width and height, in pixels."""
    kind: Kind
    doubt: float
    """From 0 to 1: how likely the decision is to be wrong, weighed by how much is at stake."""
    applied: bool = True


@dataclass(frozen=True)
class Opinion:
    """The verdict on one frame. The maps are uint8, 0 or 255, at half of the small luma's size."""

    repairs: tuple[Repair, ...]
    """With boxes in the small luma's pixels."""
    taken_back: np.ndarray | None
    """Where every plane must stay as it was given, and the masks be cleared. None: nowhere."""
    unmarked: np.ndarray | None
    """Repairs that stand, but that no mask covers: they belong in the dirt mask. None: none."""


def second_opinion(
    near: Mapping[int, Candidates], judge: Judge, size: tuple[int, int], mass: np.ndarray
) -> Opinion:
    """Judge frame 0's repairs. `near` holds it and its neighbours, by how much later they are.

    `size` is the small luma's height and width, unpadded. `mass` is what is at stake in each.
    """
    own = near[0]
    if np.ptp(own.halved[::8]) < _BLANK and np.ptp(own.halved) < _BLANK and not len(own):
        return Opinion((), np.full(own.labels.shape, 255, np.uint8), None)
    odds = np.zeros(len(own))
    for start in range(0, len(own), BATCH):
        chosen = slice(start, start + BATCH)
        odds[chosen] = judge(describe(near, chosen)).ravel()
    odds -= np.interp(own.dye, _VIVID, (0, _VIVID_ODDS))
    odds += np.interp(mass, _HUGE, (0, _HUGE_ODDS))
    odds[_is_frame_line(near, size)] = np.inf
    applied = odds <= 0
    wrong = 0.5 - 0.5 * np.tanh(np.abs(odds) / 2)
    stake = wrong * mass * np.where(applied, 1, _LEFT_COST)
    doubts = (stake / (stake + _AT_STAKE)).round(4)
    rows = zip(*(a.tolist() for a in (own.boxes, own.scratch, doubts, applied)), strict=True)
    repairs = tuple(
        Repair(tuple(box), "scratch" if scratch else "dirt", doubt, stands)
        for box, scratch, doubt, stands in rows
        if stands or doubt >= _WORTH_LISTING
    )
    taken_back = _map(own, ~applied)
    if taken_back is not None:
        taken_back = cv2.dilate(taken_back, _MARGIN)
        if (standing := _map(own, applied)) is not None:
            taken_back = cv2.subtract(taken_back, standing)
    return Opinion(repairs, taken_back, _map(own, applied & (own.marked < 0.1)))


def _is_frame_line(near: Mapping[int, Candidates], size: tuple[int, int]) -> np.ndarray:
    """Whether each repair would brighten a strip along the edge that is dark in other frames too.

    A camera's gate has a soft, dark edge. Mirrored for the network, it looks just like a scratch.
    """
    frame = near[0]
    corner, sides = frame.boxes[:, :2], frame.boxes[:, 2:]
    gap = np.minimum(corner, np.subtract(size[::-1], corner + sides))
    strips = (gap + sides <= np.where(gap > 0, *_GATE_EDGE)) & (sides[:, ::-1] >= _STRIP)
    slivers = (gap + sides <= 2).any(1)  # any steep slope, once mirrored, has such a line
    found = np.asarray(strips.any(1) | slivers)
    for index in np.flatnonzero(found):
        x, y, width, height = frame.boxes[index] // 2
        box = np.s_[y : y + height, x : x + width]
        change, own = frame.change[box], frame.halved[box]
        # The share of the change by which another frame is lighter there: about 1 for dust.
        lighter = (np.vdot(change, near[lag].halved[box] - own) for lag in near if lag)
        lasting = slivers[index] or min(lighter, default=0) < np.vdot(change, change) / 2
        found[index] = change.sum() > 0 and lasting
    return found


def _map(frame: Candidates, chosen: np.ndarray) -> np.ndarray | None:
    if not chosen.any():
        return None
    drawn, levels = np.zeros(frame.labels.shape, np.uint8), np.append(False, chosen) * np.uint8(255)
    drawn.put(frame.places, levels.take(frame.labels.take(frame.places)))
    return drawn
