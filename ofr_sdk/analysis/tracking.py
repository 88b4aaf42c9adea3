"""Following small squares of a frame into the next, and the shift and turn that most of them share.

A pose is three numbers in pixels: a shift right, a shift down, and a clockwise turn, given as the
distance by which it carries a corner of the picture.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 22
"""Of a square, in pixels."""

# (2, 1, pixels): x and y from a square's centre, with a rim of one pixel for its slopes.
_OFFSETS = np.indices((SIDE + 2,) * 2, np.float32)[::-1].reshape(2, 1, -1) - (SIDE + 1) / 2
_MEAN = np.full(SIDE**2, 1 / SIDE**2, np.float32)
_ROUNDS = 3  # at most: a square that has just stepped by less than `_SETTLED` is left
_SETTLED, _LONGEST_STEP = 0.6, 1.5  # pixels
_BEST = 0.02  # pixels; no square is trusted beyond this, so that a few sharp ones cannot rule
_WORST = 10.0  # pixels, in a direction in which a square has no detail
_FIRM = 2.0  # pixels; a square that is known this well has half a vote
_NOISE_AREA = 12  # the pixels over which smoothed grain is alike
_OUTLIER = 3.0  # standard errors, past which a square has its own motion
_TRIALS = np.random.default_rng(0).random((48, 2))  # the pairs of squares that a fit starts from


class Tracks(NamedTuple):
    """How each of N squares moved."""

    places: np.ndarray
    """(N, 2): x and y from the picture's centre, as shares of the distance to its corner."""
    moves: np.ndarray
    """(N, 2), in pixels."""
    errors: np.ndarray
    """(N, 2, 2): the covariance of each move."""


def smoothed(luma: np.ndarray) -> np.ndarray:
    """A luma as `track` takes it."""
    return cv2.GaussianBlur(luma, (5, 5), 1)


def track(
    a: np.ndarray, b: np.ndarray, centres: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Follow the squares at (N, 2) centres from rough moves. Gives their moves and covariances."""
    moves, errors = moves.astype(np.float64), np.empty((len(moves), 2, 2))
    unsettled = np.arange(len(moves))
    for _ in range(_ROUNDS):
        steps, errors[unsettled] = _steps(a, b, centres[unsettled], moves[unsettled])
        moves[unsettled] += steps.clip(-_LONGEST_STEP, _LONGEST_STEP)
        if not len(unsettled := unsettled[np.abs(steps).max(1) > _SETTLED]):
            break
    reach = (np.abs(moves) + SIDE) / 2
    errors[((centres < reach) | (centres > a.shape[::-1] - reach)).any(1)] = np.eye(2) * _WORST**2
    return moves, errors


def _steps(
    a: np.ndarray, b: np.ndarray, centres: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One round of Lucas-Kanade: what to add to each move, and the covariance of the sum."""
    # The frames meet halfway, so that interpolation softens both alike.
    first, second = _squares(a, centres - moves / 2), _squares(b, centres + moves / 2)
    spreads = [np.sqrt(np.vecdot(s[:, 0], s[:, 0])) / SIDE + 1e-5 for s in (first, second)]
    second *= np.clip(spreads[0] / spreads[1], 0.7, 1.4)[:, None, None]  # flicker
    error = first[:, 0] - second[:, 0]
    usual = (np.abs(error) @ _MEAN)[:, None] + 1e-4
    weight = 1 / (1 + (error / (4 * usual)) ** 2) ** 2  # dirt has no vote
    # Slopes of two frames are multiplied, in which grain cancels and detail does not.
    slopes, later = first[:, 1:], second[:, 1:]
    detail = np.vecdot((slopes * weight[:, None])[:, :, None], later[:, None]).astype(np.float64)
    strengths, axes = np.linalg.eigh((detail + detail.mT) / 2)
    noise = _NOISE_AREA * (1.25 * usual) ** 2
    strengths = np.maximum(strengths - noise, 0) + noise / _WORST**2
    pull = np.vecdot(slopes + later, (weight * error)[:, None]) / 2
    steps = np.vecdot((axes / (strengths + 2 * noise)[:, None]) @ axes.mT, pull[:, None])
    return steps, (axes * (noise / strengths + _BEST**2)[:, None]) @ axes.mT


def shared(tracks: Tracks, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pose that the squares share, its standard errors, and each square's agreement (0 to 1).

    Poses through pairs of squares are tried. The one whose support is spread most widely wins,
    since scenery reaches across the frame even where a subject has more of the detail.
    """
    x, y = tracks.places.T
    basis = np.zeros((len(x), 2, 3))
    basis[:, 0, 0] = basis[:, 1, 1] = 1
    basis[:, 0, 2], basis[:, 1, 2] = -y, x
    precision = np.linalg.inv(tracks.errors)
    weighted = basis.mT @ precision
    normals, pulls = (weighted @ basis).reshape(-1, 9), np.vecdot(weighted, tracks.moves[:, None])
    sizes = np.vecdot(np.vecdot(precision, tracks.moves[:, None]), tracks.moves)
    prior = np.eye(3) / _WORST**2

    def agreement(poses: np.ndarray) -> np.ndarray:
        products = (poses[:, :, None] * poses[:, None]).reshape(-1, 9)
        misfit = products @ normals.T - 2 * poses @ pulls.T + sizes
        return 1 / (1 + misfit / _OUTLIER**2) ** 2

    # A square with no detail agrees with anything, and is of no use as a start.
    firmness = precision[:, 0, 0] + precision[:, 1, 1]
    useful = votes * firmness / (firmness + 1 / _FIRM**2)
    pairs = np.searchsorted(useful.cumsum(), _TRIALS * useful.sum())
    paired = normals[pairs].sum(1).reshape(-1, 3, 3) + prior
    starts = np.linalg.solve(paired, pulls[pairs].sum(1)[..., None])[..., 0]
    support = agreement(starts) * useful
    middles = support @ tracks.places
    breadth = support @ (x**2 + y**2) - (middles**2).sum(1) / (support.sum(1) + 1e-9)
    pose = starts[breadth.argmax()]
    for _ in range(4):
        agreed = agreement(pose[None])[0]
        weights = votes * agreed
        covariance = cv2.invert((weights @ normals).reshape(3, 3) + prior)[1]
        pose = covariance @ (weights @ pulls)
    return pose, np.sqrt(covariance.diagonal()), agreed


def _squares(luma: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The squares as (N, 3, pixels): levels, slopes right and slopes down, less their means."""
    x, y = centres.T.astype(np.float32, order="C")[..., None] + _OFFSETS
    rows = cv2.remap(luma, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    cut = np.asarray(rows, np.float32).reshape(-1, SIDE + 2, SIDE + 2)
    squares = np.empty((len(cut), 3, SIDE, SIDE), np.float32)
    squares[:, 0] = cut[:, 1:-1, 1:-1]
    cut *= 0.5
    np.subtract(cut[:, 1:-1, 2:], cut[:, 1:-1, :-2], out=squares[:, 1])
    np.subtract(cut[:, 2:, 1:-1], cut[:, :-2, 1:-1], out=squares[:, 2])
    flat = squares.reshape(len(cut), 3, -1)
    flat -= (flat @ _MEAN)[..., None]
    return flat
