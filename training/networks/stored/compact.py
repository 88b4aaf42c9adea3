"""The compact models: DART and MgfrOFR, small enough to train and run on a CPU.

They work on luma, in cells of 4x4 pixels. Each direction carries features and a full-size running
estimate of the clean picture. Repairs are blends of real pixels wherever a neighbour has them.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL, PRESETS
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.training.networks.base import Network, Stage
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
from ofr_sdk.training.networks.layers.warp import flow_warp
from ofr_sdk.training.networks.stored.config import CompactConfig
from ofr_sdk.training.networks.stored.head import RecurrentHead, ThreeFrameHead
from ofr_sdk.training.networks.stored.steered_median import SteeredMedian
from ofr_sdk.training.networks.stored.step import MEMORY, ConditionedBlock, ScanBlock, Step


class Encoder(nn.Module):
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


class Compact(Network):
    size = "compact"

    def __init__(self, config: CompactConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or CompactConfig()
        self.model = config.model
        width, layers, scale = config.width, Layers(config.separable), config.memory_scale
        self.encoder = None if config.median else Encoder(width, layers)
        if not config.recurrent:
            self.traits = Traits(motion=config.motion, block=1, look_ahead=0)
            self.state = {}
            self.head: nn.Module = (SteeredMedian if config.median else ThreeFrameHead)(config)
            return
        self.traits = Traits(motion=config.motion, block=8, look_ahead=1)
        self.state = {"estimate": (1, 1), "memory": (MEMORY, CELL * scale)}
        backbone = ConditionedBlock if config.model == "dart" else ScanBlock
        self.forward_step, self.backward_step = (
            Step(width, layers, backbone(width, layers, 2 // scale), scale) for _ in range(2)
        )
        self.head = RecurrentHead(config)

    def own_stages(self) -> dict[str, Stage]:
        stages: dict[str, Stage] = {"warp": self.warp, "fuse": self.head}
        if self.encoder:
            stages["encode"] = self.encoder
        if self.config.recurrent:
            stages |= {"forward": self.forward_step, "backward": self.backward_step}
        return stages

    def warp(self, image: Tensor, flow: Tensor) -> dict[str, Tensor]:
        flow = F.interpolate(flow, scale_factor=float(CELL), mode="bilinear")
        mode = "bicubic" if PRESETS[self.config.motion].cubic else "bilinear"
        return {"warped": flow_warp(image, flow, mode, "border")}
