"""Tiles of noise that have the spectrum of some squares of real grain."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from ofr_sdk.repair.pixels import GRAIN_TILE, Planes

_MOST_REGAINED = 1.2  # a median also flattens the broad peak of coarse grain, by up to so much


def tiles(sources: Planes, smooth: Planes, seed: int) -> Planes:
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
    power = np.einsum("nyx,nyx->yx", _hartley(source), _hartley(grain)) / (2 * grain.size)
    power += power[-np.arange(rows)][:, -np.arange(columns)]
    power[0, 0] = (power[1, 0] + power[0, 1]) / 2  # it went with the squares' means
    wrapped = cv2.copyMakeBorder(power, 1, 1, 1, 1, cv2.BORDER_WRAP)
    # A regular pattern, such as a codec's blocks, is a lone peak, and would come out as a mesh.
    smooth = np.maximum(cv2.medianBlur(wrapped, 3)[1:-1, 1:-1], 0)
    regained = min(max(power.sum() / (smooth.sum() + 1e-20), 1), _MOST_REGAINED)
    smooth = np.sqrt(smooth * regained / 2) / GRAIN_TILE
    # Across, the packed layout holds two numbers for each frequency.
    spread = np.array([[columns / 2, 0, 0], [0, rows, 0]]) / GRAIN_TILE
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = GRAIN_TILE, GRAIN_TILE
    return cv2.warpAffine(smooth, spread, size, flags=flags, borderMode=cv2.BORDER_WRAP)


def _hartley(squares: np.ndarray) -> np.ndarray:
    """Each square's Hartley transform, a real form of its spectrum. So small, it beats an FFT."""
    _, rows, columns = squares.shape
    (cos_down, sin_down), (cos, sin) = _waves(rows), _waves(columns)
    return np.asarray(cos_down @ (squares @ (cos + sin)) + sin_down @ (squares @ (cos - sin)))


@cache
def _waves(count: int) -> tuple[np.ndarray, np.ndarray]:
    angles = np.outer(*[np.arange(count)] * 2) * (2 * np.pi / count)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


@cache
def _white(plane: int) -> np.ndarray:
    """White noise. Each square of it, taken as a spectrum, gives a quite different tile."""
    return np.random.default_rng(plane).standard_normal((2 * GRAIN_TILE,) * 2, np.float32)
