"""Flicker: the brightness of aligned frames is compared, and what is not a trend is taken out.

Each dye layer flickers by itself, so colour is measured as red, green and blue. A layer's
brightness is described by a few terms, all in levels from 0 to 1: the mean, the contrast, and a
gain that varies across the frame as a quadratic. A linear fade is then linear in every term.

`planes` are always a small float32 (C, h, w) copy of the picture: Y, or Y, Cb and Cr.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis import trends
from ofr_sdk.analysis.flow import median, warp

PAST, AHEAD = 40, 20
"""The frames on each side that a correction can use."""
GRID = (48, 32)
"""The columns and rows of cells in which brightness is compared and corrected."""

_TERMS = 7
_X, _Y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in GRID))
_SHAPES = np.reshape([_X, _Y, _X * _Y, _X * _X, _Y * _Y], (5, -1))
_TERM_SIZES = np.array([1, 1, *_SHAPES.std(1)])  # the RMS change that one unit of each makes
# BT.709. A real dye is no video primary, so the source's own matrix would be no truer.
_TO_DYES = np.array([[1, 0, 1.5748], [1, -0.18732, -0.46812], [1, 1.8556, 0]], np.float32)
_FROM_DYES = np.linalg.inv(_TO_DYES)

_PEDESTAL = 0.05  # uneven flicker shows a little even in black
_WHITE, _BLACK = 0.985, 0.004  # a cell this near either end is clipped, and cannot flicker
_FLAT = 1e-3  # chroma that varies less than this over the frame is no colour, or an even tint
_QUIET = 0.0015  # flicker below this is the picture's own; from twice this, all of it goes
_LIMIT = 5  # no correction is more than this many times the shot's usual flicker
_MOTTLE = 1.5  # the mean over the median of what old film leaves unexplained, all over the frame
_EXPLAINED = 4.5  # a term is removed in full where it flickers this many times the misfit

_GUESSES = tuple(
    trends.Guess(memory, variance, 60, log_prior)
    for memory in (0.0, 0.4, 0.7)
    for variance, log_prior in (
        (0.1, 0), (2, -2), (20, -3), (200, -4), (3e3, -5), (5e4, -6), (1e6, -7),
    )
)  # fmt: skip
"""From a steady shot, which is averaged over many frames, to a fade, which keeps its curve."""

_LIGHT_GUESS = trends.Guess(0.3, 200, 60, 0)  # the course against which a change of light shows
_LIGHT_SIGNIFICANCE = 6.5  # standard errors; flicker alone gets there in 1 shot of thousands
_LIGHT_STEP = 0.03  # the least change that counts as light
_LIGHT_EVENTS = 4  # looked for in one window
_DIP_FRAMES = 2  # a scene does not go dark for so short a time, but film does


class Change(NamedTuple):
    """How brightness differs from one frame to the next."""

    terms: np.ndarray
    """(3, 7): each term's change, in red, green and blue."""
    plain: np.ndarray
    """(3,): the change of each layer's mean, with no alignment."""
    misfit: float
    """Unexplained change that is gathered in one part of the frame, as when light plays there."""


@dataclass(frozen=True)
class Correction:
    """What takes the flicker out of a frame: each plane becomes plane * gain + offset.

    Both are float32 (C, 32, 48) maps, to be stretched bilinearly over the picture.
    """

    gain: np.ndarray
    offset: np.ndarray

    def applied(self, values: np.ndarray, plane: int = 0) -> np.ndarray:
        """One plane of the picture, at any size, without its flicker."""
        size = values.shape[1], values.shape[0]
        result = cv2.resize(self.offset[plane], size)
        cv2.accumulateProduct(cv2.resize(self.gain[plane] - 1, size), values, result)
        result += values
        return result

    def at_centre(self) -> tuple[float, float]:
        """Luma's gain and offset in the middle of the picture."""
        centre = 0, GRID[1] // 2, GRID[0] // 2
        return float(self.gain[centre]), float(self.offset[centre])


def measure(a: np.ndarray, b: np.ndarray, flow: np.ndarray) -> Change:
    """The change from planes `a` to planes `b`. The flow is from `a`, and in their pixels."""
    if _colourless(a) and _colourless(b):
        a, b = a[:1], b[:1]
    plain = _dyes(np.array([[cv2.mean(q)[0] - cv2.mean(p)[0]] for p, q in zip(a, b, strict=True)]))
    level, change, vote = _compared(a, b, flow)
    terms, misfit = _fitted(_dyes(level), _dyes(change), vote)
    return Change(np.broadcast_to(terms, (3, _TERMS)), np.broadcast_to(plain[:, 0], 3), misfit)


