"""Whether a device's result is the CPU's, but for rounding: overall, locally and in depth."""

from __future__ import annotations

import numpy as np

# RMS errors, as shares of the spread of the true values. The CPU computes an FP16 graph in float32,
# so "fp16" has to leave room for real half-precision arithmetic.
TOLERANCE = {"fp16": 0.015, "fp32": 0.005}
LOCAL_TOLERANCE = {"fp16": 0.15, "fp32": 0.1}
"""In the worst tile of any channel. A tie in a nearest-neighbour warp can move one whole pixel."""
TILE = 16
MIN_SPREAD = 0.1
PICTURES = ("picture", "corrected", "warped")
"""The outputs that carry the source's samples, and so must keep all of their bits."""
MIN_SHARE_OF_LEVELS = 0.5
"""Of the distinct values that the CPU's picture has, among `LEVEL_SAMPLES` of its pixels."""
LEVEL_SAMPLES = 2**16


def overall_error(found: np.ndarray, truth: np.ndarray) -> float:
    """The RMS error as a share of the truth's spread."""
    return float(np.sqrt(_squared_error(found, truth).mean()) / _spread(truth))


def local_error(found: np.ndarray, truth: np.ndarray) -> float:
    """The same in the worst tile, or as a share of that tile's own spread if that is larger."""
    found, truth = np.atleast_2d(found, truth.astype(np.float32, copy=False))
    own_variance = _tile_means(truth * truth) - _tile_means(truth) ** 2
    variance = np.maximum(own_variance, _spread(truth) ** 2)
    return float(np.sqrt(np.max(_tile_means(_squared_error(found, truth)) / variance)))


def disagreement(name: str, found: np.ndarray, truth: np.ndarray, precision: str) -> str | None:
    """What is wrong with a stage's output, to follow its name in a sentence; None if nothing is."""
    if not np.isfinite(found).all():
        return "is not finite"
    for measure, allowed, where in (
        (overall_error, TOLERANCE[precision], ""),
        (local_error, LOCAL_TOLERANCE[precision], " in one place"),
    ):
        if not (error := measure(found, truth)) <= allowed:
            return f"is {error:.1%} off the CPU's result{where}, where {allowed:.1%} is allowed"
    if name in PICTURES and _levels(found) < MIN_SHARE_OF_LEVELS * _levels(truth):
        return f"has lost bits: it has {_levels(found)} levels where the CPU's has {_levels(truth)}"
    return None


def _squared_error(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.square(np.subtract(found, truth, dtype=np.float32))


def _spread(truth: np.ndarray) -> float:
    return max(float(truth.std(dtype=np.float32)), MIN_SPREAD)


def _tile_means(values: np.ndarray) -> np.ndarray:
    """Over the last two axes. The last tile in each direction also takes what is left over."""
    for axis in (-1, -2):
        length = values.shape[axis]
        starts = np.arange(max(length // TILE, 1)) * TILE
        counts = np.diff(starts, append=length).astype(np.float32)
        values = np.add.reduceat(values, starts, axis) / (counts if axis == -1 else counts[:, None])
    return values


def _levels(values: np.ndarray) -> int:
    return len(np.unique(values.ravel()[:: values.size // LEVEL_SAMPLES + 1]))
