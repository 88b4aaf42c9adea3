"""Deflicker: measure brightness between aligned frames, and remove what is not a smooth trend.

Brightness is described by a few terms, all in levels of luma: the mean, the contrast, and a gain
that varies across the frame as a quadratic. A linear fade is then linear in every term.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ofr_sdk.analysis.flow import median, moments, warp

TERMS = 7
_GRID = (48, 32)
_X, _Y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in _GRID))
_SHAPES = np.reshape([_X, _Y, _X * _Y, _X * _X, _Y * _Y], (5, -1))
_PEDESTAL = 0.05  # uneven flicker shows a little even in black
_QUIET = 0.0015  # flicker below this is the picture's own


@dataclass(frozen=True)
class Correction:
    """luma * gain + offset, where both are smooth maps on a coarse grid."""

    gain: np.ndarray
    offset: np.ndarray

    def applied(self, luma: np.ndarray) -> np.ndarray:
        size = luma.shape[1], luma.shape[0]
        result = cv2.resize(self.offset, size)
        cv2.accumulateProduct(cv2.resize(self.gain - 1, size), luma, result)
        result += luma
        return result

    def at_centre(self) -> tuple[float, float]:
        centre = _GRID[1] // 2, _GRID[0] // 2
        return float(self.gain[centre]), float(self.offset[centre])


def measure(a: np.ndarray, b: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The change of each term from a to b, and last that of the plain, unaligned mean.

    The frames are reduced. The flow is from a, and in their pixels.
    """
    plain = cv2.mean(b)[0] - cv2.mean(a)[0]
    # They meet halfway. Warping only one would soften it, which would pass for lost contrast.
    half = np.stack([cv2.resize(component, a.shape[::-1]) for component in flow]) / 2
    a, b = warp(a, -half, cv2.INTER_LINEAR), warp(b, half, cv2.INTER_LINEAR)
    rows, columns = (side / 2 - np.abs(np.arange(side) - (side - 1) / 2) for side in a.shape)
    seen = (np.abs(half[0]) < columns) & (np.abs(half[1]) < rows[:, None])
    difference = b - a
    # Cells that dirt or occlusion spoils lose their vote before they are pooled with good ones.
    unusual = difference - cv2.medianBlur(difference, 5)
    scale = 4 * median(np.abs(unusual[::3, ::3])) + 1e-3
    votes = seen / (1 + (unusual / scale) ** 2) ** 2 + 1e-6
    vote, level, change = (
        cv2.resize(plane, _GRID, interpolation=cv2.INTER_AREA)
        for plane in (votes, votes * (a + b) / 2, votes * difference)
    )
    level, change = level / vote, (change / vote).ravel()
    gains, offsets = _terms(level)
    basis = (gains * level.ravel() + offsets).astype(np.float64)
    # Clipped whites and blacks cannot follow the flicker.
    vote = (vote * np.where((level > 0.985) | (np.abs(level) < 0.004), 0.01, 1)).ravel()
    terms = np.zeros(TERMS)
    terms[0] = median(change)
    for _ in range(4):
        error = np.abs(change - terms @ basis)
        weighted = basis * (vote / (1 + (error / (3 * median(error) + 3e-4)) ** 2) ** 2)
        normal = weighted @ basis.T
        terms = np.linalg.solve(normal + 1e-4 * normal[0, 0] * np.eye(TERMS), weighted @ change)
    return np.append(terms, plain)


def correction(cells: np.ndarray, track: np.ndarray, position: int) -> Correction:
    """What takes the flicker out of one frame, given the running sums of `measure` around it."""
    gains, offsets = _terms(cv2.resize(cells, _GRID, interpolation=cv2.INTER_AREA))
    flicker = _flicker(track, position).astype(np.float32)
    gain, offset = ((flicker @ maps).reshape(_GRID[::-1]) for maps in (gains, offsets))
    return Correction(1 - gain, -offset)


def _terms(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term as flattened gain and offset maps. Only the first moves this picture's mean."""
    mean, spread = moments(level)
    lit = np.maximum(level, 0).ravel() + _PEDESTAL
    total = lit.sum()
    gains = np.empty((TERMS, lit.size), np.float32)
    gains[0], gains[1] = 0, 1 / (spread + 0.02)
    gains[2:] = (_SHAPES - (_SHAPES @ lit)[:, None] / total) * (lit.size / total)
    offsets = gains * _PEDESTAL
    offsets[0], offsets[1] = 1, -mean * gains[1]
    return gains, offsets


def _flicker(track: np.ndarray, position: int) -> np.ndarray:
    """Each term's expected flicker at one frame, over several guesses at how smooth the trend is.

    A steady shot is then averaged over many frames, and a fade keeps its curve.
    """
    count = len(track)
    if count < 3:
        return np.zeros(TERMS)
    track = _without_drift(track - track.mean(0))
    filters, precisions, log_priors = _hypotheses(count)
    misfit = ((precisions @ track) * track).sum(1) + 1e-12
    evidence = log_priors[:, None] - (count - 1) / 2 * np.log(misfit)
    belief = np.exp(evidence - evidence.max(0))
    flicker = (belief * (filters[:, position] @ track)).sum(0) / belief.sum(0)
    # A lamp switched on in a steady shot fits no trend either, but the frames around it are calm.
    size = np.median(np.abs(np.diff(track, 2, axis=0)), axis=0) / 1.65
    presence = np.clip(size.max() / _QUIET - 1, 0, 1)
    return np.clip(flicker, -5 * size, 5 * size) * presence


def _without_drift(track: np.ndarray) -> np.ndarray:
    """The terms, less half of any slope in brightness that the plain mean does not share.

    Scenery dims and brightens as it crosses a lens's vignette, or as the exposure follows it, and
    that adds up along the flow. A fade shows in both measures.
    """
    time = np.arange(len(track)) - (len(track) - 1) / 2
    aligned, plain = time @ track[:, [0, -1]] / (time @ time)
    terms = track[:, :TERMS]
    terms[:, 0] += (sorted([0, aligned, (aligned + plain) / 2])[1] - aligned) * time
    return terms


@lru_cache(maxsize=128)
def _hypotheses(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gaussian processes of flicker plus trend: their filters, precisions and log priors."""
    lag = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    filters, precisions, log_priors = [], [], []
    for memory in (0.0, 0.4, 0.7):
        flicker = memory**lag
        for variance, frames, log_prior in _TRENDS:
            reach = 3**0.5 * lag / frames
            total = flicker + variance * (1 + reach) * np.exp(-reach) + 1e4
            precisions.append(np.linalg.inv(total))
            filters.append(flicker @ precisions[-1])
            log_priors.append(log_prior - np.linalg.slogdet(total)[1] / 2)
    return np.stack(filters), np.stack(precisions), np.array(log_priors)


_TRENDS = (
    (0.1, 60, 0),
    (2, 60, -2),
    (20, 60, -3),
    (200, 60, -4),
    (3e3, 60, -5),
    (5e4, 60, -6),
    (1e6, 60, -7),
)
"""Variance relative to the flicker's, length in frames, and log prior."""
