"""The compact networks of checkpoint format 1, where flags chose among five designs."""

from __future__ import annotations

from dataclasses import dataclass

from torch import nn

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.errors import SettingError
from ofr_sdk.training.networks.compact import Compact, flow_named
from ofr_sdk.training.networks.layers.cells import LIGHT, Layers
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.median.stage import SteeredMedian
from ofr_sdk.training.networks.recurrent.backbones import ConditionedBlock, ScanBlock
from ofr_sdk.training.networks.recurrent.encoder import Encoder
from ofr_sdk.training.networks.recurrent.step import MEMORY, Step
from ofr_sdk.training.networks.stored import parts


@dataclass(frozen=True)
class StoredConfig:
    """The settings as format 1 records them. A default is what a missing setting meant."""

    model: str = "dart"
    width: int = 32
    head_width: int = 48
    context_width: int = 64
    head_blocks: int = 2
    extra_context_blocks: int = 0
    motion: str = "dis"
    recurrent: bool = True
    separable: bool = False
    memory_scale: int = 1
    second_look: bool = True
    filters: int = 0
    median: bool = False

    def __post_init__(self) -> None:
        if self.model not in ("dart", "mgfrofr"):
            raise SettingError(f"{self.model} has no compact size; dart and mgfrofr do")
        if self.median and self.recurrent:
            raise SettingError("a network with median cannot be recurrent")
        if self.memory_scale not in (1, 2):
            raise SettingError(f"memory_scale is {self.memory_scale}; it must be 1 or 2")


class Stored(Compact):
    """It works at full size and removes everything by default, as it always did."""

    design = "compact-1"

    def __init__(self, config: StoredConfig) -> None:
        super().__init__()
        self.config, self.model, self.state = config, config.model, {}
        block, look_ahead = (8, 1) if config.recurrent else (1, 0)
        self.traits = Traits(flow=flow_named(config.motion), block=block, look_ahead=look_ahead)
        layers = LIGHT if config.separable else parts.DenseLayers()
        blocks = config.head_blocks + config.extra_context_blocks
        if config.median:
            self.head = SteeredMedian(config.width, config.context_width, blocks, layers)
            return
        self.encoder = Encoder(config.width, layers)
        kind: type[parts.SquareHead | parts.ThreeFrameHead] = parts.ThreeFrameHead
        if config.recurrent:
            self.state = {"estimate": (1, 1), "memory": (MEMORY, CELL * config.memory_scale)}
            self.forward_step, self.backward_step = (_step(config, layers) for _ in range(2))
            kind = parts.CellHead if config.memory_scale == 1 else parts.SquareHead
        filters = (config.filters or config.width) * config.second_look
        head = kind(config.width, config.head_width, config.context_width, blocks, filters, layers)
        head.deepen(config.head_blocks - 1, layers)
        self.head = head


def _step(config: StoredConfig, layers: Layers) -> nn.Module:
    width, pool = config.width, 2 // config.memory_scale
    backbone = (
        ConditionedBlock(width, layers, pool)
        if config.model == "dart"
        else ScanBlock(width, layers, pool, MGFE(16, depth=1))
    )
    return (parts.CellStep if config.memory_scale == 1 else Step)(width, layers, backbone)
