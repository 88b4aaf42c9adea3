"""The fast design: no recurrence, a coarse flow, and one light stage."""

from __future__ import annotations

from dataclasses import dataclass

from ofr_sdk.engine.manifest import Traits
from ofr_sdk.strengths import Strengths
from ofr_sdk.training.networks.compact import Compact, flow_named
from ofr_sdk.training.networks.layers.cells import LIGHT
from ofr_sdk.training.networks.median.stage import SteeredMedian


@dataclass(frozen=True)
class FastConfig:
    """The sizes of a steered median. The defaults are those that ship."""

    width: int = 16
    context_width: int = 32
    context_blocks: int = 2
    """The channels and blocks of its half-size level, which sees large damage."""
    motion: str = "dis-coarse"


class Fast(Compact):
    """Restores each frame from itself and its two neighbours."""

    model, design = "fast", "steered-median"

    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.config, self.state = config, {}
        flow, strengths = flow_named(config.motion), Strengths(grain=0)
        self.traits = Traits(flow=flow, strengths=strengths, block=1, look_ahead=0, reduced=True)
        self.head = SteeredMedian(config.width, config.context_width, config.context_blocks, LIGHT)
