"""Which strands are hairs in the gate, judged by how they behave over many frames.

A hair is held at the picture's edge, and is not straight. It gives itself away in one of two ways:
it trembles about that root from frame to frame, or it stays while the whole scene moves behind it.
"""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ofr_sdk.analysis import flow
from ofr_sdk.analysis.lingering import strands
from ofr_sdk.analysis.lingering.finding import Finding
from ofr_sdk.analysis.lingering.strands import Strand
from ofr_sdk.analysis.pyramid import Pyramid
from ofr_sdk.analysis.repairs import Repair

PAST, AHEAD = 24, 16
"""The frames on each side that are weighed."""

# Lengths are in pixels of a 540-line picture.
_SAME_ROOT = 4
_BESIDE = 2  # frames on each side whose strands are taken to be in this one too
_FEWEST_FRAMES = 6
_PRESENT = 0.6  # the least share of frames, between its first and last, in which it is traced
_MOST_HAIRS = 3  # more strands than this are grass, twigs or a drawing
_AS_DARK = 0.6  # the share of a strand's contrast from which another counts among those
_LEAST_BOW = 0.015
_STRIKING_CONTRAST, _STRIKING_BOW = 0.2, 0.04  # from which one is listed with no other evidence
_SAMPLES = 7  # points in each fifth of a strand, by which its swing is measured
_SWING = 0.6  # the least spread of a trembling tip
_ROOT_HELD = 0.3  # the most that the root moves, beside the tip
_ABRUPT = 1.2  # the least spread of the tip's acceleration, beside that of its place: see _abrupt
_IN_ONE_PIECE = 0.7  # the least correlation between the swings of its middle and its tip
_PASSED = 10  # how far the scene must move across a hair that stays
_NEARLY_ALL = 0.85  # the share of the scene's detailed cells that must move so far
_DETAIL = 0.012  # the slope from which a cell shows how it moves
_GRID = 16, 12
_RIM = 2.5  # what is filled beyond a hair's width
_PAST_ENDS = 12, 6  # and beyond its traced root and tip
_DOUBT_REMOVED, _DOUBT_LEFT = 0.3, 0.2


@dataclass(frozen=True)
class Sighting:
    """What one frame says about hairs."""

    strands: list[Strand]
    size: tuple[int, int]
    shifts: np.ndarray
    """(cells, 2): how far each cell of a coarse grid has moved since the frame before."""
    detailed: np.ndarray
    """(cells,) bool: whether there is anything in it to move."""

    @cached_property
    def shift(self) -> np.ndarray:
        """How far the scene as a whole has moved."""
        return np.median(self.shifts[self.detailed], 0) if self.detailed.any() else np.zeros(2)


def sight(
    pyramid: Pyramid, previous: np.ndarray | None, to_previous: np.ndarray | None
) -> Sighting:
    """Look at a frame. The flow is (2, h, w) in the luma's pixels. A shot's first has neither."""
    luma = pyramid.by(1)
    found = strands.find(luma, luma if previous is None else previous)
    shifts, detailed = np.zeros((np.prod(_GRID), 2), np.float32), np.zeros(_GRID[::-1], np.uint8)
    if to_previous is not None:
        cells = (cv2.resize(axis[::4], _GRID, interpolation=cv2.INTER_AREA) for axis in to_previous)
        shifts = -np.stack([axis.ravel() for axis in cells], -1).astype(np.float32)
    if found:
        coarse = cv2.medianBlur(pyramid.by(4), 3)
        slopes = cv2.magnitude(*(cv2.Sobel(coarse, -1, x, 1 - x, scale=1 / 8) for x in (1, 0)))
        detailed[cv2.resize(slopes, _GRID, interpolation=cv2.INTER_AREA) > _DETAIL] = 1
        for strand in found:
            columns, rows = (strand.points * _GRID / luma.shape[::-1]).astype(int).T
            detailed[rows.clip(0, _GRID[1] - 1), columns.clip(0, _GRID[0] - 1)] = 0
    return Sighting(found, luma.shape, shifts, detailed.ravel() > 0)


