"""The two paper-size backbones, which turn a step's gated features into its state."""

from __future__ import annotations

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.training.networks.layers.layout import to_map, to_tokens
from ofr_sdk.training.networks.layers.mamba import MambaBlock
from ofr_sdk.training.networks.paper.swin import SwinBlock, seams


def conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Group(nn.Module):
    """Blocks and a convolution, around a skip."""

    def __init__(self, width: int, blocks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.conv = conv(width, width)

    def forward(self, tokens: Tensor, *context: Tensor | None) -> Tensor:
        inner = tokens
        for block in self.blocks:
            inner = block(inner, *context)
        return tokens + to_tokens(self.conv(to_map(inner)))


class Body(nn.Module):
    """Groups of `depth` blocks between two norms, around a skip. Blocks also get `context`."""

    def __init__(self, width: int, blocks: Sequence[nn.Module], depth: int) -> None:
        super().__init__()
        self.first_norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            Group(width, blocks[start : start + depth]) for start in range(0, len(blocks), depth)
        )
        self.norm = nn.LayerNorm(width)
        self.conv_after_body = conv(width, width)

    def forward(self, features: Tensor, *context: Tensor | None) -> Tensor:
        tokens = self.first_norm(to_tokens(features))
        for layer in self.layers:
            tokens = layer(tokens, *context)
        return features + self.conv_after_body(to_map(self.norm(tokens)))


class MambaBackbone(nn.Module):
    """MambaOFR's, at full resolution. Stochastic depth rises to `drop` in the last block."""

    def __init__(
        self, features: int, width: int, groups: int, depth: int, states: int, drop: float
    ) -> None:
        super().__init__()
        count = groups * depth
        rates = [drop * index / max(count - 1, 1) for index in range(count)]
        self.conv_first = conv(features, width)
        self.body = Body(width, [MambaBlock(width, states=states, drop=r) for r in rates], depth)
        self.conv_last = conv(width, features)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.conv_last(self.body(self.conv_first(features)))


class SwinBackbone(nn.Module):
    """RTN's, at half resolution; DART's when it is conditioned."""

    def __init__(
        self, features: int, width: int, groups: int, depth: int, heads: int, conditioned: bool
    ) -> None:
        super().__init__()
        shifts = [index % 2 == 1 for _ in range(groups) for index in range(depth)]
        self.conv_first = conv(features, width // 2)
        self.conv_second = nn.Conv2d(width // 2, width, 4, 2, 1)
        self.body = Body(width, [SwinBlock(width, heads, s, conditioned) for s in shifts], depth)
        self.conv_before_upsample = conv(width, width)
        self.conv_up1 = conv(width, width // 2)
        self.conv_last = conv(width // 2, features)

    def forward(self, features: Tensor, condition: Tensor | None = None) -> Tensor:
        fine = F.leaky_relu(self.conv_first(features), 0.2)
        coarse = self.conv_second(fine)
        coarse = self.body(coarse, seams(to_tokens(coarse)).to(coarse.dtype), condition)
        coarse = F.leaky_relu(self.conv_before_upsample(coarse), 0.01)
        enlarged = self.conv_up1(F.interpolate(coarse, scale_factor=2))
        return self.conv_last(F.leaky_relu(enlarged + fine, 0.2))
