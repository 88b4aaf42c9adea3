"""What an engine declares about itself, so that the runtime never asks for a model's name."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TensorSpec:
    """A stage's input or output.

    A dimension is a number, or a product of the padded frame's sides with floor division,
    such as "H/4" or "H/8*W/8".
    """

    shape: tuple[int | str, ...]
    dtype: str = "float32"

    def shape_at(self, height: int, width: int) -> tuple[int, ...]:
        def factor(term: str) -> int:
            side, _, divisor = term.partition("/")
            return {"H": height, "W": width}[side] // int(divisor or 1)

        return tuple(
            dim if isinstance(dim, int) else math.prod(map(factor, dim.split("*")))
            for dim in self.shape
        )


@dataclass(frozen=True)
class StageSpec:
    """The tensors of one graph, by name."""

    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]


@dataclass(frozen=True)
class Traits:
    """How a network wants to be fed and scheduled."""

    channels: int = 1
    """1: luma. 3: RGB, given luma three times unless it is run as published."""
    value_range: tuple[float, float] = (0.0, 1.0)
    multiple: int = 8
    """Frames are padded to a multiple of this, and to at least `min_size`."""
    min_size: int = 16
    motion: str = "dis"
    """A host preset of `analysis.flow.PRESETS`, or "graphs" when the engine holds its own."""
    masks: bool = True
    """Whether `fuse` gives dirt and scratch masks, which the separate strengths need."""
    block: int = 16
    look_ahead: int = 4
    max_state_age: int | None = None
    """Frames after which the forward state is rebuilt from the last `warm_up` frames."""
    warm_up: int = 0
    flow_iterations: int = 0
    """How often the engine's own motion graphs refine a flow."""
    flow_scale: int = 1
    """How many times smaller than the frames they estimate it."""
    tile: int = 0
    """The longest side that the stages see; larger frames run as overlapping tiles. 0: no limit."""
    window: tuple[int, int] | None = None
    """The length and stride of the authors' test windows; None if the model is not theirs."""
    padding: str = "reflect"
    """How the authors pad: "reflect" on the right and below, or "centre" on mid-grey."""
    working_bytes: int = 0
    """What the stages need inside, in float32, for each pixel they see. 0: too little to count."""

    def padded(self, height: int, width: int) -> tuple[int, int]:
        """The size to which frames of this size are padded."""
        step = self.multiple
        rows, columns = (math.ceil(max(side, self.min_size) / step) for side in (height, width))
        return rows * step, columns * step

    def stage_size(self, height: int, width: int) -> tuple[int, int]:
        """The size at which the stages run on frames of this size: a tile's, or the padded one."""
        rows, columns = (self.tile_spans(side)[0].stop for side in self.padded(height, width))
        return rows, columns

    def tile_spans(self, side: int) -> list[slice]:
        """The fewest equal tiles that cover a padded side and overlap by about `min_size` / 2."""
        if not 0 < self.tile < side:
            return [slice(0, side)]
        step, overlap = self.multiple, self.min_size // 2
        count = math.ceil((side - overlap) / (self.tile - overlap))
        length = math.ceil((side + (count - 1) * overlap) / count / step) * step
        starts = ((side - length) * index // (count - 1) // step * step for index in range(count))
        return [slice(start, start + length) for start in starts]


@dataclass(frozen=True)
class Manifest:
    model: str
    size: str
    """"compact" (ours) or "paper" (the authors' network exactly)."""
    precision: str
    traits: Traits
    stages: dict[str, StageSpec]
    licence: str = "unstated"
    provenance: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Manifest:
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""

        def tensors(specs: dict[str, Any]) -> dict[str, TensorSpec]:
            return {name: TensorSpec(tuple(s["shape"]), s["dtype"]) for name, s in specs.items()}

        traits: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in data["traits"].items()
        }
        stages = {
            name: StageSpec(tensors(stage["inputs"]), tensors(stage["outputs"]))
            for name, stage in data["stages"].items()
        }
        parsed: dict[str, Any] = {"traits": Traits(**traits), "stages": stages}
        return cls(**data | parsed)
