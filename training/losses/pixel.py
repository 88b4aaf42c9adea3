"""Distances between batches of clips. Each clip counts equally."""

from __future__ import annotations

from torch import Tensor

_ZETA = 1e-6
_RMS_FLOOR = 2e-6
"""Errors fade out of the gradient near 57 dB, where 8-bit rounding hides them anyway."""
_LOG_FLOOR = 1.5e-5
"""The same near 48 dB, or clean clips would have nearly all of the gradient."""


def l1(error: Tensor, emphasis: Tensor | float = 1.0, trust: Tensor | None = None) -> Tensor:
    return _mean(error.abs() * emphasis, trust).mean()


def rms(error: Tensor, emphasis: Tensor | float = 1.0, trust: Tensor | None = None) -> Tensor:
    """The mean of each clip's own RMS error, so that light damage counts beside heavy damage."""
    return (_mean(error.square() * emphasis, trust) + _RMS_FLOOR).sqrt().mean()


def log(error: Tensor, emphasis: Tensor | float = 1.0, trust: Tensor | None = None) -> Tensor:
    """The mean of each clip's log error, which is what a mean PSNR rewards. 0.01 is 4.3 dB."""
    return 0.01 * (_mean(error.square() * emphasis, trust) / _LOG_FLOOR).log1p().mean()


def _mean(cost: Tensor, trust: Tensor | None) -> Tensor:
    """Of each clip; with ANCHOR's field M as `trust`, its equation 14."""
    within = tuple(range(1, cost.ndim))
    if trust is None:
        return cost.mean(within)
    trust = trust.detach().float().expand_as(cost)
    return (trust * cost).sum(within) / (trust.sum(within) + _ZETA)
