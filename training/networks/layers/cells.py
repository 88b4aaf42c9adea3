"""Layers for pictures held as cells: 4x4 pixels side by side in 16 channels."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL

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


def resized(x: Tensor, factor: float, across: float | None = None) -> Tensor:
    """Each place repeated `factor` times a side, or that down and `across` across.

    A factor below 1 gives the means of squares.
    """
    if factor == 1:
        return x
    if factor < 1:
        return F.avg_pool2d(x, round(1 / factor))
    with torch.autocast(x.device.type, enabled=False):  # which would widen the copies to float32
        return F.interpolate(x, scale_factor=(float(factor), float(across or factor)))


def mixed(layer: nn.Conv2d, *parts: Tensor, gain: float = 1) -> Tensor:
    """An unpadded convolution of the parts, side by side, times `gain`."""
    weight, bias = (p if gain == 1 else gain * p for p in layer.parameters())
    if not torch.compiler.is_exporting():
        joined = torch.cat([part.to(parts[0].dtype) for part in parts], 1)
        if torch.is_grad_enabled():
            joined = joined.contiguous(memory_format=torch.channels_last)
        return F.conv2d(joined, weight, bias, layer.stride)
    # In a graph they are summed one by one: joined, they would overflow a CPU's cache.
    first, *others = weight.split([part.shape[1] for part in parts], 1)
    total = F.conv2d(parts[0], first, bias, layer.stride)
    for part, kernel in zip(parts[1:], others, strict=True):
        total = total + F.conv2d(part, kernel, None, layer.stride)
    return total


def convolved_exactly(
    picture: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1
) -> Tensor:
    """In float32 under autocast too, since bfloat16 would round the grain away."""
    device = picture.device.type
    if not torch.is_autocast_enabled(device):
        return F.conv2d(picture, weight, bias, stride)
    with torch.autocast(device, enabled=False):
        return F.conv2d(picture, weight, bias, stride).to(torch.get_autocast_dtype(device))


def conv(inputs: int, outputs: int, kernel: int, zero: bool = False) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    if zero:
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)
    return layer


class Layers:
    """The activation and the spatial filter that a network's blocks are built from."""

    def act(self, x: Tensor) -> Tensor:
        # Light layers are bound by memory, and a CPU applies a plain ReLU without another pass.
        return x.relu()

    def spatial(self, inputs: int, outputs: int) -> nn.Module:
        """One 5x5 filter for each channel, and then a 1x1."""
        filters = nn.Conv2d(inputs, inputs, 5, padding=2, groups=inputs, bias=False)
        with torch.no_grad():
            filters.weight[..., 2, 2] += 1
        return nn.Sequential(filters, conv(inputs, outputs, 1))


LIGHT = Layers()


class Residual(nn.Module):
    """A spatial filter and a mix of the channels, added to what came in."""

    def __init__(self, width: int, layers: Layers) -> None:
        super().__init__()
        self.act = layers.act
        self.spatial = layers.spatial(width, width)
        self.mix = conv(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mix(self.act(self.spatial(x)))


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
        return convolved_exactly(F.pad(cells, (1, 1, 1, 1), mode="replicate"), weight)


class Marks(nn.Conv2d):
    """The dirt and scratch masks, each drawn in `side` x `side` squares to a cell."""

    def __init__(self, width: int, side: int = CELL) -> None:
        super().__init__(width, 2 * side * side, 1)
        self.side = side
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> dict[str, Tensor]:  # type: ignore[override]
        assert self.bias is not None
        # Exactly 0 up to a logit of -1.5, and 1 from -1. The sums are done on the weights, which
        # spares passes over the picture.
        weights, biases = (12 * self.weight).chunk(2), (12 * self.bias - 21).chunk(2)
        dirt, scratch = (
            F.hardsigmoid(F.conv2d(x, w, b)) for w, b in zip(weights, biases, strict=True)
        )
        masks = [F.pixel_shuffle(m, self.side) for m in (dirt, torch.minimum(scratch, 1 - dirt))]
        logits = F.pixel_shuffle(super().forward(x) - 3, self.side)
        return {
            "masks": resized(torch.cat(masks, 1), CELL // self.side),
            "mask_logits": resized(logits, CELL // self.side),
        }
