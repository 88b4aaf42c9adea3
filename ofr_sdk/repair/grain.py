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

from ofr_sdk.analysis.flow import median, reduce
from ofr_sdk.pictures.view import View
from ofr_sdk.repair import level
from ofr_sdk.repair.pixels import GRAIN_TILE, Planes

CELL = 16
"""The side of the squares in which grain is measured, in the small luma's pixels."""
_SQUARES = 16  # whose spectra are averaged
_FLAT_SHARE = 0.25  # but no more than this share of the frame's squares
_LEVELS = 8  # bands of brightness, each with a strength of its own
_OUTLIER = 2.0  # a square with this many times the grain of its band holds something else
_FINE_PICTURE = 1.4  # and so does one with this many times the usual at full size
_FLAT = 0.25  # picture with less than this share of the grain's energy counts as none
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
    picture, given, marks = (
        plane[: rows * CELL : 2, : columns * CELL : 2].copy()
        for plane in (cleaned[0], levelled[0], marked)
    )
    sound = marks.reshape(rows, CELL // 2, -1).max(1).view(np.uint64) == 0  # 8 marks to a word
    if not sound.any():
        return None
    brightness, square, strength = (
        reduce(plane, CELL // 2)
        for plane in (picture, picture * picture, cv2.absdiff(given, picture))
    )
    strength += _SILENT
    detail = np.maximum((square - brightness**2) / strength**2, _FLAT)

    levels, strengths = _by_level(brightness[sound], strength[sound], detail[sound])
    ratio = strength / np.interp(brightness, levels, strengths).astype(np.float32)
    # Shuffled, so that squares which are equally flat are taken from all over the frame.
    usable = np.random.default_rng(0).permutation(np.flatnonzero(sound & (ratio < _OUTLIER)))
    count = min(_SQUARES, max(1, int(_FLAT_SHARE * sound.size)))
    chosen = usable[np.argsort(detail.take(usable), kind="stable")[:count]]
    corners = np.stack(np.divmod(chosen, columns), 1) * CELL
    sources = read(corners * view.scale, CELL * view.scale)[: len(cleaned)]
    smooth = [
        _squares(n, (small[n], levelled[n], cleaned[n]), corners, source.shape[1:])
        for n, source in enumerate(sources)
    ]
    # A square may hold picture that is too fine for the small copy to show.
    finest = (sources[0] - smooth[0]).std((1, 2)) / strength.take(chosen)
    plain = finest <= _FINE_PICTURE * median(finest)
    tiles = _tiles([s[plain] for s in sources], [s[plain] for s in smooth], _seed(small[0]))
    measured = np.sqrt(np.mean(strength.take(chosen[plain]) ** 2))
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
    votes = sound * (ratio < _OUTLIER) / (1 + detail / median(detail[sound])) ** 2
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
    side, starts = CELL // halving, (corners // halving).tolist()
    small, levelled, cleaned = (
        np.concatenate([each[y : y + side, x : x + side] for y, x in starts]) for each in planes
    )
    smooth = small + (cleaned - levelled) / np.float32(level.coding(plane)[1])
    # Each gets a rim of its own, so that they can be enlarged in one piece.
    rimmed = np.pad(smooth.reshape(-1, side, side), ((0, 0), (2, 2), (0, 0)), "edge")
    rim = 2 * size[0] // side
    large = size[1], len(starts) * (size[0] + 2 * rim)
    enlarged = cv2.resize(rimmed.reshape(-1, side), large, interpolation=cv2.INTER_CUBIC)
    return enlarged.reshape(len(starts), -1, size[1])[:, rim:-rim]


def _tiles(sources: Planes, smooth: Planes, seed: int) -> Planes:
    """Noise with the spectrum of each plane's grain, and as alike between planes as that is."""
    grains = [_tapered(source - clean) for source, clean in zip(sources, smooth, strict=True)]
    starts = np.random.default_rng(seed).integers(GRAIN_TILE, size=(len(sources), 2))
    white = [_white(n)[y : y + GRAIN_TILE, x : x + GRAIN_TILE] for n, (y, x) in enumerate(starts)]
    if len(grains) > 1 and grains[0].shape == grains[1].shape:
        white = _mixed(white, grains)
    return [
        np.asarray(
            cv2.idft(noise * _amplitudes(grain, _tapered(source)), flags=cv2.DFT_REAL_OUTPUT)
        )
        for source, grain, noise in zip(sources, grains, white, strict=True)
    ]


def _mixed(white: Planes, grains: Planes) -> Planes:
    """Three planes of noise, correlated as these are. Toned film has one grain in all three."""
    flat = np.reshape(grains, (3, -1))
    products = np.einsum("an,bn->ab", flat, flat).astype(float)
    norms = np.sqrt(products.diagonal()) + 1e-12
    shares = 0.999 * products / np.outer(norms, norms)
    np.fill_diagonal(shares, 1)
    _, (a, b, _), (c, d, e) = np.linalg.cholesky(shares).tolist()
    third = cv2.scaleAdd(white[2], e, cv2.addWeighted(white[0], c, white[1], d, 0))
    return [white[0], cv2.addWeighted(white[0], a, white[1], b, 0), third]


def _tapered(squares: np.ndarray) -> np.ndarray:
    """Squares without their means, faded out towards their edges, with their energy kept."""
    return np.asarray((squares - squares.mean((1, 2), keepdims=True)) * _window(squares.shape[1:]))


@cache
def _window(size: tuple[int, ...]) -> np.ndarray:
    window = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in size))
    return np.asarray(window / np.sqrt(np.mean(window**2)), np.float32)


def _amplitudes(grain: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The spectrum of these squares' grain, as weights for a tile's in OpenCV's packed layout."""
    rows, columns = grain.shape[1:]
    # The product with the source counts grain in full even where the network took only part.
    whole, taken = np.fft.rfft2([source, grain])
    half = (whole.conj() * taken).real.sum(0) / grain.size
    mirrored = np.roll(half[::-1], 1, 0)[:, -2:0:-1]
    power = cv2.copyMakeBorder(np.hstack([half, mirrored]), 1, 1, 1, 1, cv2.BORDER_WRAP)
    # A regular pattern, such as a codec's blocks, is a lone peak, and would come out as a mesh.
    smooth = np.sqrt(np.maximum(cv2.medianBlur(power, 3)[1:-1, 1:-1], 0) / 2) / GRAIN_TILE
    # Across, the packed layout holds two numbers for each frequency.
    spread = np.array([[columns / 2, 0, 0], [0, rows, 0]]) / GRAIN_TILE
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = GRAIN_TILE, GRAIN_TILE
    return cv2.warpAffine(smooth, spread, size, flags=flags, borderMode=cv2.BORDER_WRAP)


@cache
def _white(plane: int) -> np.ndarray:
    """White noise. Each square of it, taken as a spectrum, gives a quite different tile."""
    return np.random.default_rng(plane).standard_normal((2 * GRAIN_TILE,) * 2, np.float32)


def _seed(luma: np.ndarray) -> int:
    """A number from the frame's content, in steps that a back end's rounding seldom crosses."""
    few = luma[:: len(luma) // 8, :: luma.shape[1] // 8]
    return zlib.crc32(np.floor(few * 61.803 + 0.37).astype(np.int16).tobytes())