def correction(planes: np.ndarray, changes: Sequence[Change], position: int) -> Correction:
    """The correction of a frame, from the changes around it, of which `position` precede it."""
    shape = len(planes), GRID[1], GRID[0]
    gain, offset = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    flicker = _flicker(changes, position).astype(np.float32)
    if not flicker.any():
        return Correction(gain, offset)
    if _colourless(planes):
        planes, flicker = planes[:1], _FROM_DYES[:1] @ flicker
    level = _cells(planes)
    dyes = _dyes(level)
    gains, offsets = (np.einsum("dt,dtn->dn", flicker, maps) for maps in _terms(dyes))
    # A dye's gain also moves one plane by a little of the others. The offsets carry that part, so
    # that each plane can be corrected alone and at its own size.
    excess = gains * dyes + offsets
    if len(planes) > 1:
        excess, gains = _FROM_DYES @ excess, (_FROM_DYES * _TO_DYES.T) @ gains
    gain[: len(planes)] -= gains.reshape(-1, *shape[1:])
    offset[: len(planes)] -= (excess - gains * level).reshape(-1, *shape[1:])
    return Correction(gain, offset)


def _colourless(planes: np.ndarray) -> bool:
    """Whether the picture is grey or evenly tinted, so that only its luma may change."""
    return all(cv2.meanStdDev(plane)[1][0, 0] < _FLAT for plane in planes[1:])


def _dyes(planes: np.ndarray) -> np.ndarray:
    return _TO_DYES @ planes if len(planes) > 1 else planes


def _cells(planes: np.ndarray) -> np.ndarray:
    """The mean of each plane in each cell, as (C, cells)."""
    return np.stack([cv2.resize(p, GRID, interpolation=cv2.INTER_AREA).ravel() for p in planes])


