"""One step of the compact recurrence, and the two backbones that it can have."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.flow import CELL
from ofr_sdk.training.networks.cells import (
    PIXELS,
    Residual,
    act,
    conv,
    evidence,
    to_cells,
    to_pixels,
)
from ofr_sdk.training.networks.layout import to_map, to_tokens
from ofr_sdk.training.networks.mamba import MambaBlock
from ofr_sdk.training.networks.mgfe import MGFE
from ofr_sdk.training.networks.pyramid import DilationPyramid
from ofr_sdk.training.networks.warp import flow_warp

MEMORY = 16
"""Channels carried between frames: the features, and last of all the gate."""


class ConditionedBlock(nn.Module):
    """DART's condition encoder and AdaLN-Zero (its equations 4 to 6), around a convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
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
        nearby = F.avg_pool2d(act(severity), 2)
        nearby = F.avg_pool2d(nearby, (11, 1), 1, (5, 0), count_include_pad=False)
        nearby = F.avg_pool2d(nearby, (1, 9), 1, (0, 4), count_include_pad=False)
        modulation = F.interpolate(self.modulation(self.condition(nearby)), scale_factor=2.0)
        shift, scale, amount = modulation.chunk(3, 1)
        normed = to_map(F.layer_norm(to_tokens(x), (self.mix.in_channels,)))
        return x + amount * self.mix(act(self.spatial(normed * (1 + scale) + shift))), {}


class ScanBlock(nn.Module):
    """MgfrOFR's backbone: the four-way scan and prompt block, at half size, and then MGFE."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = Residual(width)
        self.down = nn.Conv2d(width, 16, 2, 2)
        self.mamba = MambaBlock(16, inner=16, states=4, hidden=16, prompts=4)
        self.mgfe = MGFE(16, depth=1)
        self.up = conv(16, width, 1, zero=True)

    def forward(
        self, x: Tensor, gate: Tensor, residual: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        scanned, descriptors = self.mgfe(to_map(self.mamba(to_tokens(self.down(x)))))
        x = self.local(x + F.interpolate(self.up(scanned), scale_factor=2.0))
        return x, {"descriptors": descriptors}


class Step(nn.Module):
    def __init__(self, width: int, backbone: nn.Module) -> None:
        super().__init__()
        self.observe = conv(width + MEMORY + 2 * PIXELS, width, 1)
        self.pyramid = DilationPyramid(width, 16, stem=1, head=1)
        self.recall = conv(MEMORY, width, 1)
        self.context = conv(16, width, 1)
        self.backbone = backbone
        self.trust = conv(width + PIXELS, PIXELS, 1, zero=True)
        self.paint = conv(width, PIXELS, 1, zero=True)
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
        memory = flow_warp(last_memory, flow / CELL).to(features.dtype)
        change = (to_cells(aligned_estimate) - cells) * keep
        residual = evidence(change).to(features.dtype)
        size = residual.abs()
        seen = act(self.observe(torch.cat([features, memory, residual, size], 1)))
        context = self.pyramid.features(seen)
        logits = self.pyramid.head(context) - 2
        gate = logits.sigmoid()
        fused = seen + gate * (self.recall(memory) - seen)  # DART's equation 2
        x, extras = self.backbone(fused + self.context(context), gate, size)
        trust = self.trust(torch.cat([x, size], 1)).sigmoid()
        estimate = cells + trust * change + 0.1 * self.paint(x)
        return extras | {
            "estimate": to_pixels(estimate),
            "memory": torch.cat([self.remember(x).tanh(), gate], 1),
            "gate_logits": logits,
        }
