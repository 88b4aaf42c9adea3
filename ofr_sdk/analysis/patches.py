"""The evidence on which ANCHOR judges each repair: two patches from five frames, and some facts.

The near patch is fitted to the repair and turned to its axis. It shows its shape, and what the
other frames have in its place. The far patch shows its surroundings. There, each other frame is
sampled at `centre + lag * step`, so a thing that moves evenly falls on one sample in all four.
Differences of luma are divided by the repair's own contrast, sign included.
"""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np

from ofr_sdk.analysis.candidates import Candidates
from ofr_sdk.analysis.flow import CELL

REACH = 2
"""How many distinct frames on each side are looked at."""
SIDE = 16
NEAR, FAR, FACTS = 16, 12, 24
"""The channels of the two patches, and the number of facts."""
_LAGS = (-2, -1, 1, 2)
_NEAR_SPAN = 2.2  # the near patch's side, as a multiple of the repair's
_FAR_PITCH = 4.0, 16.0  # the least and the most pixels between the far patch's samples
_COLUMN = 7  # samples across, within which a scratch is looked for in other rows and frames
_GRID = np.mgrid[:SIDE, :SIDE].reshape(2, -1)[::-1].astype(np.float32) - (SIDE - 1) / 2

Points = np.ndarray
"""float32 (2, repairs, samples): x and y in luma's pixels."""


def describe(near: Mapping[int, Candidates], chosen: slice) -> dict[str, np.ndarray]:
    """The judge's inputs for some of frame 0's repairs. `near` holds the frames by lag."""
    own = near[0]
    centre = own.centre[chosen].T[..., None].astype(np.float32)
    sides, angle = own.sides[chosen], own.angle[chosen]
    # A long, thin repair is seen whole along its axis, and closely across it.
    pitch = np.maximum(1, sides * _NEAR_SPAN / SIDE)
    pitch[:, 0] = np.where(own.scratch[chosen], np.maximum(1, sides[:, 0] / SIDE), pitch[:, 0])
    close = centre + _turned(pitch, angle)
    far_pitch = np.clip(np.sqrt(sides[:, :1] * sides[:, 1:]) / 1.5, *_FAR_PITCH)
    steps = _turned(far_pitch.repeat(2, 1), angle)
    others = _others(near, centre + steps)

    numbers = np.arange(1, len(own) + 1)[chosen, None]
    inside = _at(own.labels.view(np.float32), close, 2, cv2.INTER_NEAREST).view(np.int32) == numbers
    given, picture = _at(own.proposal.given[0], close), _at(own.proposal.picture[0], close)
    removed = given - picture
    weights = removed * removed * (inside + np.float32(0.01)) + np.float32(1e-9)
    weights /= weights.sum(1, keepdims=True)
    contrast, level = ((weights * values).sum(1, keepdims=True) for values in (removed, given))
    unit = np.copysign(1 / (own.peak[chosen, None] + np.float32(0.04)), contrast)
    ground = picture.mean(1, keepdims=True)

    luma = own.proposal.given[0]
    slope = sum(np.abs(_at(luma, close + step) - given) for step in _ONE_PIXEL)
    followed = [
        _at(near[lag].proposal.given[0], _followed(own, lag, close)) for lag, _ in others[1:3]
    ]
    differences = [
        picture - ground,
        removed,
        *(_at(near[lag].proposal.given[0], close + shift) - picture for lag, shift in others),
        *(values - picture for values in followed),
        *(_at(near[lag].change, close + shift, 2) for lag, shift in others[1:3]),
    ]
    planes = [values * unit for values in differences] + [slope * np.abs(unit), inside]
    planes += _colour(own, close, np.abs(unit))

    around = centre + steps
    change = _at(own.change, around, 2)
    wide = [_at(own.halved, around, 2) + change - ground, change]
    for wanted, (lag, shift) in zip(_LAGS, others, strict=True):
        place = centre + (lag if lag else wanted) * steps
        background = _at(own.halved, place, 2) + _at(own.change, place, 2)
        seen = _at(near[lag].halved, place + shift, 2)
        wide += [seen - background, _at(near[lag].change, place + shift, 2)]
        wide += [seen - level] if abs(wanted) == 1 else []
    return {
        "near": _stacked(planes),
        "far": _stacked([values * unit for values in wide]),
        "place": np.ascontiguousarray(centre[..., 0].T),
        "facts": _facts(near, chosen, others, np.hstack([contrast, level, ground])),
    }


_ONE_PIXEL = np.eye(2, dtype=np.float32)[..., None, None]


