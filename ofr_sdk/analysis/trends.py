"""Telling a measurement's smooth course through a shot from its frame-to-frame jitter.

A track is (frames, ...) values of something measured along the shot. It is taken for the sum of
two Gaussian processes, jitter and a smooth trend. How smooth is not known, so several guesses are
weighed by how well each explains the track.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

_FREE = 1e4  # the variance of a track's mean or slope, where that may be anything
_BATCH = 64  # frames; tracks of up to a multiple of this share one factorisation
_HESITANCY = 0.4  # scales the evidence, so that one guess gives way to another over several frames


class Guess(NamedTuple):
    """One guess at how a track behaves."""

    memory: float
    """The correlation of one frame's jitter with the next frame's."""
    variance: float
    """The trend's variance, as a multiple of the jitter's."""
    frames: float
    """The time over which the trend changes."""
    log_prior: float
    smooth: bool = False
    """Whether the trend is a camera's path: any steady slope, and no sudden change of slope."""


def jitter(
    track: np.ndarray,
    position: int,
    guesses: tuple[Guess, ...],
    taper: tuple[int, int] | None = None,
) -> np.ndarray:
    """The expected jitter at one frame of a (frames, kin, terms) track, as (kin, terms).

    Each term is judged by itself. Its kin, such as the three dyes, are taken to be equally smooth.
    With `taper`, the trend does not twitch as frames enter and leave a sliding window: they count
    for less up to so many before and after, and the guesses change slowly.
    """
    count, shape = len(track), track.shape[1:]
    columns = (track - track.mean(0)).reshape(count, -1)
    noise, whitening, log_priors = _processes(count, guesses)
    whitened = whitening @ columns
    misfit = (whitened * whitened).sum(1).reshape(-1, *shape).sum(1) + 1e-12
    evidence = log_priors[:, None] - (count - 1) / 2 * np.log(misfit)
    belief = np.exp((evidence - evidence.max(0)) * (_HESITANCY if taper else 1))
    if taper:
        found = _tapered(count, position, guesses, taper) @ columns
    else:
        found = (whitening @ noise[:, position, :, None]).mT @ whitened
    return (belief[:, None] * found.reshape(-1, *shape)).sum(0) / belief.sum(0)


def roughness(track: np.ndarray) -> np.ndarray:
    """The standard deviation of each term's jitter, which neither a slope nor a few jumps raise."""
    bends = np.sort(np.abs(np.diff(track, 2, axis=0)), axis=0)
    middle = (bends[len(bends) // 2] + bends[(len(bends) - 1) // 2]) / 2
    return middle / 1.65  # the median of that bend, for white noise of deviation 1


def precision(count: int, guess: Guess) -> np.ndarray:
    """The inverse covariance of a track of `count` frames, for jitter of variance 1."""
    whitening = _processes(count, (guess,))[1][0]
    return np.asarray(whitening.T @ whitening)


def _processes(count: int, guesses: tuple[Guess, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each guess: the jitter's covariance, the matrix that whitens a track, and the log prior.

    The whitening is causal, so that of a short track is a corner of a longer one's.
    """
    noise, whitening = (m[:, :count, :count] for m in _factored(count + -count % _BATCH, guesses))
    spread = np.log(whitening.diagonal(axis1=1, axis2=2)).sum(1)
    return noise, whitening, spread + [guess.log_prior for guess in guesses]


@cache
def _factored(count: int, guesses: tuple[Guess, ...]) -> tuple[np.ndarray, np.ndarray]:
    noise, trend = _stacked(count, guesses)
    return noise, np.linalg.inv(np.linalg.cholesky(noise + trend))


@cache
def _stacked(count: int, guesses: tuple[Guess, ...]) -> np.ndarray:
    return np.stack([_covariances(count, guess) for guess in guesses], 1)


@lru_cache(maxsize=1024)
def _tapered(
    count: int, position: int, guesses: tuple[Guess, ...], taper: tuple[int, int]
) -> np.ndarray:
    """For each guess, the weights that give one frame's jitter if far frames are less certain."""
    lag = np.arange(count) - position
    distance = np.minimum(np.abs(lag) / (np.where(lag < 0, *taper) + 1), 0.99)
    doubt = np.diag(4 * np.tan(np.pi / 2 * distance**2) ** 2)
    noise, trend = _stacked(count + -count % _BATCH, guesses)[..., :count, :count]
    return np.linalg.solve(noise + doubt + trend, noise[:, position, :, None])[..., 0]


def _covariances(count: int, guess: Guess) -> tuple[np.ndarray, np.ndarray]:
    """The covariances of the jitter and of the trend: a Matern process of order 3/2 or 5/2."""
    time = np.arange(count) - (count - 1) / 2
    lag = np.abs(np.subtract.outer(time, time))
    reach = (5 if guess.smooth else 3) ** 0.5 * lag / guess.frames
    shape = (1 + reach + guess.smooth * reach**2 / 3) * np.exp(-reach)
    free = _FREE * (1 + guess.smooth * np.outer(time, time))
    return guess.memory**lag, guess.variance * shape + free
