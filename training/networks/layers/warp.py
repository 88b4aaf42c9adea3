"""Sampling a map along a flow."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from ofr_sdk.training.networks.layers import operators


def flow_warp(
    image: Tensor, flow: Tensor, mode: str = "bilinear", padding: str = "zeros"
) -> Tensor:
    """image(p + flow(p)), with the flow (N, 2, H, W) as (x, y) in the image's own pixels.

    `mode` is "bilinear", "nearest" or "bicubic", and `padding` is "zeros" or "border".
    Coordinates are float32 whatever the image is: float16 resolves half a pixel beyond 512.
    """
    flow = flow.float()
    if replacement := operators.active().warp:
        return replacement(image, flow, mode, padding)
    height, width = image.shape[-2:]
    columns = torch.arange(width, dtype=torch.float32, device=image.device)
    rows = torch.arange(height, dtype=torch.float32, device=image.device)[:, None]
    x = (columns + flow[:, 0]) * (2 / (width - 1)) - 1
    y = (rows + flow[:, 1]) * (2 / (height - 1)) - 1
    sampled = F.grid_sample(image.float(), torch.stack([x, y], -1), mode, padding, True)
    return sampled.to(image.dtype)
