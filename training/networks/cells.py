"""Layers for pictures held as cells: 4x4 pixels side by side in 16 channels."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.flow import CELL

PIXELS = CELL * CELL


def to_cells(picture: Tensor) -> Tensor:
    cells = F.pixel_unshuffle(picture, CELL)
    # Convolutions train fastest with channels last. A graph has no such notion.
    return cells.contiguous(memory_format=torch.channels_last) if torch.is_grad_enabled() else cells


def to_pixels(cells: Tensor) -> Tensor:
    return F.pixel_shuffle(cells, CELL)


def evidence(difference: Tensor) -> Tensor:
    """A difference of brightness, scaled so that grain shows and dirt does not swamp it."""
    return (8 * difference).tanh()


def act(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.1)


def conv(inputs: int, outputs: int, kernel: int, zero: bool = False) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    if zero:
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)
    return layer


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = conv(width, width, 3)
        self.mix = conv(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mix(act(self.spatial(x)))


class Detail(nn.Module):
    """Linear filters over 12x12 pixels that ignore brightness, and so can amplify detail."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        # They start as filters of the middle 6x6 pixels, where most of what matters is.
        kernel = F.pad(torch.randn(outputs, 1, 6, 6) / 6, (3, 3, 3, 3))
        kernel[..., 3:9, 3:9] -= kernel.sum((2, 3), keepdim=True) / 36
        self.weight = nn.Parameter(F.pixel_unshuffle(kernel, CELL))

    def forward(self, cells: Tensor) -> Tensor:
        weight = 6 * (self.weight - self.weight.mean((1, 2, 3), keepdim=True))
        padded = F.pad(cells, (1, 1, 1, 1), mode="replicate")
        device = cells.device.type
        if not torch.is_autocast_enabled(device):
            return F.conv2d(padded, weight)
        with torch.autocast(device, enabled=False):  # bfloat16 would round the grain away
            return F.conv2d(padded, weight).to(torch.get_autocast_dtype(device))
