"""Gate weave: how far each frame of film sits from where it should.

The camera and its subjects move smoothly, each in its own way, while weave jolts all of them alike.
So weave is measured as the change of motion that most of the picture shares. Perforations and the
frame's edge move with the film alone, and are believed first.

Lengths are in pixels of the small copies. `tracking` says what a pose is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis import trends
from ofr_sdk.analysis.flow import median
from ofr_sdk.analysis.tracking import SIDE, Tracks, shared, smoothed, track
from ofr_sdk.pictures.view import Box

PAST, AHEAD = 40, 16
"""The links on each side that `displacement` can use."""

_FEWEST_LINKS = 3  # from which weave can be told from motion
_GRID = (12, 9)  # the squares that are followed, across and down
_RIM = 16  # pixels from the outermost centres to the edge
_SCENERY_SLACK = 2.5  # on the variance of a move, since scenery at many depths moves unevenly
_SUBJECT_VOTE = 0.05  # for what does not move with most of the picture

_EDGE_SQUARES = 12  # along each side of the picture
_EDGE_KEPT = 56  # of those and the squares in the margins, for each direction
_EDGE_CONTRAST = 0.15  # levels are clipped this far from blank film, which leaves only outlines
_EDGE_SEARCH = 0.05  # the share of the frame's height by which the film may jump
_EDGE_ERROR = 0.15  # pixels; an edge that is measured worse than this is no evidence
_EDGE_SEEN = 0.75  # the share of the links in which it must show
_EDGE_STILL = 0.04  # pixels; an edge that moves less is a transfer's bar or the scanner's own mask
_TREMBLE = 0.3  # pixels RMS, by which the picture may move against the edges and still be steadied

_JUMP = 5.0  # a move is a jump if it is this many times four fifths of those around it
_JUMP_REACH = 10  # links on each side
_LEAST_JUMP = 1.0  # pixels
_GLIDE = PAST - _JUMP_REACH - 2  # frames in which the picture follows a jump that lasts
_SPLICE_FRAMES = 3  # at a shot's start, in which a jump is the splice passing the gate

_CAMERA = tuple(
    trends.Guess(memory, variance, frames, log_prior, smooth=True)
    for memory in (0.0, 0.5)
    for variance, frames, log_prior in (
        (0, 1, 0), (30, 60, -1.5), (300, 60, -2), (3e3, 60, -2.5), (1e4, 45, -3), (1e5, 45, -5),
        (1e6, 45, -9),
    )
)  # fmt: skip
"""From a camera that is still or pans evenly, to one that starts and stops."""
_FILM = _CAMERA[:1]  # the film itself has no path to keep


class Link(NamedTuple):
    """What was measured from one frame of film to the next, as (3,) poses."""

    move: np.ndarray
    """The scenery's move."""
    bend: np.ndarray
    """The picture's move, less its move in the link before."""
    edge: np.ndarray
    """The move of the film's edges. NaN for a part that does not show."""


class Displacement(NamedTuple):
    """How far a frame sits from its steady place."""

    pose: np.ndarray
    on_film: np.ndarray
    """For each part of the pose, whether the borders move with the picture."""


def follow(a: np.ndarray, b: np.ndarray, flow: np.ndarray) -> Tracks:
    """How each part of the picture moves between two `smoothed` lumas.

    The flow is from `a` and in its pixels, on a grid of any size.
    """
    height, width = a.shape
    across, down = (
        np.linspace(min(_RIM, side / 2), max(side - 1 - _RIM, side / 2), count)
        for side, count in zip((width, height), _GRID, strict=True)
    )
    centres = np.stack(np.meshgrid(across, down), -1).reshape(-1, 2)
    rows = (down * flow.shape[1] / height).astype(int)
    columns = (across * flow.shape[2] / width).astype(int)
    moves = flow[:, rows[:, None], columns].reshape(2, -1).T
    return Tracks(_places(centres, (0, 0, width, height)), *track(a, b, centres, moves))


