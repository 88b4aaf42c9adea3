"""One step of the compact recurrence, in either direction."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.training.networks.layers.cells import (
    PIXELS,
    Layers,
    Residual,
    conv,
    evidence,
    mixed,
    resized,
    to_cells,
    to_pixels,
)
from ofr_sdk.training.networks.layers.pyramid import DilationPyramid
from ofr_sdk.training.networks.layers.warp import flow_warp

MEMORY = 16
"""Channels carried between frames: the features, and last of all the gate."""
SQUARE = 2 * CELL
"""The pixels a side that one place of the memory stands for."""
STATE = {"estimate": (1, 1), "memory": (MEMORY, SQUARE)}


class GatedStep(nn.Module):
    """What every form of the step has: a gate on the memory, a backbone, and a running estimate."""

    def __init__(self, width: int, fine: int, layers: Layers, backbone: nn.Module) -> None:
        super().__init__()
        self.act = layers.act
        self.pyramid = DilationPyramid(width, 16, stem=1, head=1)
        self.recall = conv(MEMORY, width, 1)
        self.context = conv(16, width, 1)
        self.backbone = backbone
        self.trust = conv(fine + PIXELS, PIXELS, 1, zero=True)
        self.paint = conv(fine, PIXELS, 1, zero=True)
        self.remember = conv(width, MEMORY - 1, 1)

    def forward(
        self,
        features: Tensor,
        cells: Tensor,
        flow: Tensor,
        keep: Tensor,
        aligned_estimate: Tensor,
        last_memory: Tensor,
    ) -> dict[str, Tensor]:
        change = (to_cells(aligned_estimate) - cells) * keep
        residual = evidence(change).to(features.dtype)
        size = residual.abs()
        x, state = self._observe(features, residual, size, last_memory, flow)
        trust = mixed(self.trust, x, size).sigmoid()
        return state | {"estimate": to_pixels(cells + trust * change + 0.1 * self.paint(x))}

    def _observe(
        self, features: Tensor, residual: Tensor, size: Tensor, last_memory: Tensor, flow: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Features for each cell, and the new memory."""
        raise NotImplementedError

    def _update(
        self, seen: Tensor, memory: Tensor, size: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        context = self.pyramid.features(seen)
        logits = self.pyramid.head(context) - 2
        gate = logits.sigmoid()
        fused = seen + gate * (self.recall(memory) - seen)  # DART's equation 2
        x, extras = self.backbone(fused + self.context(context), gate, size)
        memory = torch.cat([self.remember(x).tanh(), gate], 1)
        return x, extras | {"memory": memory, "gate_logits": logits}


class Step(GatedStep):
    """A step whose memory, gate and backbone work on squares of 2x2 cells."""

    def __init__(self, width: int, layers: Layers, backbone: nn.Module) -> None:
        super().__init__(width, PIXELS, layers, backbone)
        self.observe = conv(width + 2 * PIXELS, PIXELS, 1)
        self.down = nn.Conv2d(PIXELS, width, 2, 2)
        self.prompt = conv(MEMORY, width, 1)
        self.up = conv(width, PIXELS, 1)
        self.merge = Residual(PIXELS, layers)

    def _observe(
        self, features: Tensor, residual: Tensor, size: Tensor, last_memory: Tensor, flow: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        memory = flow_warp(last_memory, resized(flow, 1 / 2) / SQUARE).to(features.dtype)
        x = self.act(mixed(self.observe, features, residual, size))
        seen = self.act(self.down(x) + self.prompt(memory))
        coarse, state = self._update(seen, memory, resized(size, 1 / 2))
        return self.merge(x + resized(self.up(coarse), 2)), state
