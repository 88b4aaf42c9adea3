"""Distances between pictures, optionally weighted pixel by pixel."""

from __future__ import annotations

from torch import Tensor

_ZETA = 1e-6


def weighted_mean(error: Tensor, weight: Tensor | None = None) -> Tensor:
    """Each sample's mean error; with ANCHOR's field M as `weight`, its equation 14."""
    if weight is None:
        return error.flatten(1).mean(1)
    weight = weight.detach().float().expand_as(error)
    return (weight * error).flatten(1).sum(1) / (weight.flatten(1).sum(1) + _ZETA)


def l1(picture: Tensor, truth: Tensor, weight: Tensor | None = None) -> Tensor:
    return weighted_mean((picture.float() - truth).abs(), weight).mean()


def rms(picture: Tensor, truth: Tensor, weight: Tensor | None = None) -> Tensor:
    """The mean of each clip's own RMS error, so that light damage counts beside heavy damage."""
    return (weighted_mean((picture.float() - truth).square(), weight) + 1e-8).sqrt().mean()