def _turned(pitch: np.ndarray, angle: np.ndarray) -> Points:
    """Each sample's step from the centre, with the patch's rows along the angle."""
    along, across = pitch.T[..., None].astype(np.float32) * _GRID[:, None]
    cos, sin = (f(angle)[:, None].astype(np.float32) for f in (np.cos, np.sin))
    return np.stack([cos * along - sin * across, sin * along + cos * across])


def _at(
    plane: np.ndarray, points: Points, scale: int = 1, kind: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """The values of a plane that is `scale` times smaller than luma."""
    x, y = points if scale == 1 else points * np.float32(1 / scale) + np.float32(0.5 / scale - 0.5)
    return cv2.remap(plane, x, y, kind, borderMode=cv2.BORDER_REPLICATE)


def _flow(frame: Candidates, lag: int, points: Points) -> Points:
    flow = frame.proposal.to_next if lag > 0 else frame.proposal.to_previous
    assert flow is not None
    return np.stack([_at(component, points, CELL) for component in flow])


def _followed(own: Candidates, lag: int, points: Points) -> Points:
    return points + _flow(own, lag, points) if lag else points


def _others(near: Mapping[int, Candidates], around: Points) -> list[tuple[int, Points]]:
    """For each of `_LAGS`, the frame that stands for it, and how far the scene has moved there.

    At a shot's edge the other side stands in. An object drags the flow along with it, so the
    motion is the median over its surroundings.
    """
    sparse = np.ascontiguousarray(around[..., ::11])
    shifts = {0: np.zeros_like(sparse[..., :1])}
    for lag in sorted(near.keys() & _LAGS, key=abs):
        nearer = lag - np.sign(lag)
        step = np.sort(_flow(near[nearer], lag, sparse + shifts[nearer]), -1)
        shifts[lag] = shifts[nearer] + step[..., step.shape[-1] // 2, None]
    chosen = (next(n for n in (lag, -lag, lag // 2, -lag // 2, 0) if n in near) for lag in _LAGS)
    return [(lag, shifts[lag]) for lag in chosen]


def _colour(own: Candidates, points: Points, unit: np.ndarray) -> list[np.ndarray]:
    """What was removed from Cb and Cr, and the colour that it had."""
    if len(own.proposal.given) == 1:
        return [np.zeros_like(points[0])] * 4
    given, picture = (
        [_at(plane, points, 2) for plane in planes[1:]]
        for planes in (own.proposal.given, own.proposal.picture)
    )
    removed = [(before - after) * unit for before, after in zip(given, picture, strict=True)]
    return removed + [3 * (values - 0.5) for values in given]


def _stacked(planes: list[np.ndarray]) -> np.ndarray:
    return np.stack(planes, 1, dtype=np.float32).reshape(-1, len(planes), SIDE, SIDE)


def _facts(
    near: Mapping[int, Candidates],
    chosen: slice,
    others: list[tuple[int, Points]],
    levels: np.ndarray,
) -> np.ndarray:
    own = near[0]
    height, width = own.proposal.given[0].shape
    left, top, across, down = own.boxes[chosen].T
    to_edge = np.minimum([left, top], [width - left - across, height - top - down]).min(0)
    motion = np.abs(others[1][1] if others[1][0] else others[2][1])[..., 0]
    columns = (own.centre[chosen, 0] / 2).astype(int)
    adjacent = [near[lag] for lag, _ in others[1:3]]
    light = cv2.mean(own.halved)[0] - np.mean([cv2.mean(other.halved)[0] for other in adjacent])
    facts = [
        *(levels * (3, 2, 2) - (0, 1, 1)).T,
        np.log(own.peak[chosen] * 5),
        *np.log(own.sides[chosen] / 6).T,
        np.log(own.area[chosen] / 30) / 2,
        2 * own.mass[chosen] / own.area[chosen] / own.peak[chosen] - 1,
        own.scratch[chosen],
        2 * np.minimum(own.marked[chosen], 1) - 1,
        np.cos(2 * own.angle[chosen]),
        np.minimum(4 * down / height, 3) * own.scratch[chosen],
        np.exp(-to_edge / 8),
        *np.log1p(motion),
        *(_down_the_column(frame)[columns] for frame in (own, *adjacent)),
        np.log(own.grain * 100 + 0.1),
        np.tanh(20 * light),
        len(own.proposal.given) > 1,
        *(lag not in near for lag in (-1, 1)),
        len(near) < 2 * REACH + 1,
    ]
    return np.stack(np.broadcast_arrays(*facts), 1, dtype=np.float32)


def _down_the_column(frame: Candidates) -> np.ndarray:
    """For each column, about how much of the frame's height is repaired there, from 0 to 3."""
    rows = (frame.labels[::4] > 0).view(np.uint8)
    return 3 * cv2.dilate(rows, np.ones((1, _COLUMN), np.uint8)).mean(0)