def judge(near: Mapping[int, Sighting]) -> list[Finding]:
    """The hairs in frame 0. `near` holds it and its neighbours, by how much later they are."""
    scale = strands.scale_of(near[0].size)
    tracks = [t for t in _tracks(near, scale) if _persists(t) and _usual(t, "bow") > _LEAST_BOW]
    contrasts = [_usual(track, "contrast") for track in tracks]
    findings = []
    for track, contrast in zip(tracks, contrasts, strict=True):
        alone = sum(other > _AS_DARK * contrast for other in contrasts) <= _MOST_HAIRS
        # A real branch is there in every frame; what the hair crosses comes and goes.
        plain = alone and np.mean([strand.branches > 0 for strand in track.values()]) < 0.75
        of_the_gate = _trembles(track, near, scale) or _stays(track, near, scale)
        striking = contrast > _STRIKING_CONTRAST and _usual(track, "bow") > _STRIKING_BOW
        if of_the_gate or (plain and striking):
            findings.append(_finding(track, near[0].size, scale, bool(of_the_gate and plain)))
    return findings


Track = dict[int, Strand]
"""One strand in each frame in which it was traced."""


def _tracks(near: Mapping[int, Sighting], scale: float) -> list[Track]:
    """The strands that share a root with one in frame 0, or in a frame just beside it."""
    roots: list[list[float]] = []
    tracks: list[Track] = []
    for lag in sorted(near, key=abs):
        if abs(lag) > _BESIDE and not roots:
            return []
        for strand in near[lag].strands:
            x, y = strand.root
            gaps = [abs(x - root[0]) + abs(y - root[1]) for root in roots]
            if gaps and (gap := min(gaps)) <= _SAME_ROOT * scale:
                tracks[gaps.index(gap)].setdefault(lag, strand)
            elif abs(lag) <= _BESIDE:
                roots.append(strand.root)
                tracks.append({lag: strand})
    # It may be lost in a frame, under dust. But it must not be drawn before it comes or once gone.
    first, last = min(near), max(near)
    return [
        dict(sorted(track.items()))
        for track in tracks
        if (min(track) <= 1 or first > -2) and (max(track) >= 0 or last < 2)
    ]


def _persists(track: Track) -> bool:
    return len(track) >= max(_FEWEST_FRAMES, _PRESENT * (max(track) - min(track) + 1))


def _usual(track: Track, measure: str) -> float:
    return statistics.median(getattr(strand, measure) for strand in track.values())


def _usual_length(track: Track) -> int:
    return statistics.median_low(len(strand.points) for strand in track.values())


