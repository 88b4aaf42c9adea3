"""Strands in one frame: thin dark lines of even width that enter from the picture's edge and end.

A hair in the gate is one, but so is a twig or an aerial. `hairs.py` tells them apart.
Lengths are in pixels of a 540-line picture, and are scaled to the frame.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ofr_sdk.analysis.flow import median
from ofr_sdk.analysis.holes import sampled

LINES = 540
_LEAST_SCALE = 0.6  # below this, the lengths here would be finer than a pixel
_INSET = 7  # how far inside the edge strands are picked up
_FLANK = 5  # from a strand's middle to the picture beside it
_STEP = 6
_SHORTEST, _LONGEST = 6, 45  # in steps
_SURELY_STRAIGHT = 14  # steps without a bend after which a line is a scratch or a post
_STRAIGHT = 0.008  # the same for a whole line, as its bow
_MOST_SEEDS = 12
_CONTRAST = 0.07  # the least, against the darker flank, where a strand enters
_FADED = 0.3  # the share of that contrast at which it has ended
_PALER = 0.2  # the share by which it may be both lighter and less opaque than where it entered
_TURNS = np.radians(np.arange(-35, 36, 7, dtype=np.float32))
_ENTRIES = np.radians(np.arange(-65, 66, 5, dtype=np.float32))
# A step is probed at three places along it: on its left, in its middle and on its right.
_PROBES = np.add.outer(1j * _FLANK * np.arange(-1, 2), np.array([0.35, 0.7, 1]) * _STEP)
_PROBES = _PROBES.astype(np.complex64).reshape(-1, 1, 1)
_MEAN_ALONG = np.eye(3, dtype=np.float32).repeat(3, 1) / 3
_PROFILE = np.linspace(-1.6, 1.6, 33, dtype=np.float32)  # in flanks
_TANGENT = np.array([-1, -1, *[0] * 7, 1, 1], np.float32)[:, None]  # the slope of a mean of 9
_UNEVEN = 1.6  # the most by which one third of a strand is wider than another
_BRANCH = 0.6  # the share of the contrast that a branch has, all the way out


@dataclass(frozen=True)
class Strand:
    """A traced line, in the luma's pixels."""

    points: np.ndarray
    """float32 (N, 2): x and y along its middle, one pixel apart, from the edge inwards."""
    width: float
    branches: int
    contrast: float
    """How much darker it is than the picture beside it, for three quarters of its length."""

    @cached_property
    def root(self) -> list[float]:
        return [float(value) for value in self.points[0]]

    @cached_property
    def normals(self) -> np.ndarray:
        return _normals(self.points)

    @cached_property
    def bow(self) -> float:
        """How far it strays from the straight line between its ends, beside that line's length."""
        return _bow(self.points)


def scale_of(size: tuple[int, ...]) -> float:
    """The pixels of a frame of this size for each pixel of a 540-line one."""
    return max(min(size) / LINES, _LEAST_SCALE)


def find(luma: np.ndarray, other: np.ndarray) -> list[Strand]:
    """The strands in a luma that enter at the same place in an adjacent frame. Both are cut to
    the picture, with no padding."""
    scale = scale_of(luma.shape)
    if min(luma.shape) < 2 * _SHORTEST * _STEP * scale:
        return []
    starts, headings = _entries(luma, other, scale)
    traced = _traced(luma, starts, headings, scale) if len(starts) else []
    return [strand for line in traced if (strand := _measured(luma, line, scale))]