def link(before: Tracks | None, own: Tracks, edge: np.ndarray) -> Link:
    """The link between two frames, from their tracks and those of the pair before."""
    votes = np.hypot(*own.places.T) + 1e-3  # subjects keep to the middle
    move, _, scenery = shared(own._replace(errors=_SCENERY_SLACK * own.errors), votes)
    if before is None:
        return Link(move, np.zeros(3), edge)
    change = Tracks(own.places, own.moves - before.moves, own.errors + before.errors)
    return Link(move, shared(change, votes * (_SUBJECT_VOTE + scenery))[0], edge)


def shows_edges(size: tuple[int, int], box: Box) -> bool:
    """Whether a frame of this height and width has room for a square on an edge of its picture."""
    x, y, width, height = box
    return max(x, y, size[1] - x - width, size[0] - y - height) > SIDE / 2


def edge_move(a: np.ndarray, b: np.ndarray, box: Box) -> np.ndarray:
    """The move of the perforations and the frame's edge, between `smoothed` lumas of the frame.

    `box` is the picture area, for which `shows_edges` holds. A part of the pose that they do not
    show is NaN.
    """
    x, y, width, height = box
    margins = np.hstack([a[:, :x], a[:, x + width :]])
    if not margins.size:
        margins = np.vstack([a[:y], a[y + height :]])
    blank = median(margins[::4, ::4])
    # A sharp edge that was clipped without smoothing would snap to whole pixels.
    a, b = (np.clip(luma, blank - _EDGE_CONTRAST, blank + _EDGE_CONTRAST) for luma in (a, b))
    centres = _most_detailed(a, _edge_centres(a.shape, box))
    start = np.tile(_rough_move(a, b, box), (len(centres), 1))
    tracks = Tracks(_places(centres, box), *track(smoothed(a), smoothed(b), centres, start))
    pose, errors, _ = shared(tracks, np.ones(len(centres)))
    return np.where(errors < _EDGE_ERROR, pose, np.nan)


def displacement(links: Sequence[Link], position: int) -> Displacement:
    """The weave of one frame, from the links around it, of which `position` precede it."""
    if len(links) < _FEWEST_LINKS:
        return Displacement(np.zeros(3), np.zeros(3, bool))
    # An even pan is no weave, so the sum may start from any speed.
    moves = np.cumsum([each.bend for each in links], 0)
    edges = np.array([each.edge for each in links])
    seen = np.isfinite(edges)
    on_film = (seen.mean(0) > _EDGE_SEEN) & (np.where(seen, np.abs(edges), 0).mean(0) > _EDGE_STILL)
    film = np.zeros_like(moves)
    for part in np.flatnonzero(on_film):
        # Where the edge was lost, the picture stands in, less the camera's own motion.
        lead = median((moves - edges)[seen[:, part], part])
        film[:, part] = np.where(seen[:, part], edges[:, part], moves[:, part] - lead)
    pose = _jitter(moves - film, position, _CAMERA)
    if on_film.any():
        # A slight tremble against the edges was printed in, or is their error. More is a hand.
        tremble = on_film * trends.roughness((moves - film).cumsum(0))
        pose = _jitter(film, position, _FILM) + pose / (1 + (tremble / _TREMBLE) ** 4)
    return Displacement(pose, on_film)


def _jitter(moves: np.ndarray, position: int, guesses: tuple[trends.Guess, ...]) -> np.ndarray:
    """The unsteady part of one frame's pose, from the (N, 3) moves between the frames around it."""
    jumps = _jumps(moves)
    places = np.vstack([np.zeros(3), moves - jumps]).cumsum(0)[:, None]
    weave = trends.jitter(places, position, guesses, taper=(PAST, AHEAD))[0]
    # A jump is undone at once. If the film stays there, the picture follows too slowly to be seen.
    links = np.arange(len(moves))
    age = np.clip((position - links - 1) / _GLIDE, 0, 1)
    undone = (links < position) * (1 - age)
    undone = np.where(links < _SPLICE_FRAMES, -1.0 * (links >= position), undone)
    return np.asarray(weave + undone @ jumps)


