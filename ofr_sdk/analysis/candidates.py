"""Splitting what a network did to one frame into separate repairs, each still to be judged.

The search runs at half of the small copy's size, which is also chroma's, so that specks which
nearly touch are one repair.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ofr_sdk.analysis.flow import median, reduce

_MARKED = 0.12  # the share of a square of 2x2 pixels that a mask must cover
_FAINT = 0.015  # a smaller change is no part of a repair, and neither is one within the grain
_WORTH_JUDGING = 0.05  # the least that a repair must change somewhere, and more than grain does
# A change like this is a repair even where no mask marks it: the larger of a share of the range,
# and a multiple of the median change, which is the grain.
_UNMARKED, _GRAINS = 0.06, 7.0
_COLUMN = 7  # samples across, within which a scratch is looked for in other rows and frames


@dataclass(frozen=True)
class Proposal:
    """What the network would do to one frame, on the host's small copies.

    There is one plane, or three: luma (H, W), then Cb and Cr (H/2, W/2) as the network sees them.
    H and W are multiples of 8.
    """

    given: Sequence[np.ndarray]
    """The levelled planes."""
    picture: Sequence[np.ndarray]
    """The network's planes."""
    masks: Sequence[np.ndarray]
    """Each plane's dirt and scratch masks, uint8 (2, h, w)."""
    flows: tuple[np.ndarray, np.ndarray] | None
    """From the frame before and back to it, (2, H/4, W/4) in luma's pixels. None in the first."""


@dataclass(frozen=True)
class Candidates:
    """A frame's repairs before they are judged. Each array of facts has a row for each repair."""

    proposal: Proposal
    halved: np.ndarray
    cleaned: np.ndarray
    change: np.ndarray
    """The levelled luma, the network's, and the way between them, at half size like the next."""
    labels: np.ndarray
    """int32: each repair's number from 1, and 0 elsewhere."""
    places: np.ndarray
    """The flat indices at which `labels` may be other than 0."""
    grain: float
    """The median change, in whichever plane changed most."""
    light: float
    """The mean of the luma."""
    columns: np.ndarray
    """For each column at half size, about how much of the frame's height is repaired there."""
    boxes: np.ndarray
    """x, y, width and height, in luma's pixels like all places and lengths."""
    scratch: np.ndarray
    area: np.ndarray
    peak: np.ndarray
    dye: np.ndarray
    """The largest change in chroma alone."""
    mass: np.ndarray
    """The sum of its change: how much of the picture is at stake."""
    marked: np.ndarray
    """The mean of the masks over it."""
    centre: np.ndarray
    angle: np.ndarray
    sides: np.ndarray
    """Its length along `angle`, and its width."""

    def __len__(self) -> int:
        return len(self.boxes)

    def mass_in(self, luma: np.ndarray) -> np.ndarray:
        """Each repair's `mass`, less what this revision of the cleaned luma has put back."""
        if luma is self.proposal.picture[0]:
            return self.mass
        returned = np.abs(reduce(luma, 2).take(self.places) - self.cleaned.take(self.places))
        sums = np.bincount(self.labels.take(self.places), returned, len(self) + 1)[1:]
        return np.maximum(self.mass - 4 * sums, 0)


def find(proposal: Proposal, sharpened: bool = False) -> Candidates:
    """Each connected patch that the network marked, or changed by more than grain.

    In a picture that was `sharpened`, every edge has changed, so only the marked ones count.
    """
    halved, cleaned = reduce(proposal.given[0], 2), reduce(proposal.picture[0], 2)
    change = cleaned - halved
    size = np.abs(change)
    dirt, scratch = (reduce(mask, 2) for mask in proposal.masks[0])
    for index in range(1, len(proposal.given)):
        np.maximum(size, cv2.absdiff(proposal.picture[index], proposal.given[index]), out=size)
        np.maximum(dirt, proposal.masks[index][0], out=dirt)
        np.maximum(scratch, proposal.masks[index][1], out=scratch)
    grain = median(size[::5, ::5])
    marks, least = cv2.add(dirt, scratch), np.uint8(255 * _MARKED)
    found = (marks > least) & (size > max(_FAINT, 2 * grain))
    if not sharpened:
        found |= size > max(_UNMARKED, _GRAINS * grain)
    is_line = found & (scratch > dirt) & (scratch > least)
    specks, labels = cv2.connectedComponents((found & ~is_line).view(np.uint8))
    if is_line.any():  # a scratch comes and goes along its length, so its pieces are joined
        joined = cv2.dilate(is_line.view(np.uint8), np.ones((9, 1), np.uint8))
        labels[is_line] = cv2.connectedComponents(joined)[1][is_line] + (specks - 1)

    places = np.flatnonzero(found)
    places = places[np.argsort(labels.take(places), kind="stable")]
    numbers, starts, counts = np.unique(labels.take(places), return_index=True, return_counts=True)
    weight = size.take(places)
    peak = np.maximum.reduceat(weight, starts)
    kept = peak > max(_WORTH_JUDGING, 4 * grain)
    labels.put(places, np.repeat(np.cumsum(kept) * kept, counts))
    points = 2.0 * np.stack(np.divmod(places, size.shape[1])[::-1], 1)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    mass = np.add.reduceat(weight, starts)
    x, y = points.T + 0.5
    moments = np.add.reduceat(np.stack([x, y, x * x, x * y, y * y], 1) * weight[:, None], starts)
    dyes = np.zeros_like(weight)
    for given, picture in zip(proposal.given[1:], proposal.picture[1:], strict=True):
        np.maximum(dyes, np.abs(picture.take(places) - given.take(places)), out=dyes)
    facts = (
        np.hstack([low, high - low + 2]).astype(int),
        numbers >= specks,
        4 * counts,
        peak,
        np.maximum.reduceat(dyes, starts),
        4 * mass,
        np.add.reduceat(marks.take(places) / 255, starts) / counts,
        *_ellipses(moments / mass[:, None]),
    )
    rows = cv2.dilate((labels[::4] > 0).view(np.uint8), np.ones((1, _COLUMN), np.uint8))
    whole = halved, cleaned, change, labels, places, grain, cv2.mean(halved)[0], rows.mean(0)
    return Candidates(proposal, *whole, *(fact[kept] for fact in facts))


def _ellipses(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres, angles and sides of even bars with these means of x, y, xx, xy and yy."""
    x, y, xx, xy, yy = moments.T
    xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
    mean, apart = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    variances = np.stack([mean + apart, mean - apart], 1)
    return moments[:, :2], np.arctan2(2 * xy, xx - yy) / 2, np.sqrt(12 * variances + 4)
