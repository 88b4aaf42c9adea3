"""The compact models: DART and MgfrOFR, small enough to train and run on a CPU.

They work on luma, in cells of 4x4 pixels. Each direction carries features and a full-size running
estimate of the clean picture. Repairs are blends of real pixels wherever a neighbour has them.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.errors import SettingError
from ofr_sdk.flow import CELL, PRESETS
from ofr_sdk.manifest import Traits
from ofr_sdk.training.networks.base import Network, Stage
from ofr_sdk.training.networks.cells import (
    PIXELS,
    Detail,
    Residual,
    act,
    conv,
    evidence,
    to_cells,
)
from ofr_sdk.training.networks.compact_head import Head, RecurrentHead, ThreeFrameHead
from ofr_sdk.training.networks.compact_step import MEMORY, ConditionedBlock, ScanBlock, Step
from ofr_sdk.training.networks.warp import flow_warp


@dataclass(frozen=True)
class CompactConfig:
    model: str = "dart"
    """"dart" or "mgfrofr": which backbone the steps have."""
    width: int = 32
    head_width: int = 48
    context_width: int = 64
    """Channels of the head's half-size level, which sees large damage."""
    head_blocks: int = 2
    motion: str = "dis"
    recurrent: bool = True
    """Without the recurrence, a frame is restored from its two neighbours alone."""

    def __post_init__(self) -> None:
        if self.model not in ("dart", "mgfrofr"):
            raise SettingError(f"{self.model} has no compact size; dart and mgfrofr do")
        if self.motion not in PRESETS:
            raise SettingError(f"motion is {self.motion!r}; choose from {', '.join(PRESETS)}")


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.detail = Detail(width)
        self.temporal = conv(5 * PIXELS, width, 1)
        self.setting = conv(4, width, 1)
        self.lines_in = conv(width, 16, 1)
        self.lines_out = conv(16, width, 3)
        self.block = Residual(width)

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
        median = torch.minimum(a, b).relu() - (-torch.maximum(a, b)).relu()
        # A thin line that moves with the picture is picture. In a still shot it may be a scratch.
        moving = (flow_previous.abs() + flow_next.abs()).tanh()
        brightness = 4 * cells.mean(1, keepdim=True) - 2
        setting = torch.cat([moving, brightness, brightness.abs()], 1)
        # Magnitudes are given outright: a network this small would spend its width on them.
        temporal = torch.cat([a, b, median, median.abs(), (a - b).abs()], 1)
        x = act(self.detail(cells) + self.temporal(temporal) + self.setting(setting))
        columns = F.avg_pool2d(self.lines_in(x), (23, 1), 1, (11, 0), count_include_pad=False)
        x = self.block(x + self.lines_out(act(columns)))
        return {"features": x, "cells": cells, "before": before, "after": after}


class Compact(Network):
    size = "compact"

    def __init__(self, config: CompactConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or CompactConfig()
        self.model = config.model
        self.encoder = Encoder(config.width)
        widths = config.width, config.head_width, config.context_width, config.head_blocks
        if not config.recurrent:
            self.traits = Traits(motion=config.motion, block=2, look_ahead=0)
            self.state = {}
            self.head: Head = ThreeFrameHead(*widths)
            return
        self.traits = Traits(motion=config.motion)
        self.state = {"estimate": (1, 1), "memory": (MEMORY, CELL)}
        backbone = ConditionedBlock if config.model == "dart" else ScanBlock
        self.forward_step = Step(config.width, backbone(config.width))
        self.backward_step = Step(config.width, backbone(config.width))
        self.head = RecurrentHead(*widths)

    def own_stages(self) -> dict[str, Stage]:
        stages: dict[str, Stage] = {"warp": self.warp, "encode": self.encoder, "fuse": self.head}
        if self.config.recurrent:
            stages |= {"forward": self.forward_step, "backward": self.backward_step}
        return stages

    def warp(self, image: Tensor, flow: Tensor) -> dict[str, Tensor]:
        flow = F.interpolate(flow, scale_factor=float(CELL), mode="bilinear")
        return {"warped": flow_warp(image, flow, "bicubic", "border")}
