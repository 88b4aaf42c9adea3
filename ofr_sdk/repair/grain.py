"""New grain for repairs, like the grain around them.

The grain is what the network takes from sound film. Its spectrum is measured at full size, in the
frame's flattest squares, and shapes a tile of noise, so no picture detail is ever copied. Its
strength follows the brightness of each repair, and the grain nearby.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis.flow import reduce
from ofr_sdk.pictures.view import View
from ofr_sdk.repair import level
from ofr_sdk.repair.pixels import GRAIN_TILE, Planes

CELL = 16
"""The side of the squares in which grain is measured, in the small luma's pixels."""
_SQUARES = 32  # whose spectra are averaged
_FLAT_SHARE = 0.25  # but no more than this share of the frame's squares
_LEVELS = 8  # bands of brightness, each with a strength of its own
_OUTLIER = 2.0  # a square with this many times the grain of its band holds something else
_NEARBY = 1.5  # squares, over which the grain around a repair is averaged
_RANGE = 0.0, 3.0  # of a repair's strength, relative to that of the measured squares
_SILENT = 1e-5  # grain that is weaker than this is none

Patches = Callable[[np.ndarray, int], Planes]
"""`Pixels.patches` for one frame."""


class Grain(NamedTuple):
    """One frame's grain."""

    tiles: Planes
    """A tile for each plane, at the plane's stored size."""
    levels: np.ndarray
    strengths: np.ndarray
    """The tiles' weight at each of these levels of luma."""
    nearby: np.ndarray
    """For each square, a factor on that."""

    def weights(self, rows: np.ndarray, columns: np.ndarray, luma: np.ndarray) -> np.ndarray:
        """The tiles' weight at these pixels of the small luma."""
        last_row, last_column = np.subtract(self.nearby.shape, 1)
        squares = np.minimum(rows // CELL, last_row), np.minimum(columns // CELL, last_column)
        usual = np.interp(luma[rows, columns], self.levels, self.strengths)
        return np.clip(usual * self.nearby[squares], *_RANGE)


def measure(
    small: Planes, levelled: Planes, cleaned: Planes, marked: np.ndarray, view: View, read: Patches
) -> Grain | None:
    """A frame's grain, or None if it has no sound square to show any.

    The planes are the source's, and those before and after the network. `marked` is not 0 on
    luma's repairs. The same frame always gives the same grain.
    """
    rows, columns = (side // (CELL * view.scale) for side in view.size)
    if not (rows and columns):
        return None
    sparse = np.s_[: rows * CELL : 2, : columns * CELL : 2]
    picture, removed = cleaned[0][sparse].copy(), levelled[0][sparse] - cleaned[0][sparse]
    sound = reduce((marked[sparse] > 0).astype(np.float32), CELL // 2) == 0
    if not sound.any():
        return None
    brightness, strength = reduce(picture, CELL // 2), reduce(np.abs(removed), CELL // 2) + _SILENT
    detail = np.abs(reduce(picture * picture, CELL // 2) - brightness**2) / strength**2

    levels, strengths = _by_level(brightness[sound], strength[sound], detail[sound])
    ratio = strength / np.interp(brightness, levels, strengths).astype(np.float32)
    usable = np.flatnonzero(sound & (ratio < _OUTLIER))
    count = min(_SQUARES, max(1, int(_FLAT_SHARE * sound.size)))
    chosen = usable[np.argsort(detail.take(usable), kind="stable")[:count]]
    corners = np.stack(np.divmod(chosen, columns), 1) * CELL
    sources = read(corners * view.scale, CELL * view.scale)[: len(cleaned)]
    smooth = [
        _squares(n, (small[n], levelled[n], cleaned[n]), corners, source.shape[1:])
        for n, source in enumerate(sources)
    ]
    tiles = _tiles(sources, smooth, _seed(small[0]))
    measured = np.sqrt(np.mean(strength.take(chosen) ** 2))
    return Grain(tiles, levels, strengths / measured, _nearby(ratio, sound, detail))


def _by_level(
    brightness: np.ndarray, strength: np.ndarray, detail: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Levels of luma, and the usual grain at each, from the flatter half of its squares."""
    bands = (np.clip(brightness, 0, 0.999) * _LEVELS).astype(int)
    points = []
    for band in np.unique(bands):
        members = np.flatnonzero(bands == band)
        flat = members[np.argsort(detail[members], kind="stable")[: len(members) // 2 + 1]]
        points.append((brightness[flat].mean(), np.sort(strength[flat])[len(flat) // 2]))
    levels, strengths = np.transpose(points)
    return levels, strengths


def _nearby(ratio: np.ndarray, sound: np.ndarray, detail: np.ndarray) -> np.ndarray:
    """The smoothed ratio of each square's grain to that of its band. Flat squares count most."""
    votes = sound * (ratio < _OUTLIER) / (1 + detail / (np.median(detail[sound]) + 1e-6)) ** 2
    total, count = (
        cv2.GaussianBlur(plane.astype(np.float32), (0, 0), _NEARBY) + 0.01
        for plane in (votes * ratio, votes)
    )
    return np.asarray(total / count)


def _squares(
    plane: int, planes: tuple[np.ndarray, ...], corners: np.ndarray, size: tuple[int, ...]
) -> np.ndarray:
    """Squares of the source without its grain, enlarged to the stored size."""
    halving = 2 if plane else 1
    steps = np.arange(CELL // halving)
    rows, columns = (corners[:, axis, None] // halving + steps for axis in (0, 1))
    small, levelled, cleaned = (each[rows[:, :, None], columns[:, None]] for each in planes)
    smooth = small + (cleaned - levelled) / np.float32(level.coding(plane)[1])
    down, across = (_enlarging(len(steps), side) for side in size)
    return np.asarray(down @ smooth @ across.T)


@cache
def _enlarging(small: int, large: int) -> np.ndarray:
    """The matrix that enlarges a row as the blend does."""
    return cv2.resize(
        np.eye(small, dtype=np.float32), (small, large), interpolation=cv2.INTER_CUBIC
    )


def _tiles(sources: Planes, smooth: Planes, seed: int) -> Planes:
    """Noise with the spectrum of each plane's grain, and as alike between planes as that is."""
    grains = [_tapered(source - clean) for source, clean in zip(sources, smooth, strict=True)]
    shifts = np.random.default_rng(seed).integers(GRAIN_TILE, size=(len(sources), 2))
    white = np.stack([np.roll(_white(n), shift, (0, 1)) for n, shift in enumerate(shifts)])
    if len(grains) > 1 and grains[0].shape == grains[1].shape:
        flat = np.reshape(grains, (len(grains), -1)).astype(float)
        flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-12
        shares = flat @ flat.T * 0.999
        np.fill_diagonal(shares, 1)
        white = np.einsum("ab,byx->ayx", np.linalg.cholesky(shares).astype(np.float32), white)
    tiles = []
    for source, grain, noise in zip(sources, grains, white, strict=True):
        # The product with the source counts grain in full even where the network took only part.
        power = (np.fft.fft2(grain) * np.fft.fft2(_tapered(source)).conj()).real
        tiles.append(
            np.fft.irfft2(noise * _amplitudes(power.mean(0) / grain[0].size), norm="ortho")
        )
    return tiles


def _tapered(squares: np.ndarray) -> np.ndarray:
    """Squares without their means, faded out towards their edges, with their energy kept."""
    window = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in squares.shape[1:]))
    window = (window / np.sqrt(np.mean(window**2))).astype(np.float32)
    return np.asarray((squares - squares.mean((1, 2), keepdims=True)) * window)


def _amplitudes(power: np.ndarray) -> np.ndarray:
    """A square's power spectrum as the amplitudes of a tile's half spectrum."""
    wrapped = np.pad(power.astype(np.float32), 1, "wrap")
    # A regular pattern, such as a codec's blocks, is a lone peak, and would come out as a mesh.
    smooth = np.sqrt(np.maximum(cv2.medianBlur(wrapped, 3)[1:-1, 1:-1], 0))
    down, across = map(_spreading, smooth.shape)
    return np.asarray(down @ smooth @ across[: GRAIN_TILE // 2 + 1].T)


@cache
def _spreading(side: int) -> np.ndarray:
    """The matrix that interpolates a square's frequencies to a tile's."""
    apart = np.abs(np.arange(GRAIN_TILE)[:, None] * side / GRAIN_TILE - np.arange(side))
    return np.maximum(1 - np.minimum(apart, side - apart), 0).astype(np.float32)


@cache
def _white(plane: int) -> np.ndarray:
    """Half of a spectrum of white noise. Each shift of it gives quite different noise."""
    parts = np.random.default_rng(plane).standard_normal((GRAIN_TILE, GRAIN_TILE + 2), np.float32)
    return (parts * np.float32(0.5**0.5)).view(np.complex64)


def _seed(luma: np.ndarray) -> int:
    """A number from the frame's content, in steps that a back end's rounding seldom crosses."""
    few = luma[:: len(luma) // 8, :: luma.shape[1] // 8]
    return zlib.crc32(np.floor(few * 61.803 + 0.37).astype(np.int16).tobytes())
