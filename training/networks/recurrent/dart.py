"""The compact DART: the default engine, which is faithful enough for a master."""

from __future__ import annotations

from dataclasses import dataclass

from ofr_sdk.engine.manifest import Traits
from ofr_sdk.strengths import Strengths
from ofr_sdk.training.networks.compact import Compact, flow_named
from ofr_sdk.training.networks.layers.cells import LIGHT
from ofr_sdk.training.networks.recurrent.backbones import ConditionedBlock
from ofr_sdk.training.networks.recurrent.encoder import Encoder
from ofr_sdk.training.networks.recurrent.head import Head
from ofr_sdk.training.networks.recurrent.step import STATE, Step


@dataclass(frozen=True)
class DartConfig:
    """The sizes of a compact DART. The defaults are those that ship."""

    width: int = 16
    """Channels of the encoder and the steps."""
    head_width: int = 16
    context_width: int = 64
    context_blocks: int = 3
    """The channels and blocks of the head's half-size level, which sees large damage."""
    filters: int = 32
    """With which the head filters its blend."""
    motion: str = "dis-medium"

    @property
    def head(self) -> tuple[int, int, int, int, int]:
        return self.width, self.head_width, self.context_width, self.context_blocks, self.filters

    def traits(self, strengths: Strengths) -> Traits:
        flow = flow_named(self.motion)
        return Traits(flow=flow, strengths=strengths, block=8, look_ahead=1, reduced=True)


class Dart(Compact):
    """Each direction carries features and a running estimate of the clean picture.

    Repairs are blends of real pixels wherever another frame has them.
    """

    model = design = "dart"
    state = STATE

    def __init__(self, config: DartConfig) -> None:
        super().__init__()
        self.config, self.traits = config, config.traits(Strengths(grain=0))
        self.encoder = Encoder(config.width, LIGHT)
        self.forward_step, self.backward_step = (
            Step(config.width, LIGHT, ConditionedBlock(config.width, LIGHT, 1)) for _ in range(2)
        )
        self.head = Head(*config.head, LIGHT)
