"""The two backbones that a recurrent step can have: DART's and MgfrOFR's."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.training.networks.layers.cells import PIXELS, Layers, Residual, conv, resized
from ofr_sdk.training.networks.layers.layout import to_map, to_tokens
from ofr_sdk.training.networks.layers.mamba import MambaBlock
from ofr_sdk.training.networks.layers.mgfe import MGFE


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
    """MgfrOFR's backbone: the four-way scan and prompt block, and then MGFE if there is one."""

    def __init__(self, width: int, layers: Layers, pool: int, mgfe: MGFE | None) -> None:
        super().__init__()
        self.pool = pool
        self.local = Residual(width, layers)
        self.down = nn.Conv2d(width, 16, pool, pool)
        self.mamba = MambaBlock(16, inner=16, states=4, hidden=16, prompts=4)
        self.mgfe = mgfe
        self.up = conv(16, width, 1, zero=True)

    def forward(
        self, x: Tensor, gate: Tensor, residual: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        scanned, extras = to_map(self.mamba(to_tokens(self.down(x)))), {}
        if self.mgfe:
            scanned, extras["descriptors"] = self.mgfe(scanned)
        return self.local(x + resized(self.up(scanned), self.pool)), extras