def _trembles(track: Track, near: Mapping[int, Sighting], scale: float) -> bool:
    """Whether it swings abruptly about a fixed root, in the frame and against the scene too."""
    length = int(0.85 * _usual_length(track))
    whole = {lag: strand for lag, strand in track.items() if len(strand.points) >= length}
    lags, along = np.array(list(whole)), np.linspace(0, length - 1, 5 * _SAMPLES).astype(int)
    normals = _middle(np.array([strand.normals[along] for strand in whole.values()]), 0)
    points = np.array([strand.points[along] for strand in whole.values()])
    aside = np.vecdot(points - _middle(points, 0), normals)
    root, _, middle, _, tip = _middle(aside.reshape(-1, 5, _SAMPLES), 2).T
    swing = _spread(tip - root)
    if swing < _SWING * scale or _spread(root) > _ROOT_HELD * _spread(tip):
        return False
    if (middle * tip).sum() < _IN_ONE_PIECE * np.sqrt((middle**2).sum() * (tip**2).sum()):
        return False
    # When the whole scene shakes along a curved thing's root, only its tip moves sideways.
    span = range(lags[0], lags[-1] + 1)
    scene = np.cumsum([near[lag].shift for lag in span], 0)[lags - lags[0]]
    carried = scene @ (normals[-1 - _SAMPLES // 2] - normals[_SAMPLES // 2])
    own = _abrupt(tip - root, lags)
    return own > _ABRUPT * swing and _abrupt(tip - root - carried, lags) > 0.6 * own


def _middle(values: np.ndarray, axis: int) -> np.ndarray:
    """`flow.median` along an axis."""
    return np.sort(values, axis).take(values.shape[axis] // 2, axis)


def _spread(values: np.ndarray) -> float:
    """A standard deviation that a few wild values do not sway."""
    sizes = np.abs(values - flow.median(values))
    return 1.25 * float(np.minimum(sizes, 3 * flow.median(sizes)).mean())


def _abrupt(places: np.ndarray, lags: np.ndarray) -> float:
    """The spread of the acceleration. It is 2.4 times the place's for a random jitter, and about
    equal to it for a twig that sways four times a second."""
    steps = np.diff(places, 2)[lags[2:] - lags[:-2] == 2]
    return _spread(steps) if len(steps) > 2 else 0.0


def _stays(track: Track, near: Mapping[int, Sighting], scale: float) -> bool:
    """Whether nearly all of the scene moves, and the part around it moves across its root."""
    first, last = min(track), max(track)
    detailed = np.mean([near[lag].detailed for lag in track], 0) > 0.5
    if detailed.mean() < 0.1:
        return False
    paths = np.cumsum([near[lag].shifts for lag in range(first + 1, last + 1)], 0)[:, detailed]
    if np.mean(np.hypot(*np.ptp(paths, axis=0).T) > _PASSED * scale) < _NEARLY_ALL:
        return False
    strand = track[min(track, key=abs)]
    rows, columns = np.divmod(np.flatnonzero(detailed), _GRID[0])
    centres = (np.stack([columns, rows], -1) + 0.5) / _GRID * near[0].size[::-1]
    nearest = np.argsort(np.hypot(*(centres - strand.points.mean(0)).T))[: len(centres) // 4]
    across = np.median(paths[:, nearest], 1) @ strand.normals[: len(strand.points) // 5].mean(0)
    # What is far off stays too, while all that is near moves. So it must not drift at all.
    roots = np.array([each.points[2] for each in track.values()]) @ strand.normals[2]
    drift = np.median(roots[: len(roots) // 3]) - np.median(roots[-len(roots) // 3 :])
    return bool(np.ptp(across) > _PASSED * scale and abs(drift) < scale)


def _finding(track: Track, size: tuple[int, int], scale: float, applied: bool) -> Finding:
    """Frame 0's strand. Where that was traced short or not at all, all that the hair sweeps."""
    usual = _usual_length(track)
    lines = [track[0].points] if 0 in track else []
    if not lines or len(lines[0]) < usual - _PAST_ENDS[1] * scale:
        known = len(lines[0]) * 3 // 4 if lines else 0
        whole = (s.points for s in track.values() if len(s.points) >= usual)
        lines += [points[known:] for points in whole]
    width = _usual(track, "width")
    mask = np.zeros(size, np.uint8)
    for line in lines:
        line = line[: usual + round(_PAST_ENDS[1] * scale)]
        reach = min(len(line) - 1, 8)
        root = line[0] + (line[0] - line[reach]) / reach * _PAST_ENDS[0] * scale
        tip = line[-1] + (line[-1] - line[-1 - reach]) / reach * _PAST_ENDS[1] * scale
        corners = np.round(np.vstack([root, line[::3], tip]) * 16).astype(np.int32)
        cv2.polylines(mask, [corners], False, 255, round(width + 2 * _RIM * scale), shift=4)
    x, y, columns, rows = cv2.boundingRect(mask)
    doubt = _DOUBT_REMOVED if applied else _DOUBT_LEFT
    repair = Repair((x, y, columns, rows), "hair", doubt, applied)
    return Finding(repair, mask[y : y + rows, x : x + columns].copy())
