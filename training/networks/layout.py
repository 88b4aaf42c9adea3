"""Moving between the layouts of convolutions and of linear layers."""

from torch import Tensor


def to_tokens(features: Tensor) -> Tensor:
    """(N, C, H, W) as (N, H, W, C)."""
    return features.permute(0, 2, 3, 1)


def to_map(tokens: Tensor) -> Tensor:
    """(N, H, W, C) as (N, C, H, W)."""
    return tokens.permute(0, 3, 1, 2)
