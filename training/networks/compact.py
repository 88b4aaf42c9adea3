"""What our own, compact designs share. They are small enough to train and run on a CPU.

Each restores one plane at a time, in cells of 4x4 pixels, along a flow that the host finds.
"""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL, PRESETS, Preset
from ofr_sdk.errors import SettingError
from ofr_sdk.training.networks.base import Network, Stage
from ofr_sdk.training.networks.layers.warp import flow_warp

_STAGE_OF = {"encoder": "encode", "forward_step": "forward", "backward_step": "backward"}


class Compact(Network):
    """A network with a `head`, and perhaps an `encoder`, a `forward_step` and a `backward_step`."""

    size = "compact"
    head: nn.Module

    def own_stages(self) -> dict[str, Stage]:
        parts = {
            stage: getattr(self, name) for name, stage in _STAGE_OF.items() if hasattr(self, name)
        }
        return {"warp": self.warp, "fuse": self.head, **parts}

    def warp(self, image: Tensor, flow: Tensor) -> dict[str, Tensor]:
        flow = F.interpolate(flow, scale_factor=float(CELL), mode="bilinear")
        mode = "bicubic" if self.traits.flow.cubic else "bilinear"
        return {"warped": flow_warp(image, flow, mode, "border")}


def flow_named(motion: str) -> Preset:
    """The flow's settings that a design's `motion` names."""
    if motion not in PRESETS:
        raise SettingError(f"motion is {motion!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[motion]
