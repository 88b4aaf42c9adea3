"""The recurrent designs' first stage, which describes a frame beside its two neighbours."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.training.networks.layers.cells import (
    PIXELS,
    Detail,
    Layers,
    Residual,
    conv,
    evidence,
    mixed,
    to_cells,
)


class Encoder(nn.Module):
    """Features from detail filters, the differences to both neighbours, and a mean down 92 rows."""

    def __init__(self, width: int, layers: Layers) -> None:
        super().__init__()
        self.act = layers.act
        self.detail = Detail(width)
        self.temporal = conv(5 * PIXELS, width, 1)
        self.setting = conv(4, width, 1)
        self.lines_in = conv(width, 16, 1)
        self.lines_out = layers.spatial(16, width)
        self.block = Residual(width, layers)

    def forward(
        self,
        frame: Tensor,
        aligned_previous: Tensor,
        aligned_next: Tensor,
        flow_previous: Tensor,
        flow_next: Tensor,
    ) -> dict[str, Tensor]:
        cells = to_cells(frame)
        before, after = to_cells(aligned_previous) - cells, to_cells(aligned_next) - cells
        a, b = evidence(before), evidence(after)
        median = torch.maximum(torch.minimum(a, b), torch.maximum(a, b).clamp(max=0))
        # A thin line that moves with the picture is picture. In a still shot it may be a scratch.
        moving = (flow_previous.abs() + flow_next.abs()).tanh()
        mean = frame.new_full((1, 1, CELL, CELL), 1 / PIXELS)  # on a CPU, quicker than pooling
        brightness = 4 * F.conv2d(frame, mean, stride=CELL) - 2
        setting = torch.cat([moving, brightness, brightness.abs()], 1)
        # Magnitudes are given outright: a network this small would spend its width on them.
        temporal = mixed(self.temporal, a, b, median, median.abs(), (a - b).abs())
        x = self.act(self.detail(cells) + temporal + self.setting(setting))
        columns = F.avg_pool2d(self.lines_in(x), (23, 1), 1, (11, 0), count_include_pad=False)
        x = self.block(x + self.lines_out(self.act(columns)))
        return {"features": x, "cells": cells, "before": before, "after": after}