def _compared(
    a: np.ndarray, b: np.ndarray, flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's level and its change, as (C, cells), and how far the cell is to be trusted."""
    height, width = a.shape[1:]
    # They meet halfway. Warping only one would soften it, which would pass for lost contrast.
    half = np.stack([cv2.resize(component, (width, height)) for component in flow]) / 2
    a, b = warp(a, -half, cv2.INTER_LINEAR), warp(b, half, cv2.INTER_LINEAR)
    rows, columns = (
        side / 2 - np.abs(np.arange(side, dtype=np.float32) - (side - 1) / 2)
        for side in (height, width)
    )
    seen = (np.abs(half[0]) < columns) & (np.abs(half[1]) < rows[:, None])
    difference = b - a
    # Pixels that dirt or occlusion spoils lose their vote before they are pooled with good ones.
    unusual = difference[0] - cv2.medianBlur(difference[0], 5)
    votes = seen * _trust(unusual, 4 * median(np.abs(unusual[::3, ::3])) + 1e-3) + 1e-6
    vote = _cells(votes[None])[0]
    return _cells(votes * (a + b)) / (2 * vote), _cells(votes * difference) / vote, vote


def _trust(error: np.ndarray, scale: float) -> np.ndarray:
    """A weight that is 1 for no error, and falls steeply for errors past `scale`."""
    return 1 / (1 + (error / scale) ** 2) ** 2


def _fitted(level: np.ndarray, change: np.ndarray, vote: np.ndarray) -> tuple[np.ndarray, float]:
    """The terms that best explain each dye's change, by robust least squares, and the misfit."""
    gains, offsets = _terms(level)
    basis = (gains * level[:, None] + offsets).astype(np.float64)
    vote = vote * np.where((level > _WHITE) | (np.abs(level) < _BLACK), 0.01, 1)
    residual = change - np.array([[median(dye)] for dye in change])
    for _ in range(4):
        error = np.abs(residual).mean(0)
        weighted = basis * (vote * _trust(error, 3 * median(error) + 3e-4))[:, None]
        normal = weighted @ basis.transpose(0, 2, 1)
        normal += 1e-4 * normal[:, :1, :1] * np.eye(_TERMS)
        terms = np.linalg.solve(normal, weighted @ change[..., None])
        residual = change - (terms.transpose(0, 2, 1) @ basis)[:, 0]
    broad = np.abs(cv2.medianBlur(residual.mean(0).astype(np.float32).reshape(GRID[::-1]), 5))
    return terms[..., 0], max(float(broad.mean()) - _MOTTLE * median(broad), 0)


def _terms(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each dye's terms as (dyes, terms, cells) gains and offsets. Only the first moves the mean."""
    lit = np.maximum(level, 0) + _PEDESTAL
    total = lit.sum(1)[:, None, None]
    gains = np.empty((len(level), _TERMS, level.shape[1]), np.float32)
    gains[:, 0], gains[:, 1] = 0, 1 / (level.std(1, keepdims=True) + 0.02)
    gains[:, 2:] = (_SHAPES - (lit @ _SHAPES.T)[..., None] / total) * (level.shape[1] / total)
    offsets = gains * _PEDESTAL
    offsets[:, 0], offsets[:, 1] = 1, -level.mean(1, keepdims=True) * gains[:, 1]
    return gains, offsets


def _flicker(changes: Sequence[Change], position: int) -> np.ndarray:
    """The (3, 7) flicker of one frame."""
    if len(changes) < 2:
        return np.zeros((3, _TERMS))
    track = _summed([change.terms for change in changes])
    misfit = median(np.array([change.misfit for change in changes]))
    size = trends.roughness(track)
    # Where firelight plays on a scene, the terms pick up some of it along with the flicker.
    explained = np.clip(size.mean(0) * _TERM_SIZES / (_EXPLAINED * misfit + 1e-9), 0, 1) ** 2
    explained[0] = 1  # the robust mean picks up little of it, and is most of the flicker
    presence = np.clip((size.mean(0) * explained).max() / _QUIET - 1, 0, 1)
    if not presence:
        return np.zeros((3, _TERMS))
    track[..., 0] -= _drift(track[..., 0], _summed([change.plain for change in changes]))
    flicker = trends.jitter(_without_light(track), position, _GUESSES)
    return np.clip(flicker, -_LIMIT * size, _LIMIT * size) * presence * explained


def _summed(steps: Sequence[np.ndarray]) -> np.ndarray:
    return np.cumsum([np.zeros_like(steps[0]), *steps], 0, np.float64)


def _drift(aligned: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """Half of any slope in the aligned (frames, 3) brightness that the plain mean does not share.

    Scenery dims and brightens as it crosses a lens's vignette, or as the exposure follows it, and
    that adds up along the flow. A fade shows in both measures.
    """
    time = np.arange(len(plain)) - (len(plain) - 1) / 2
    slope, shared = (time @ track / (time @ time) for track in (aligned, plain))
    kept = np.clip((slope + shared) / 2, np.minimum(slope, 0), np.maximum(slope, 0))
    return time[:, None] * (slope - kept)


def _without_light(track: np.ndarray) -> np.ndarray:
    """The track less its real changes of light, so that they are neither removed nor smeared.

    A lamp, or a burst of lightning, lifts a run of frames by far more than the shot flickers.
    The run that stands out most is taken off, and then the next.
    """
    count = len(track)
    if count < 6:
        return track
    precision, first, stop, norm = _runs(count)
    for _ in range(_LIGHT_EVENTS):
        grey = track.mean(1) * _TERM_SIZES
        if np.ptp(grey, axis=0).max() < _LIGHT_STEP:
            break
        whitened = precision @ grey
        running = np.pad(whitened.cumsum(0), ((1, 0), (0, 0)))
        height = (running.take(stop, 0) - running.take(first, 0)) / norm
        if np.abs(height).max() <= _LIGHT_STEP:
            break
        explained = height**2 * norm
        # One event would hide another from the first estimate of the flicker, but not the second.
        left = ((whitened * grey).sum(0) - explained) / (count - 3)
        variance = np.minimum(left, (1.6 * trends.roughness(grey)) ** 2) + 1e-10
        score = explained / variance
        run, term = np.unravel_index((score * (np.abs(height) > _LIGHT_STEP)).argmax(), score.shape)
        dip = term == 0 and height[run, 0] < 0 and stop[run] - first[run] <= _DIP_FRAMES
        if (
            dip
            or score[run, term] < _LIGHT_SIGNIFICANCE**2
            or abs(height[run, term]) <= _LIGHT_STEP
        ):
            break
        frames = slice(first[run], stop[run])
        heights = np.tensordot(precision[frames].sum(0), track, 1) / norm[run]
        track[frames] -= heights * (score[run] > (_LIGHT_SIGNIFICANCE / 2) ** 2)
    return track


@cache
def _runs(count: int) -> tuple[np.ndarray, ...]:
    """A track's precision, and for each run of its frames the first, the stop and the weight."""
    precision = trends.precision(count, _LIGHT_GUESS)
    # With running sums, the least-squares fit of every run of frames is a difference of two.
    sums = np.pad(precision.cumsum(0).cumsum(1), (1, 0))
    first, stop = np.triu_indices(count + 1, 1)
    first, stop = first[first > 0], stop[first > 0]
    norm = sums[first, first] + sums[stop, stop] - 2 * sums[first, stop]
    return precision, first, stop, norm[:, None]
