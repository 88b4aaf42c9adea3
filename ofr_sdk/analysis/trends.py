"""Telling a measurement's smooth course through a shot from its frame-to-frame jitter.

A track is (frames, ...) values of something measured along the shot. It is taken for the sum of
two Gaussian processes, jitter and a smooth trend. How smooth is not known, so several guesses are
weighed by how well each explains the track.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

_FREE = 1e4  # the variance of a track's mean, which is anything


class Guess(NamedTuple):
    """One guess at how a track behaves."""

    memory: float
    """The correlation of one frame's jitter with the next frame's."""
    variance: float
    """The trend's variance, as a multiple of the jitter's."""
    frames: float
    """The time over which the trend changes."""
    log_prior: float


def jitter(track: np.ndarray, position: int, guesses: tuple[Guess, ...]) -> np.ndarray:
    """The expected jitter at one frame of a (frames, kin, terms) track, as (kin, terms).

    Each term is judged by itself. Its kin, such as the three dyes, are taken to be equally smooth.
    """
    count, shape = len(track), track.shape[1:]
    columns = (track - track.mean(0)).reshape(count, -1)
    filters, precisions, log_priors = _processes(count, guesses)
    misfit = ((precisions @ columns) * columns).sum(1).reshape(-1, *shape).sum(1) + 1e-12
    evidence = log_priors[:, None] - (count - 1) / 2 * np.log(misfit)
    belief = np.exp(evidence - evidence.max(0))
    estimates = (filters[:, position] @ columns).reshape(-1, *shape)
    return (belief[:, None] * estimates).sum(0) / belief.sum(0)


def roughness(track: np.ndarray) -> np.ndarray:
    """The standard deviation of each term's jitter, which neither a slope nor a few jumps raise."""
    bends = np.sort(np.abs(np.diff(track, 2, axis=0)), axis=0)
    middle = (bends[len(bends) // 2] + bends[(len(bends) - 1) // 2]) / 2
    return middle / 1.65  # the median of that bend, for white noise of deviation 1


def precision(count: int, guess: Guess) -> np.ndarray:
    """The inverse covariance of a track of `count` frames, for jitter of variance 1."""
    return _processes(count, (guess,))[1][0]


@lru_cache(maxsize=256)
def _processes(count: int, guesses: tuple[Guess, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each guess: the filter that gives the jitter, the precision, and the log prior."""
    lag = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    filters, precisions, log_priors = [], [], []
    for guess in guesses:
        noise = guess.memory**lag
        reach = 3**0.5 * lag / guess.frames
        total = noise + guess.variance * (1 + reach) * np.exp(-reach) + _FREE  # Matern 3/2
        precisions.append(np.linalg.inv(total))
        filters.append(noise @ precisions[-1])
        log_priors.append(guess.log_prior - np.linalg.slogdet(total)[1] / 2)
    return np.stack(filters), np.stack(precisions), np.array(log_priors)