def _entries(luma: np.ndarray, other: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The darkest narrow dips just inside the four edges, and the inward heading at each."""
    inset, reach = round(_INSET * scale), np.ones((1, 2 * round(1.5 * _FLANK * scale) + 1), "u1")
    found = []
    for across, (lines, others) in enumerate(((luma, other), (luma.T, other.T))):
        for at, inwards in ((inset, 1), (len(lines) - 1 - inset, -1)):
            band = slice(at - 1, at + 2)
            line = np.maximum(lines[band], others[band]).sum(0)[None] / 3
            dip = cv2.morphologyEx(line, cv2.MORPH_BLACKHAT, reach)
            deepest = (dip >= cv2.dilate(dip, reach)) & (dip > _CONTRAST)
            deepest[0, 1:] &= ~deepest[0, :-1]
            for place in np.flatnonzero(deepest).tolist():
                point = (at, place) if across else (place, at)
                heading = (inwards < 0) * np.pi if across else inwards * np.pi / 2
                found.append((-dip[0, place], *point, heading))
    best = np.array(sorted(found)[:_MOST_SEEDS], np.float32).reshape(-1, 4)
    return best[:, 1:3], best[:, 3]


def _stepped(
    luma: np.ndarray, points: np.ndarray, angles: np.ndarray, scale: float
) -> tuple[np.ndarray, ...]:
    """The best of (K, A) headings from each of K points, which are x + iy: where it leads, the
    heading, and the line's contrast and level there."""
    step = np.exp(1j * angles) * scale
    where = (points[:, None] + _PROBES * step).reshape(len(_PROBES), -1, 1)
    left, level, right = _MEAN_ALONG @ sampled(luma, where.view(np.float32))
    contrast = np.minimum(left, right) - level
    # The darkest way keeps to the middle, where contrast alone would slide along a dark neighbour.
    best = (contrast - level).reshape(angles.shape).argmax(1)
    best += np.arange(0, angles.size, angles.shape[1])
    return points + step.take(best) * _STEP, angles.take(best), contrast[best], level[best]


def _traced(
    luma: np.ndarray, starts: np.ndarray, headings: np.ndarray, scale: float
) -> list[np.ndarray]:
    """Follow all the entries at once. Returns the (N, 2) corners of each that ends in time."""
    points = (starts[:, 0] + 1j * starts[:, 1]).astype(np.complex64)
    first, headings, contrast, level = _stepped(luma, points, headings[:, None] + _ENTRIES, scale)
    corners = np.zeros((_LONGEST + 2, len(points)), np.complex64)
    corners[0], corners[1] = points, first
    enough = np.maximum(_FADED * contrast, _CONTRAST / 2)
    lightest, clearest = level + _PALER * contrast, level / (level + contrast + 1e-6) + _PALER
    steps = (contrast > _CONTRAST).astype(int)  # up to the last that was on the line
    live = np.flatnonzero(steps)
    for step in range(2, _LONGEST + 2):
        if not len(live):
            break
        turns = headings[live, None] + _TURNS
        corners[step, live], angles, contrast, level = _stepped(
            luma, corners[step - 1, live], turns, scale
        )
        headings[live] += 0.6 * (angles - headings[live])
        alike = level < np.maximum(lightest[live], clearest[live] * (level + contrast))
        steps[live[alike & (contrast > enough[live])]] = step
        if step == _SURELY_STRAIGHT:
            offsets = corners[: step + 1, live] - corners[0, live]
            strays = np.abs((offsets * offsets[-1].conj()).imag).max(0) / np.abs(offsets[-1])
            steps[live[(strays < 0.8 * scale) & (steps[live] == step)]] = 0
        live = live[steps[live] >= step - 1]  # one step may be lost to dust
    lines = (corners[: last + 1, n] for n, last in enumerate(steps) if _SHORTEST <= last < _LONGEST)
    return [np.stack([line.real, line.imag], -1) for line in lines]


def _bow(points: np.ndarray) -> float:
    chord, offsets = points[-1] - points[0], points - points[0]
    return float(np.abs(offsets @ (chord[1], -chord[0])).max() / (chord @ chord + 1e-6))


def _normals(points: np.ndarray) -> np.ndarray:
    along = cv2.filter2D(points, -1, _TANGENT, borderType=cv2.BORDER_REPLICATE)
    return along[:, ::-1] * np.array([1, -1], np.float32) / (np.hypot(*along.T)[:, None] + 1e-6)


def _evenly(points: np.ndarray) -> np.ndarray:
    """The same line, with its points one pixel apart."""
    gone = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])
    wanted = np.arange(gone[-1])
    return np.stack([np.interp(wanted, gone, axis) for axis in points.T], -1).astype(np.float32)


def _measured(luma: np.ndarray, corners: np.ndarray, scale: float) -> Strand | None:
    """The strand along these corners, centred. None if the line is uneven or does not end free."""
    flank, (height, width) = _FLANK * scale, luma.shape
    tip = corners[-1]
    if (
        _bow(corners) < _STRAIGHT
        or min(*tip, width - tip[0], height - tip[1]) < (_INSET + _STEP) * scale
    ):
        return None
    points = _evenly(corners)
    normals, across = _normals(points), _PROFILE * np.float32(flank)
    profiles = sampled(luma, points[:, None] + normals[:, None] * across[:, None])
    profiles = cv2.blur(profiles, (1, 3))
    middle, beside = np.abs(_PROFILE) < 1, np.abs(_PROFILE) >= 0.9
    sides = [profiles[:, beside & (_PROFILE * side > 0)] for side in (-1, 1)]
    ground = np.minimum(*(side.mean(1) for side in sides))
    depths = np.maximum(ground[:, None] - profiles[:, middle], 0)
    contrast = depths.max(1) + 1e-6
    core = np.maximum(depths / contrast[:, None] - 0.3, 0) + 1e-6
    shifts = (core @ across[middle] / core.sum(1)).astype(np.float32)
    widths = depths.sum(1) / contrast * (across[1] - across[0])
    thirds = [median(third) for third in np.array_split(widths, 3)]
    if max(thirds) > _UNEVEN * min(thirds):
        return None

    # A branch leaves on one side. What is dark on both is a line of the scene, passing behind.
    dark = profiles.min(1) + (1 - _BRANCH) * median(contrast)
    ends = round(2 * flank)
    inner = slice(ends, len(points) * 3 // 4)  # its tip may well rest on something dark
    left, right = ((side.max(1) < dark)[inner].view(np.uint8)[None] for side in sides)
    nearby = np.ones((1, 2 * ends + 1), np.uint8)
    lone = (left > cv2.dilate(right, nearby)) | (right > cv2.dilate(left, nearby))
    branches = np.count_nonzero(np.diff(lone[0].astype(int), prepend=0) > 0)

    centred = points + normals * cv2.medianBlur(shifts[:, None], 5)
    smooth = cv2.blur(centred, (1, 5), borderType=cv2.BORDER_REPLICATE)
    return Strand(
        _evenly(smooth), median(widths), int(branches), float(np.sort(contrast)[len(contrast) // 4])
    )
