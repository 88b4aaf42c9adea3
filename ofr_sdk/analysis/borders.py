"""Looking in from one side of a frame for the edge of the picture.

`lines` are always (lines, samples): the frame's columns or rows, from that side inwards, with dark
for blank film.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis.flow import median

_HALO = 2  # lines
_SAMPLES = 96  # along each line, so that grain and dust average out
_ROWS = 4  # in each of those, at least, where the frame has so many

# Levels, from 0 to 1.
_BLANK_LEVEL = 0.25  # blank film is no lighter than this, even in a faded print or a log scan
_BLANK_TOLERANCE = 0.008, 0.04  # the least and the most by which blank film varies
_FRINGE_NOISE = 0.004  # a smaller difference between two lines is no sign of a soft edge
_PICTURE_VARIATION = 0.04  # along a line of picture, once a sound track's waves are averaged out

# Shares of a line's length.
_GAP = 0.93  # blank, in the gap beside the picture
_MARGIN = 0.35  # blank, in a line through perforations or edge print
_STEP = 0.4  # stepping up from blank, at the picture's edge
_PERFORATED = 0.3, 0.55  # the least and the most that the holes of 35 mm film take
_FRINGE = 0.6  # darker than the next line in, at a soft edge
_FRAME_LINE = 0.75  # dark, in the thin line between two frames

# Shares of the frame's width or height.
_WIDEST = 0.36  # a border
_TRACK = 0.13  # a sound track
_SOFTNESS = 0.01  # over which a gate's edge is blurred or askew
_BAND = 0.04  # inside an edge, which must be picture too, unlike the rule around a title

_BROAD_SHARE = 0.6  # of a line's variation, that is left in a picture by that averaging
_FRAME_LINE_DEPTH = 0.75  # a frame line is at most this bright, beside the pictures that it parts
_FRINGE_DEPTH = 0.92  # a line of a soft edge is at most this bright, beside the next one in
_NEIGHBOUR_LIKENESS = 0.7  # the correlation of a slice of the next frame with this one


class Border(NamedTuple):
    """What lies between one side of the frame and the picture."""

    width: float
    step: float
    """The share of the picture's edge that shows."""
    marked: bool
    """Whether it holds perforations, print, a track or a slice of the next frame."""


