"""The layouts of convolutions and of linear layers, and the positions in a map."""

import torch
from torch import Tensor


def to_tokens(features: Tensor) -> Tensor:
    """(N, C, H, W) as (N, H, W, C)."""
    return features.permute(0, 2, 3, 1)


def to_map(tokens: Tensor) -> Tensor:
    """(N, H, W, C) as (N, C, H, W)."""
    return tokens.permute(0, 3, 1, 2)


def pixel_grid(like: Tensor) -> Tensor:
    """Each pixel's (x, y), as float32 (2, H, W)."""
    height, width = like.shape[-2:]
    rows = torch.arange(height, dtype=torch.float32, device=like.device)
    columns = torch.arange(width, dtype=torch.float32, device=like.device)
    return torch.stack([columns.expand(height, width), rows[:, None].expand(height, width)])
