"""The compact MgfrOFR: the engine for viewing copies, which also undoes blur and compression."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torch import Tensor

from ofr_sdk.strengths import Strengths
from ofr_sdk.training.networks.compact import Compact
from ofr_sdk.training.networks.layers.cells import LIGHT
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.recurrent.backbones import ScanBlock
from ofr_sdk.training.networks.recurrent.dart import DartConfig
from ofr_sdk.training.networks.recurrent.encoder import Encoder
from ofr_sdk.training.networks.recurrent.head import Head
from ofr_sdk.training.networks.recurrent.sharpener import Sharpener
from ofr_sdk.training.networks.recurrent.step import STATE, Step


@dataclass(frozen=True)
class MgfrofrConfig(DartConfig):
    """The sizes of a compact MgfrOFR. The defaults are those that ship."""

    motion: str = "dis"
    sharpener_width: int = 48
    edges_width: int = 24
    """Channels of the sharpener's filters on cells, and of its finer ones on edges."""
    recalibrate: bool = True
    """Whether MGFE's description of the frame steers the sharpener. Off, it is the ablation."""


class SharpeningHead(Head):
    """The recurrent head, followed by the sharpener."""

    def __init__(self, config: MgfrofrConfig) -> None:
        super().__init__(*config.head, LIGHT)
        self.sharpener = Sharpener(
            config.head_width, config.sharpener_width, config.edges_width, config.recalibrate
        )

    def _result(
        self, x: Tensor, picture: Tensor, given: Tensor, *others: Tensor
    ) -> dict[str, Tensor]:
        removed = given - picture
        sharp, descriptors = self.sharpener(x, picture, removed, *(removed + o for o in others))
        return {"picture": sharp, "descriptors": descriptors} | self.masks(x)


class Mgfrofr(Compact):
    """DART's frame of encoder, steps and head, with a selective scan in each step."""

    model = design = "mgfrofr"
    state = STATE

    def __init__(self, config: MgfrofrConfig) -> None:
        super().__init__()
        # Sharpening brings out what noise is left, so it averages over more frames than DART.
        self.config = config
        self.traits = replace(config.traits(Strengths()), sharpens=True, look_ahead=4)
        self.encoder = Encoder(config.width, LIGHT)
        self.forward_step, self.backward_step = (
            Step(config.width, LIGHT, ScanBlock(config.width, LIGHT, 1, MGFE(16, depth=1)))
            for _ in range(2)
        )
        self.head = SharpeningHead(config)
