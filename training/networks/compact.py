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
    to_pixels,
)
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

    def __post_init__(self) -> None:
        if self.model not in ("dart", "mgfrofr"):
            raise SettingError(f"{self.model} has no compact size; dart and mgfrofr do")
        if self.motion not in PRESETS:
            raise SettingError(f"motion is {self.motion!r}; choose from {', '.join(PRESETS)}")


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.detail = Detail(width)
        self.temporal = conv(3 * PIXELS, width, 1)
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
        x = self.detail(cells) + self.temporal(torch.cat([a, b, median], 1)) + self.setting(setting)
        x = act(x)
        columns = F.avg_pool2d(self.lines_in(x), (15, 1), 1, (7, 0), count_include_pad=False)
        x = self.block(x + self.lines_out(act(columns)))
        return {"features": x, "cells": cells, "before": before, "after": after}


class Head(nn.Module):
    """Blends the two estimates and the two neighbours, then filters the blend."""

    def __init__(self, config: CompactConfig) -> None:
        super().__init__()
        width, context = config.head_width, config.context_width
        self.gather = conv(config.width + 2 * MEMORY + 2 * PIXELS, width, 1)
        self.near = nn.Sequential(*(Residual(width) for _ in range(config.head_blocks - 1)))
        self.down = nn.Conv2d(width, context, 2, 2)
        self.far = nn.Sequential(*(Residual(context) for _ in range(config.head_blocks)))
        self.up = conv(context, width, 1)
        self.merge = Residual(width)
        self.weights = nn.ModuleList(conv(width, PIXELS, 1, zero=True) for _ in range(3))
        self.detail = Detail(config.width)
        self.review = conv(config.width, width, 1)
        self.shrink = conv(width, config.width, 1)
        self.paint = conv(width, config.width, 1)
        self.synthesis = conv(config.width, PIXELS, 3, zero=True)
        self.masks = conv(width, 2 * PIXELS, 1, zero=True)

    def forward(
        self,
        features: Tensor,
        cells: Tensor,
        before: Tensor,
        after: Tensor,
        forward_estimate: Tensor,
        forward_memory: Tensor,
        backward_estimate: Tensor,
        backward_memory: Tensor,
    ) -> dict[str, Tensor]:
        past, future = to_cells(forward_estimate) - cells, to_cells(backward_estimate) - cells
        inputs = [features, forward_memory, backward_memory, evidence(past), evidence(future)]
        x = self.near(act(self.gather(torch.cat([t.to(features.dtype) for t in inputs], 1))))
        x = self.merge(x + F.interpolate(self.up(self.far(act(self.down(x)))), scale_factor=2.0))
        between, side, raw = (layer(x) for layer in self.weights)
        estimate = past + between.sigmoid() * (future - past)
        neighbour = before + side.sigmoid() * (after - before)
        blend = cells + estimate + (raw - 2).sigmoid() * (neighbour - estimate)
        # Learned transform-domain shrinkage: it takes grain and scratches that no neighbour can.
        detail = self.detail(blend)
        x = act(x + self.review(detail))
        filtered = self.synthesis(detail * self.shrink(x).sigmoid() + self.paint(x))
        logits = self.masks(x) - 3
        # Exactly 0 away from damage, and never more than 1 together.
        dirt, scratch = (0.5 * logits + 0.75).clamp(0, 1).chunk(2, 1)
        return {
            "picture": to_pixels(blend + 0.1 * filtered.to(blend.dtype)),
            "masks": to_pixels(torch.cat([dirt, torch.minimum(scratch, 1 - dirt)], 1)),
            "mask_logits": to_pixels(logits),
        }


class Compact(Network):
    size = "compact"

    def __init__(self, config: CompactConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or CompactConfig()
        self.model = config.model
        self.traits = Traits(motion=config.motion)
        self.state = {"estimate": (1, 1), "memory": (MEMORY, CELL)}
        backbone = ConditionedBlock if config.model == "dart" else ScanBlock
        self.encoder = Encoder(config.width)
        self.forward_step = Step(config.width, backbone(config.width))
        self.backward_step = Step(config.width, backbone(config.width))
        self.head = Head(config)

    def own_stages(self) -> dict[str, Stage]:
        return {
            "warp": self.warp,
            "encode": self.encoder,
            "forward": self.forward_step,
            "backward": self.backward_step,
            "fuse": self.head,
        }

    def warp(self, image: Tensor, flow: Tensor) -> dict[str, Tensor]:
        flow = F.interpolate(flow, scale_factor=float(CELL), mode="bilinear")
        return {"warped": flow_warp(image, flow, "bicubic", "border")}
