"""MgfrOFR, MambaOFR, DART and RTN at their authors' size: four settings of one network."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from ofr_sdk.engine import graph_motion, recurrence
from ofr_sdk.training.networks.base import Network, Stage
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.layers.pyramid import DilationPyramid
from ofr_sdk.training.networks.layers.warp import flow_warp
from ofr_sdk.training.networks.paper.alignment import DeformableAlignment
from ofr_sdk.training.networks.paper.backbones import MambaBackbone, SwinBackbone, conv
from ofr_sdk.training.networks.paper.config import PaperConfig
from ofr_sdk.training.networks.paper.raft import Raft
from ofr_sdk.training.networks.paper.swin import ConditionEncoder

__all__ = ["Paper", "PaperConfig"]


def _chain(widths: list[int], slope: float) -> nn.Sequential:
    """3x3 convolutions through these widths, with LeakyReLU between them."""
    layers = [m for pair in pairwise(widths) for m in (conv(*pair), nn.LeakyReLU(slope))]
    return nn.Sequential(*layers[:-1])


class Pass(nn.Module):
    """The weights that each direction has to itself."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.project = conv(3, config.features)
        self.align = DeformableAlignment(config.features) if config.scans else None
        evidence = 2 * config.features + 1 + config.mask_feedback
        self.gate: nn.Module
        if config.gate == "pyramid":
            self.gate = DilationPyramid(evidence, evidence // 2)
        else:
            first = [evidence] * (2 if config.gate == "three-layer" else 1)
            self.gate = _chain([*first, config.gate_hidden, 1], 0.2)
        sizes = config.features, config.width, config.groups, config.depth
        self.backbone = (
            MambaBackbone(*sizes, config.states, config.stochastic_depth)
            if config.scans
            else SwinBackbone(*sizes, config.heads, config.conditioning)
        )


class Paper(Network):
    """Frames are RGB in -1..1, and flows are at full size.

    Beside its state, a step gives `gate_logits` for DART's mask loss and, with MGFE, `descriptors`
    for RATR.
    """

    size = design = "paper"
    config: PaperConfig

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.config, self.model, self.traits = config, config.model, config.traits()
        features = config.features
        self.state = {"features": (features, 1), "gate": (1, 1)}
        self.raft = Raft(config.flow_scale)
        self.forward_pass, self.backward_pass = Pass(config), Pass(config)
        self.condition_encoder = ConditionEncoder(config.width) if config.conditioning else None
        granularity = config.tokens, config.branches, config.fusion, config.aggregation
        self.mgfe = MGFE(features, *granularity) if config.mgfe else None
        self.head = _chain([2 * features, *[features] * 4, 3], 0.1)

    def own_stages(self) -> dict[str, Stage]:
        motion = {name: getattr(self.raft, name) for name in graph_motion.STAGES}
        return motion | {
            "encode": self.encode,
            "forward": partial(self.step, "forward"),
            "backward": partial(self.step, "backward"),
            "fuse": self.fuse,
            "warp": self.warp,
        }

    def inputs(self, stage: str) -> Collection[str]:
        if side := recurrence.SOURCE_OF.get(stage):
            return "frame", f"residual_{side}", "flow", "keep", "last_features", "last_gate"
        return super().inputs(stage)

    @torch.no_grad()
    def neighbourhoods(self, clip: Tensor) -> list[recurrence.Tensors]:
        """What `recurrence.unroll` takes, for an (N, T, 3, H, W) clip. RAFT runs in float32."""
        frames = clip.float().unbind(1)
        iterations = self.config.flow_iterations
        before: list[tuple[Tensor, Tensor] | None] = [None]
        after: list[tuple[Tensor, Tensor] | None] = []
        with torch.autocast(clip.device.type, enabled=False):
            described = ((frame, graph_motion.describe(self, frame)) for frame in frames)
            for (early, first), (late, second) in pairwise(described):
                after.append((late, graph_motion.flow(self, first, second, iterations)))
                before.append((early, graph_motion.flow(self, second, first, iterations)))
        return list(map(recurrence.neighbourhood, frames, before, [*after, None]))

    def encode(
        self,
        frame: Tensor,
        previous: Tensor,
        next: Tensor,
        flow_previous: Tensor,
        flow_next: Tensor,
    ) -> dict[str, Tensor]:
        """Where each neighbour disagrees with the frame. The authors' code looks at red alone."""
        red = frame[:, :1]
        return {
            "residual_previous": (flow_warp(previous[:, :1], flow_previous) - red).abs(),
            "residual_next": (flow_warp(next[:, :1], flow_next) - red).abs(),
        }

    def step(self, direction: str, **tensors: Tensor) -> dict[str, Tensor]:
        weights = self.forward_pass if direction == "forward" else self.backward_pass
        frame, residual, flow, keep, state, last_gate = (tensors[n] for n in self.inputs(direction))
        current = weights.project(frame)
        aligned = weights.align(state, current, flow) if weights.align else flow_warp(state, flow)
        aligned, residual = aligned * keep.to(aligned.dtype), residual * keep
        evidence = [aligned, current, residual]
        if self.config.mask_feedback:
            mode, first = ("bilinear", 1.0) if self.config.scans else ("nearest", 0.5)
            evidence.append(flow_warp(last_gate, flow, mode) * keep + first * (1 - keep))
        logits = weights.gate(torch.cat([part.to(current.dtype) for part in evidence], 1))
        gate = logits.sigmoid()
        # DART's equation 2. The first step of a pass computes its gate, but takes the frame alone.
        features = current + gate * keep.to(gate.dtype) * (aligned - current)
        condition = [self.condition_encoder(gate, residual)] if self.condition_encoder else []
        features = weights.backbone(features, *condition)
        results = {"features": features, "gate": gate, "gate_logits": logits}
        if self.mgfe:
            recalibrated, results["descriptors"] = self.mgfe(features)
            results["features"] = recalibrated if self.config.recalibrate else features
        return results

    def fuse(
        self, frame: Tensor, forward_features: Tensor, backward_features: Tensor
    ) -> dict[str, Tensor]:
        change = self.head(torch.cat([backward_features, forward_features], 1))
        return {"picture": (frame + change).tanh()}

    def warp(self, image: Tensor, flow: Tensor) -> dict[str, Tensor]:
        """Only ANCHOR asks for aligned frames."""
        return {"warped": flow_warp(image, flow, "bicubic", "border")}
