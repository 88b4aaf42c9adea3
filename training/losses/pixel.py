"""Distances between batches of clips. Each clip counts equally."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor

_ZETA = 1e-6
_RMS_FLOOR = 2e-6
"""Errors fade out of the gradient near 57 dB, where 8-bit rounding hides them anyway."""
_LOG_FLOOR = 1.5e-5
"""The same near 48 dB, or clean clips would have nearly all of the gradient."""
_GRAIN = 0.04  # growth of the error that is too slight to count as harm


def l1(error: Tensor, emphasis: Tensor | float = 1.0, trust: Tensor | None = None) -> Tensor:
    return _mean(error.abs() * emphasis, trust).mean()


def rms(error: Tensor, emphasis: Tensor | float = 1.0, trust: Tensor | None = None) -> Tensor:
    """The mean of each clip's own RMS error, so that light damage counts beside heavy damage."""
    return (_mean(error.square() * emphasis, trust) + _RMS_FLOOR).sqrt().mean()


def log(error: Tensor, emphasis: Tensor | float = 1.0, trust: Tensor | None = None) -> Tensor:
    """The mean of each clip's log error, which is what a mean PSNR rewards. 0.01 is 4.3 dB."""
    return 0.01 * (_mean(error.square() * emphasis, trust) / _LOG_FLOOR).log1p().mean()


def harm(error: Tensor, error_given: Tensor, damage: Tensor) -> Tensor:
    """How far the error grew where the film was sound: real picture that was erased.

    All three are (N, C, H, W). It is taken over squares of 2x2 pixels, so that grain counts less.
    """
    now, before = (F.avg_pool2d(e, 2).abs() for e in (error, error_given))
    sound = 1 - F.max_pool2d(F.max_pool2d(damage, 2), 3, 1, 1)
    return ((now - before - _GRAIN).relu() * sound).mean()


def left(error: Tensor, damage: Tensor) -> Tensor:
    """How much of the damage can still be seen. It is the other side of `harm`, and like it.

    A log error all but ignores a speck on fast motion, where the whole clip's error is large.
    """
    return ((F.avg_pool2d(error, 2).abs() - _GRAIN).relu() * F.max_pool2d(damage, 2)).mean()


def _mean(cost: Tensor, trust: Tensor | None) -> Tensor:
    """Of each clip; with ANCHOR's field M as `trust`, its equation 14."""
    within = tuple(range(1, cost.ndim))
    if trust is None:
        return cost.mean(within)
    trust = trust.detach().float().expand_as(cost)
    return (trust * cost).sum(within) / (trust.sum(within) + _ZETA)