def _jumps(moves: np.ndarray) -> np.ndarray:
    """The excess of each move that is far larger than those around it, and 0 for the others.

    Each is judged by a fixed few, so that the verdict holds while the window slides past it.
    """
    mirrored = np.vstack([moves[2:0:-1], moves, moves[-2:-4:-1]])
    excess = moves - np.sort([mirrored[lag : lag + len(moves)] for lag in range(5)], 0)[2]
    sizes, jumps = np.abs(excess), np.zeros_like(excess)
    usual = np.sort(sizes, 0)[len(sizes) // 2]
    for index, part in np.argwhere(sizes > np.maximum(_LEAST_JUMP, _JUMP * usual / 2)):
        around = np.sort(sizes[max(0, index - _JUMP_REACH) : index + _JUMP_REACH + 1, part])
        if sizes[index, part] > _JUMP * around[int(0.8 * (len(around) - 1))]:
            jumps[index, part] = excess[index, part]
    return jumps


def _places(centres: np.ndarray, box: Box) -> np.ndarray:
    corner, size = np.array(box[:2]), np.array(box[2:])
    return (centres - corner - (size - 1) / 2) / (np.hypot(*size) / 2)


def _edge_centres(shape: tuple[int, ...], box: Box) -> np.ndarray:
    """(N, 2) places along the picture's edges that are in the frame, and in the margins beside."""
    x, y, width, height = box
    along = (np.arange(_EDGE_SQUARES) + 0.5) / _EDGE_SQUARES
    spacing = max(20, height // (2 * _EDGE_SQUARES))
    columns = [*range(x, 0, -spacing), *range(x + width, shape[1], spacing)]
    rows = [row for row in (y, y + height) if 0 < row < shape[0]]
    return np.array(
        [(column, row) for column in columns for row in range(spacing // 2, shape[0], spacing)]
        + [(x + share * width, row) for row in rows for share in along]
    )


def _most_detailed(luma: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The places with most detail across, and those with most down. A margin is mostly blank."""
    coarse = np.pad(luma[::4, ::4], 3, "edge")
    columns, rows = (centres // 4 + 3).astype(int).T
    chosen = np.zeros(len(centres), bool)
    for across in (0, 1):
        detail = cv2.blur(np.abs(cv2.Sobel(coarse, -1, across, 1 - across)), (5, 5))[rows, columns]
        chosen[np.argsort(-detail, kind="stable")[:_EDGE_KEPT]] = True
    return centres[chosen]


def _rough_move(a: np.ndarray, b: np.ndarray, box: Box) -> np.ndarray:
    """The move of what is around the picture, to about a pixel."""
    step = max(1, len(a) // 180)
    a, b = (
        cv2.resize(p, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA) for p in (a, b)
    )
    a, b = (cv2.GaussianBlur(p, (3, 3), 0) - cv2.blur(p, (7, 7)) for p in (a, b))
    reach = int(_EDGE_SEARCH * len(a)) + 1
    x, y, width, height = (side // step for side in box)
    rows, columns = a.shape
    # The frames above and below are picture too, and an edge that is the frame's own is no edge.
    left, right = x + reach * (x > 0), x + width - reach * (x + width < columns - 1)
    top, bottom = y + reach * (y > 0), y + height - reach * (y + height < rows - 1)
    for picture in (np.s_[: max(y - reach, 0)], np.s_[top:bottom], np.s_[y + height + reach :]):
        a[picture, left:right] = 0
    around = cv2.copyMakeBorder(b, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    match = cv2.matchTemplate(around, a, cv2.TM_CCORR)
    fine = cv2.resize(match, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC)
    return np.array(cv2.minMaxLoc(fine)[3]) - (len(fine) - 1) / 2
