"""The evidence on which ANCHOR judges each repair: two patches from five frames, and some facts.

The near patch is fitted to the repair and turned to its axis. It shows its shape, and what the
other frames have in its place. The far patch shows its surroundings. There, each other frame is
sampled at `centre + lag * step`, so a thing that moves evenly falls on one sample in all four.
Differences of luma are divided by the repair's own contrast, sign included.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from ofr_sdk.analysis.candidates import Candidates
from ofr_sdk.analysis.flow import each_within, sampled_within

REACH = 2
"""How many distinct frames on each side are looked at."""
SIDE = 16
NEAR, FAR, FACTS = 16, 12, 24
"""The channels of the two patches, and the number of facts."""
_LAGS = (-2, -1, 1, 2)
_NEAR_SPAN = 2.2  # the near patch's side, as a multiple of the repair's
_FAR_PITCH = 4.0, 16.0  # the least and the most pixels between the far patch's samples
_GRID = np.mgrid[:SIDE, :SIDE].reshape(2, -1)[::-1].astype(np.float32) - (SIDE - 1) / 2
_ONE_PIXEL = np.eye(2, dtype=np.float32)[..., None, None]

type Points = np.ndarray
"""float32 (2, repairs, samples): x and y in luma's pixels."""
Others = list[tuple[int, Points]]
"""For each of `_LAGS`, the frame that stands for it, and how far the scene has moved there."""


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

    patches = np.empty((len(angle), NEAR, SIDE * SIDE), np.float32)
    levels, unit = _near(patches, near, chosen, close, others)
    wide = _far(near, _halved(centre), steps / np.float32(2), others, levels)
    wide *= unit[:, None]
    return {
        "near": patches.reshape(-1, NEAR, SIDE, SIDE),
        "far": wide.reshape(-1, FAR, SIDE, SIDE),
        "place": np.ascontiguousarray(centre[..., 0].T),
        "facts": _facts(near, chosen, others, levels),
    }


