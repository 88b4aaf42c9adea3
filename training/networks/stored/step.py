"""One step of the compact recurrence, and the two backbones that it can have."""

from __future__ import annotations

import torch
import torch.nn.functional as F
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
from ofr_sdk.training.networks.layers.layout import to_map, to_tokens
from ofr_sdk.training.networks.layers.mamba import MambaBlock
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.layers.pyramid import DilationPyramid
from ofr_sdk.training.networks.layers.warp import flow_warp

MEMORY = 16
"""Channels carried between frames: the features, and last of all the gate."""


class ConditionedBlock(nn.Module):
    """DART's condition encoder and AdaLN-Zero (its equations 4 to 6), around a convolution.

    Like `ScanBlock`, it gathers its context in squares of `pool` places a side.
    """

    def __init__(self, width: int, layers: Layers, pool: int) -> None:
        super().__init__()
        self.act, self.pool = layers.act, pool
        self.severity = conv(PIXELS, 16, 1)
        self.severity_of_gate = nn.Parameter(torch.randn(16, 1, 1))
        self.condition = nn.Sequential(conv(16, 32, 1), nn.SiLU())
        self.modulation = conv(32, 3 * width, 1, zero=True)
        self.spatial = conv(width, width, 3)
        self.mix = conv(width, width, 1)

    def forward(
        self, x: Tensor, gate: Tensor, residual: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        severity = self.severity(residual) + gate * self.severity_of_gate.to(gate.dtype)
        # The mean is over about a training crop. Over a whole frame, sparse dirt would vanish in
        # it, and the network would leave the film alone as clean.
        nearby = resized(self.act(severity), 1 / self.pool)
        nearby = F.avg_pool2d(nearby, (11, 1), 1, (5, 0), count_include_pad=False)
        nearby = F.avg_pool2d(nearby, (1, 9), 1, (0, 4), count_include_pad=False)
        modulation = resized(self.modulation(self.condition(nearby)), self.pool)
        shift, scale, amount = modulation.chunk(3, 1)
        normed = to_map(F.layer_norm(to_tokens(x), (self.mix.in_channels,))).to(scale.dtype)
        return x + amount * self.mix(self.act(self.spatial(normed * (1 + scale) + shift))), {}


class ScanBlock(nn.Module):
    """MgfrOFR's backbone: the four-way scan and prompt block, and then MGFE."""

    def __init__(self, width: int, layers: Layers, pool: int) -> None:
        super().__init__()
        self.pool = pool
        self.local = Residual(width, layers)
        self.down = nn.Conv2d(width, 16, pool, pool)
        self.mamba = MambaBlock(16, inner=16, states=4, hidden=16, prompts=4)
        self.mgfe = MGFE(16, depth=1)
        self.up = conv(16, width, 1, zero=True)

    def forward(
        self, x: Tensor, gate: Tensor, residual: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        scanned, descriptors = self.mgfe(to_map(self.mamba(to_tokens(self.down(x)))))
        x = self.local(x + resized(self.up(scanned), self.pool))
        return x, {"descriptors": descriptors}


class Step(nn.Module):
    """The memory, the gate and the backbone work on squares of `scale` cells a side."""

    def __init__(self, width: int, layers: Layers, backbone: nn.Module, scale: int) -> None:
        super().__init__()
        self.act, self.scale = layers.act, scale
        fine = width if scale == 1 else PIXELS
        self.observe = conv(width + MEMORY * (scale == 1) + 2 * PIXELS, fine, 1)
        if scale > 1:
            self.down = nn.Conv2d(fine, width, scale, scale)
            self.prompt = conv(MEMORY, width, 1)
            self.up = conv(width, fine, 1)
            self.merge = Residual(fine, layers)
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
        flow = resized(flow, 1 / self.scale) / (CELL * self.scale)
        memory = flow_warp(last_memory, flow).to(features.dtype)
        change = (to_cells(aligned_estimate) - cells) * keep
        residual = evidence(change).to(features.dtype)
        size = residual.abs()
        if self.scale == 1:
            seen = self.act(mixed(self.observe, features, memory, residual, size))
            x, state = self._update(seen, memory, size)
        else:
            x = self.act(mixed(self.observe, features, residual, size))
            seen = self.act(self.down(x) + self.prompt(memory))
            coarse, state = self._update(seen, memory, resized(size, 1 / self.scale))
            x = self.merge(x + resized(self.up(coarse), self.scale))
        trust = mixed(self.trust, x, size).sigmoid()
        return state | {"estimate": to_pixels(cells + trust * change + 0.1 * self.paint(x))}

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