def opposite(luma: np.ndarray, frame_lines: bool = False) -> tuple[Border | None, Border | None]:
    """What may be the borders on the left and on the right.

    With `frame_lines`, slices of the frames before and after may lie beyond them.
    """
    size = luma.shape[1], min(_SAMPLES, len(luma))
    rows = luma[:: max(1, len(luma) // (_ROWS * _SAMPLES))]
    lines = cv2.resize(np.ascontiguousarray(rows), size, interpolation=cv2.INTER_AREA).T
    first, second = (
        _border(side, frame_lines) or (_frame_line(side) if frame_lines else None)
        for side in (lines, lines[::-1])
    )
    return first, second


def fringe(lines: np.ndarray) -> int:
    """How many of a picture's first lines are the gate's soft edge, each darker than the next."""
    outer = np.ascontiguousarray(lines[: _softness(len(lines)) + 1])
    outer = cv2.resize(outer, (_SAMPLES, len(outer)), interpolation=cv2.INTER_AREA)
    darker = outer[:-1] < _FRINGE_DEPTH * outer[1:] - _FRINGE_NOISE
    return int(np.cumprod(darker.mean(1) > _FRINGE).sum())


def _border(lines: np.ndarray, frame_lines: bool) -> Border | None:
    """The border that begins at the first of these (lines, samples), if there is one."""
    extent = len(lines)
    widest, soft = int(_WIDEST * extent), _softness(extent)
    ranked = np.sort(lines[:widest], 1)
    middles = ranked[:, ranked.shape[1] // 2]
    # A sharpened scan has a halo beside each edge, which is darker than blank film.
    beside = np.pad(middles, (_HALO, 0), "edge")
    wide = np.lib.stride_tricks.sliding_window_view(beside, _HALO + 1).max(1)
    darkest = wide if wide.min() <= _BLANK_LEVEL else middles
    level = float(darkest.min())
    if level > _BLANK_LEVEL:
        return None
    noise = median(np.abs(np.diff(lines[darkest.argmin()])))
    lit_from = float(np.percentile(lines[widest:-widest:4], 50))
    # Flare lifts the film beside a bright picture.
    tolerance = float(np.clip(max(4 * noise, (lit_from - level) / 10), *_BLANK_TOLERANCE))
    blank = lines < level + tolerance
    shares = blank.mean(1)
    gaps = np.flatnonzero(shares[:widest] > _GAP)
    # The innermost gap comes first: those farther out are beside the track or the perforations.
    for gap in gaps[np.diff(gaps, append=extent) > 1][::-1]:
        holds_picture = _holds_picture(lines[:gap], shares[:gap], extent)
        if holds_picture and not (frame_lines and _is_next_frame(lines, gap)):
            continue
        film = np.ones(lines.shape[1], bool)  # the samples that are not beside a perforation
        for line in range(gap, widest):
            if shares[line] < _MARGIN:
                break
            lit = lines[line + soft : line + soft + int(_BAND * extent) + 1] > level + 2 * tolerance
            steps = blank[max(line - 1, gap)] & lit[0] & (lit.mean(0) > 0.75)
            if film.all() and _are_perforations(steps):
                film = ~steps
            elif (share := float(steps[film].mean())) > _STEP:
                rise = lines[line : line + 3 * soft, steps & film].mean(1) - level
                marked = np.count_nonzero(shares[: max(line - soft, 0)] < _GAP) > soft
                return Border(line + _halfway(rise), share, bool(marked))
    return None


def _frame_line(lines: np.ndarray) -> Border | None:
    """A border that ends in a hairline between two frames, as on 8 and 16 mm film.

    Such a line is seldom black or level, so it is known by being darker than both its sides.
    """
    lines, soft = np.ascontiguousarray(lines), _softness(len(lines))
    around = cv2.morphologyEx(lines, cv2.MORPH_CLOSE, np.ones((3 * soft | 1, 1), np.uint8))
    dark = (lines < _FRAME_LINE_DEPTH * around).view(np.uint8)[: int(_WIDEST * len(lines))]
    shares = cv2.dilate(dark, np.ones((2 * soft + 1, 1), np.uint8)).mean(1)
    best = int(shares.argmax())
    first = max(best - 2 * soft, 0)
    counts = dark[first : best + 2 * soft + 1].sum(1)
    if shares[best] < _FRAME_LINE or best <= 2 * soft or not _is_next_frame(lines, best - soft):
        return None
    middle = first + 0.5 + counts @ np.arange(len(counts)) / counts.sum()
    return Border(float(middle + counts.sum() / dark.shape[1] / 2), float(shares[best]), True)


def _softness(extent: int) -> int:
    return max(2, round(_SOFTNESS * extent))


def _holds_picture(lines: np.ndarray, blank_shares: np.ndarray, extent: int) -> bool:
    """Whether some of these lines are picture, so that the gap beyond them is a post or a beam."""
    lit, soft = lines[blank_shares < _MARGIN], _softness(extent)
    if len(lit) <= soft:
        return False
    broad = cv2.resize(np.ascontiguousarray(lit), (8, len(lit)), interpolation=cv2.INTER_AREA)
    varied = broad.std(1) > np.maximum(_PICTURE_VARIATION, _BROAD_SHARE * lit.std(1))
    return bool(np.count_nonzero(varied) > soft or len(lit) > _TRACK * extent)


def _are_perforations(steps: np.ndarray) -> bool:
    """Whether the samples of a line that step up from blank are an even row of holes."""
    if not _PERFORATED[0] < steps.mean() < _PERFORATED[1]:
        return False
    runs = np.diff(np.flatnonzero(steps[1:] != steps[:-1]))  # holes and the film between, in turn
    return len(runs) >= 4 and bool(np.abs(runs[2:] - runs[:-2]).max() <= 2)


def _is_next_frame(lines: np.ndarray, gap: int) -> bool:
    """Whether what lies before a gap looks like the picture's far end, as the next frame does."""
    piece, far = (np.ascontiguousarray(part) for part in (lines[:gap], lines[len(lines) // 2 :]))
    return bool(cv2.matchTemplate(far, piece, cv2.TM_CCOEFF_NORMED).max() > _NEIGHBOUR_LIKENESS)


def _halfway(rise: np.ndarray) -> float:
    """Where a profile that rises from 0 would step if it were sharp, to a fraction of a line."""
    top = int(np.argmax(rise > rise.max() / 3))
    while top + 1 < len(rise) and rise[top + 1] > 1.1 * rise[top]:
        top += 1
    return float(top - np.maximum(rise[:top], 0).sum() / rise[top])