def _near(
    patches: np.ndarray,
    near: Mapping[int, Candidates],
    chosen: slice,
    close: Points,
    others: Others,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill the near patches. Returns each repair's contrast, level and ground, and its unit."""
    own, half, cells = near[0], _halved(close), _halved(_halved(close))
    luma, numbers = own.proposal.given[0], np.arange(1, len(own) + 1)[chosen, None]
    inside = _at(own.labels.view(np.float32), half, cv2.INTER_NEAREST).view(np.int32) == numbers
    given, picture = _each_at([luma, own.proposal.picture[0]], close)
    removed = given - picture
    weights = removed * removed * (inside + np.float32(0.01)) + np.float32(1e-9)
    contrast, level = (np.vecdot(weights, values) / weights.sum(1) for values in (removed, given))
    unit = np.copysign(1 / (own.peak[chosen] + np.float32(0.04)), contrast)[:, None]
    ground = picture.mean(1)

    patches[:, 0], patches[:, 1] = picture - ground[:, None], removed
    followed = [(lag, _flow(near, lag, cells) if lag else shift) for lag, shift in others[1:3]]
    for channel, (lag, shift) in enumerate([*others, *followed], 2):
        np.subtract(_at(near[lag].proposal.given[0], close + shift), picture, patches[:, channel])
    for channel, (lag, shift) in enumerate(others[1:3], 8):
        patches[:, channel] = _at(near[lag].change, half + shift / 2)
    patches[:, :10] *= unit[:, None]
    across, down = (cv2.absdiff(_at(luma, close + step), given) for step in _ONE_PIXEL)
    patches[:, 10], patches[:, 11], patches[:, 12:] = (across + down) * np.abs(unit), inside, 0
    # What was removed from Cb and Cr, and the colour that it had.
    if len(own.proposal.given) > 1:
        chroma = _each_at([*own.proposal.given[1:], *own.proposal.picture[1:]], half)
        for plane in range(2):
            patches[:, 12 + plane] = (chroma[plane] - chroma[2 + plane]) * np.abs(unit)
            patches[:, 14 + plane] = 3 * (chroma[plane] - 0.5)
    return np.stack([contrast, level, ground], 1), unit


def _far(
    near: Mapping[int, Candidates],
    centre: Points,
    steps: Points,
    others: Others,
    levels: np.ndarray,
) -> np.ndarray:
    """The far patches, still to be scaled. `centre` and `steps` are at half size."""
    own, (_, level, ground) = near[0], levels.T[..., None]
    patches = np.empty((len(levels), FAR, SIDE * SIDE), np.float32)
    channels = iter(patches.swapaxes(0, 1))
    once, change = _each_at([own.cleaned, own.change], centre + steps)
    twice = _at(own.cleaned, centre + 2 * steps)
    # The grid is symmetrical, so a step back visits the same samples in reverse.
    cleaned = {1: once, 2: twice, -1: cv2.flip(once, 1), -2: cv2.flip(twice, 1)}
    np.subtract(once, ground, next(channels))
    next(channels)[...] = change
    for wanted, (lag, shift) in zip(_LAGS, others, strict=True):
        points = (lag or wanted) * steps
        points += centre + shift / 2
        seen, change = _each_at([near[lag].halved, near[lag].change], points)
        np.subtract(seen, cleaned[lag or wanted], next(channels))
        next(channels)[...] = change
        if abs(wanted) == 1:
            np.subtract(seen, level, next(channels))
    return patches


def _turned(pitch: np.ndarray, angle: np.ndarray) -> Points:
    """Each sample's step from the centre, with the patch's rows along the angle."""
    cos, sin = np.cos(angle), np.sin(angle)
    return (np.array([[cos, -sin], [sin, cos]]).swapaxes(1, 2) * pitch).astype(np.float32) @ _GRID


def _halved(points: Points) -> Points:
    """The same places in a plane of half the size."""
    return points * np.float32(0.5) - np.float32(0.25)


def _at(plane: np.ndarray, points: Points, kind: int = cv2.INTER_LINEAR) -> np.ndarray:
    return sampled_within(plane, points[0], points[1], kind)


def _each_at(planes: Sequence[np.ndarray], points: Points) -> list[np.ndarray]:
    return each_within(planes, points[0], points[1], cv2.INTER_LINEAR)


def _flow(near: Mapping[int, Candidates], lag: int, cells: Points) -> Points:
    """The flow into a frame from its neighbour nearer to frame 0, at places on the flow's grid."""
    flows = near[lag if lag > 0 else lag + 1].proposal.flows
    assert flows
    return np.stack(_each_at([*flows[lag < 0]], cells))


def _others(near: Mapping[int, Candidates], around: Points) -> Others:
    """The other frames, for repairs whose surroundings are at these points.

    At a shot's edge the other side stands in. An object drags the flow along with it, so the
    motion is the median over its surroundings.
    """
    sparse = np.ascontiguousarray(around[..., ::11])
    shifts = {0: np.zeros_like(sparse[..., :1])}
    for lag in sorted(near.keys() & _LAGS, key=abs):
        nearer = lag - np.sign(lag)
        step = np.sort(_flow(near, lag, _halved(_halved(sparse + shifts[nearer]))), -1)
        shifts[lag] = shifts[nearer] + step[..., step.shape[-1] // 2, None]
    chosen = (next(n for n in (lag, -lag, lag // 2, -lag // 2, 0) if n in near) for lag in _LAGS)
    return [(lag, shifts[lag]) for lag in chosen]


def _facts(
    near: Mapping[int, Candidates],
    chosen: slice,
    others: Others,
    levels: np.ndarray,
) -> np.ndarray:
    own = near[0]
    height, width = own.proposal.given[0].shape
    left, top, across, down = own.boxes[chosen].T
    to_edge = np.minimum([left, top], [width - left - across, height - top - down]).min(0)
    motion = np.abs(others[1][1] if others[1][0] else others[2][1])[..., 0]
    columns = (own.centre[chosen, 0] / 2).astype(int)
    adjacent = [near[lag] for lag, _ in others[1:3]]
    light = own.light - np.mean([other.light for other in adjacent])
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
        *(3 * frame.columns[columns] for frame in (own, *adjacent)),
        np.log(own.grain * 100 + 0.1),
        np.tanh(20 * light),
        len(own.proposal.given) > 1,
        *(lag not in near for lag in (-1, 1)),
        len(near) < 2 * REACH + 1,
    ]
    return np.stack(np.broadcast_arrays(*facts), 1, dtype=np.float32)
