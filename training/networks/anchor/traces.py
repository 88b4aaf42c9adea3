"""The analytic operators of equation 3, already normalised to [0, 1].

Pictures are float32 (N, C, H, W) in [0, 1]. Each operator gives (N, COUNT, H/scale, W/scale):
magnitudes are taken at full size and then averaged over cells and channels, so grain still shows.
"""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

COUNT = 5
_FLOOR = 1e-3
"""Magnitudes well below this, a quarter of an 8-bit level, read as zero."""
_EXTREME = 0.1
"""The part of the range, at each end, in which film and scanners lose information."""


def median(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))


def radiometric(frame: Tensor, scale: int) -> Tensor:
    """Nearness to black, and to white; uneven illumination; fine and coarse local contrast."""
    level, fine = _cells(frame, scale), frame - _box(frame, 3)
    extremes = torch.cat([1 - level / _EXTREME, 1 - (1 - level) / _EXTREME], 1).clamp(0, 1)
    magnitudes = [
        (level - _box(level, 5)).abs(),
        _cells(fine.abs(), scale),
        _deviation(fine, level, scale),
    ]
    return torch.cat([extremes, _normalise(magnitudes)], 1)


def structural(change: Tensor, scale: int) -> Tensor:
    """Of the discrepancy: high frequencies at three scales, the Laplacian, the local variance."""
    level, fine = _cells(change, scale), change - _box(change, 3)
    rim = F.pad(change, (1, 1, 1, 1), mode="replicate")
    around = rim[..., :-2, 1:-1] + rim[..., 2:, 1:-1] + rim[..., 1:-1, :-2] + rim[..., 1:-1, 2:]
    return _normalise(
        [
            _cells(fine.abs(), scale),
            (level - _box(level, 5)).abs(),
            (level - _box(level, 9)).abs(),
            _cells((change - around / 4).abs(), scale),
            _deviation(fine, level, scale),
        ]
    )


def temporal(previous: Tensor, frame: Tensor, following: Tensor, scale: int) -> Tensor:
    """The difference each way, from the median, of second order, and the temporal variance."""
    back, ahead = previous - frame, following - frame
    variance = (back * back + ahead * ahead - back * ahead) * (2 / 9)
    return _normalise(
        [
            _cells(back.abs(), scale),
            _cells(ahead.abs(), scale),
            _cells((median(previous, frame, following) - frame).abs(), scale),
            _cells((back + ahead).abs(), scale) / 2,
            _root(_cells(variance, scale)),
        ]
    )


def _cells(picture: Tensor, scale: int) -> Tensor:
    pooled = F.avg_pool2d(picture, scale) if scale > 1 else picture
    return pooled.mean(1, keepdim=True) if picture.shape[1] > 1 else pooled


def _box(picture: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(F.pad(picture, (side // 2,) * 4, mode="replicate"), side, 1)


def _deviation(fine: Tensor, level: Tensor, scale: int) -> Tensor:
    """The spread over 3x3 cells: of pixels about their surroundings, and of cells about theirs.

    A difference of squares would be cheaper, but on flat pictures it is all rounding.
    """
    coarse = level - _box(level, 3)
    return _root(_box(_cells(fine * fine, scale) + coarse * coarse, 3))


def _root(variance: Tensor) -> Tensor:
    # The offset keeps the slope finite at 0.
    return (variance + _FLOOR**2).sqrt() - _FLOOR


def _normalise(magnitudes: list[Tensor]) -> Tensor:
    """A fixed log scale. Scaling by the frame's own range would hide whether it is clean."""
    stacked = torch.cat(magnitudes, 1).clamp(max=1)
    return torch.log(1 + stacked / _FLOOR) / math.log1p(1 / _FLOOR)
