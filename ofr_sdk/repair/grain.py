"""New grain for repairs, like the grain around them.

The grain is what the network takes from sound film. Its spectrum is measured at full size, in the
frame's flattest squares, and shapes a tile of noise, so no picture detail is ever copied. Its
strength follows the brightness of each repair, and the grain nearby.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis.flow import median, reduce
from ofr_sdk.pictures.view import View
from ofr_sdk.repair import grain_tiles, level
from ofr_sdk.repair.pixels import Planes

CELL = 16
"""The side of the squares in which grain is measured, in the small luma's pixels."""
_SPACING = 4  # of the rows that are read in each
_SQUARES = 16  # whose spectra are averaged
_FLAT_SHARE = 0.25  # but no more than this share of the frame's squares
_LEVELS = 8  # bands of brightness, each with a strength of its own
_OUTLIER = 2.0  # a square with this many times the grain of its band holds something else
_FINE_PICTURE = 1.4  # and so does one with this many times the usual at full size
_FLAT = 0.25  # picture with less than this share of the grain's energy counts as none
_NEARBY = 1.5  # squares, over which the grain around a repair is averaged
_RANGE = 0.0, 3.0  # of a repair's strength, relative to that of the measured squares
_GOLDEN = 0.6180339887  # the fractions of its multiples are evenly spread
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
    marks = marked[: rows * CELL, : columns * CELL].reshape(rows, CELL, -1).max(1).view(np.uint64)
    sound = (marks[:, ::2] | marks[:, 1::2]) == 0  # 8 marks to a word
    if not sound.any():
        return None
    lines = np.s_[_SPACING // 2 : rows * CELL : _SPACING, : columns * CELL]
    picture, given = cleaned[0][lines], levelled[0][lines]
    brightness, square, strength = (
        cv2.resize(reduce(plane, CELL // _SPACING), (columns, rows), interpolation=cv2.INTER_AREA)
        for plane in (picture, picture * picture, cv2.absdiff(given, picture))
    )
    strength += _SILENT
    detail = np.maximum((square - brightness**2) / strength**2, _FLAT)

    levels, strengths = _by_level(brightness[sound], strength[sound], detail[sound])
    ratio = strength / np.interp(brightness, levels, strengths).astype(np.float32)
    usable = np.flatnonzero(sound & (ratio < _OUTLIER))
    chosen = _flattest(usable, detail, min(_SQUARES, max(1, int(_FLAT_SHARE * sound.size))))
    corners = np.stack(np.divmod(chosen, columns), 1) * CELL
    sources = read(corners * view.scale, CELL * view.scale)[: len(cleaned)]
    smooth = [
        _squares(n, (small[n], levelled[n], cleaned[n]), corners, source.shape[1:])
        for n, source in enumerate(sources)
    ]
    # A square may hold picture that is too fine for the small copy to show.
    finest = (sources[0] - smooth[0]).std((1, 2)) / strength.take(chosen)
    plain = finest <= _FINE_PICTURE * median(finest)
    squares = [s[plain] for s in sources], [s[plain] for s in smooth]
    tiles = grain_tiles.tiles(*squares, _seed(small[0]))
    measured = np.sqrt(np.mean(strength.take(chosen[plain]) ** 2))
    return Grain(tiles, levels, strengths / measured, _nearby(ratio, sound, detail))


def _flattest(among: np.ndarray, detail: np.ndarray, count: int) -> np.ndarray:
    """So many of these squares, if there are. Those equally flat are taken from all over."""
    scores = detail.take(among) + among * _GOLDEN % 1 * 1e-6
    return among[np.argpartition(scores, min(count, len(among)) - 1)[:count]]


def _by_level(
    brightness: np.ndarray, strength: np.ndarray, detail: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Levels of luma, and the usual grain at each, from the flatter half of its squares."""
    bands = (np.clip(brightness, 0, 0.999) * _LEVELS).astype(int)
    points = []
    for band in np.flatnonzero(np.bincount(bands)):
        members = np.flatnonzero(bands == band)
        flat = _flattest(members, detail, len(members) // 2 + 1)
        points.append((brightness[flat].mean(), median(strength[flat])))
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
    rimmed = smooth.reshape(-1, side, side).take(np.arange(-2, side + 2), 1, mode="clip")
    rim = 2 * size[0] // side
    large = size[1], len(starts) * (size[0] + 2 * rim)
    enlarged = cv2.resize(rimmed.reshape(-1, side), large, interpolation=cv2.INTER_CUBIC)
    return enlarged.reshape(len(starts), -1, size[1])[:, rim:-rim]


def _seed(luma: np.ndarray) -> int:
    """A number from the frame's content, in steps that a back end's rounding seldom crosses."""
    few = luma[:: len(luma) // 8, :: luma.shape[1] // 8]
    return zlib.crc32(np.floor(few * 61.803 + 0.37).astype(np.int16).tobytes())
