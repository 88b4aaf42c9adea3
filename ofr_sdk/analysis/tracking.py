"""Following small squares of a frame into the next, and the shift and turn that most of them share.

A pose is three numbers in pixels: a shift right, a shift down, and a clockwise turn, given as the
distance by which it carries a corner of the picture.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

_SIDE, _RIM = 28, 3  # of a square, and of the part of it that smoothing spoils
_OFFSETS = np.arange(_SIDE, dtype=np.float32) - (_SIDE - 1) / 2
_BEST = 0.03  # pixels; no square is trusted beyond this, so that a few sharp ones cannot rule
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


def track(
    a: np.ndarray, b: np.ndarray, centres: np.ndarray, moves: np.ndarray, rounds: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Lucas-Kanade: better (N, 2) moves for the squares at these centres, and their covariances."""
    for _ in range(rounds):
        # The frames meet halfway, so that interpolation softens both alike.
        first, second = _squares(a, centres - moves / 2), _squares(b, centres + moves / 2)
        spreads = [np.sqrt((s[:, 0] ** 2).mean(1)) + 1e-5 for s in (first, second)]
        second *= np.clip(spreads[0] / spreads[1], 0.7, 1.4)[:, None, None]  # flicker
        error = first[:, 0] - second[:, 0]
        usual = np.abs(error).mean(1, keepdims=True) + 1e-4
        weight = 1 / (1 + (error / (3 * usual)) ** 2) ** 2  # dirt has no vote
        slopes, later = first[:, 1:] * weight[:, None], second[:, 1:]
        # Slopes of two frames are multiplied, in which grain cancels and detail does not.
        detail = (slopes @ later.transpose(0, 2, 1)).astype(np.float64)
        strengths, axes = np.linalg.eigh((detail + detail.transpose(0, 2, 1)) / 2)
        noise = _NOISE_AREA * (1.25 * usual) ** 2
        strengths = np.maximum(strengths - noise, 0) + noise / _WORST**2
        pull = (slopes + later * weight[:, None]) @ error[..., None] / 2
        step = (axes / (strengths + 2 * noise)[:, None]) @ axes.transpose(0, 2, 1) @ pull
        moves = moves + np.clip(step[..., 0], -1.5, 1.5)
    variances = noise / strengths + _BEST**2
    reach = np.abs(moves) / 2 + _SIDE / 2 - _RIM
    variances[((centres < reach) | (centres > a.shape[::-1] - reach)).any(1)] = _WORST**2
    return moves, (axes * variances[:, None]) @ axes.transpose(0, 2, 1)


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
    weighted = basis.transpose(0, 2, 1) @ precision
    normals, pulls = weighted @ basis, (weighted @ tracks.moves[..., None])[..., 0]
    sizes = np.einsum("ni,nij,nj->n", tracks.moves, precision, tracks.moves)
    prior = np.eye(3) / _WORST**2

    def agreement(poses: np.ndarray) -> np.ndarray:
        products = (poses[:, :, None] * poses[:, None]).reshape(-1, 9)
        misfit = products @ normals.reshape(-1, 9).T - 2 * poses @ pulls.T + sizes
        return 1 / (1 + misfit / _OUTLIER**2) ** 2

    # A square with no detail agrees with anything, and is of no use as a start.
    firmness = np.trace(precision, axis1=1, axis2=2)
    useful = votes * firmness / (firmness + 1 / _FIRM**2)
    pairs = np.searchsorted(useful.cumsum(), _TRIALS * useful.sum())
    starts = np.linalg.solve(normals[pairs].sum(1) + prior, pulls[pairs].sum(1)[..., None])[..., 0]
    support = agreement(starts) * useful
    middles = support @ tracks.places
    breadth = support @ (x**2 + y**2) - (middles**2).sum(1) / (support.sum(1) + 1e-9)
    pose = starts[breadth.argmax()]
    for _ in range(4):
        agreed = agreement(pose[None])[0]
        normal = np.tensordot(votes * agreed, normals, 1) + prior
        pose = np.linalg.solve(normal, (votes * agreed) @ pulls)
    return pose, np.sqrt(np.diag(np.linalg.inv(normal))), agreed


def _squares(luma: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The smoothed squares as (N, 3, pixels): levels, slopes right and slopes down, less means."""
    count, centres = len(centres), centres.astype(np.float32)
    x, y = np.empty((2, count, _SIDE, _SIDE), np.float32)
    x[:], y[:] = centres[:, 0, None, None] + _OFFSETS, (centres[:, 1:] + _OFFSETS)[..., None]
    wide = count, _SIDE * _SIDE
    tall = cv2.remap(
        luma, x.reshape(wide), y.reshape(wide), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    ).reshape(-1, _SIDE)
    smooth = cv2.GaussianBlur(tall, (5, 5), 1)
    slopes = (cv2.Sobel(smooth, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    inner = np.s_[:, _RIM:-_RIM, _RIM:-_RIM]
    squares = np.stack([part.reshape(x.shape)[inner] for part in (smooth, *slopes)], 1)
    squares = squares.reshape(count, 3, -1)
    squares -= squares.mean(2, keepdims=True)
    return squares
