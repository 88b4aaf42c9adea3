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
    """A host preset of `ofr_sdk.flow.PRESETS`, or "graphs" when the engine holds its own."""
    masks: bool = True
    """Whether `fuse` gives dirt and scratch masks, which the separate strengths need."""
    block: int = 16
    look_ahead: int = 4
    max_state_age: int | None = None
    """Frames after which the forward state is rebuilt from the last `warm_up` frames."""
    warm_up: int = 0

    def padded(self, height: int, width: int) -> tuple[int, int]:
        """The size at which the stages run on frames of this size."""
        step = self.multiple
        return -(-max(height, self.min_size) // step) * step, -(
            -max(width, self.min_size) // step
        ) * step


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

        traits = data["traits"] | {"value_range": tuple(data["traits"]["value_range"])}
        stages = {
            name: StageSpec(tensors(stage["inputs"]), tensors(stage["outputs"]))
            for name, stage in data["stages"].items()
        }
        return cls(**data | {"traits": Traits(**traits), "stages": stages})
