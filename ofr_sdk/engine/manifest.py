"""What an engine declares about itself, so that the runtime never asks for a model's name."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from ofr_sdk.analysis.flow import PRESETS, Preset
from ofr_sdk.strengths import Strengths

# A stored manifest is held to these as it is read. `validation` checks how the values fit together.
_FACTOR = r"(K|[HW](/[1-9][0-9]{0,3})?|[1-9][0-9]{0,5})"
Relative = Annotated[str, Meta(pattern=rf"\A{_FACTOR}(\*{_FACTOR}){{0,2}}\Z")]
Name = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}\Z")]
DType = Annotated[str, Meta(pattern=r"\A(float(16|32)|u?int(8|16|32|64)|bool)\Z")]
Length = Annotated[int, Meta(ge=1, le=2**24)]
Level = Annotated[float, Meta(ge=-65536, le=65536)]
Frames = Annotated[int, Meta(ge=0, le=256)]
SomeFrames = Annotated[int, Meta(ge=1, le=256)]
MAX_RANK = 8
MAX_STAGES = 32
ITEMS = "K"
"""The dimension of a host stage's tensors that counts its items, which may be any number."""


@dataclass(frozen=True)
class TensorSpec:
    """The shape and type of a stage's input or output, of any rank.

    A dimension is a fixed number, or a product of numbers and of the padded frame's sides with
    floor division, such as "H/4", "H/8*W/8" or "3*W".
    """

    shape: Annotated[tuple[Length | Relative, ...], Meta(max_length=MAX_RANK)]
    dtype: DType = "float32"

    def shape_at(self, height: int, width: int, items: int = 1) -> tuple[int, ...]:
        def factor(term: str) -> int:
            side, _, divisor = term.partition("/")
            length = int(side) if side.isdigit() else {"H": height, "W": width, ITEMS: items}[side]
            return length // int(divisor or 1)

        return tuple(
            dim if isinstance(dim, int) else math.prod(map(factor, dim.split("*")))
            for dim in self.shape
        )

    def __str__(self) -> str:
        return f"{self.dtype} ({', '.join(map(str, self.shape))})"


@dataclass(frozen=True)
class StageSpec:
    """The tensors of one graph, by name."""

    inputs: Annotated[dict[Name, TensorSpec], Meta(min_length=1)]
    outputs: Annotated[dict[Name, TensorSpec], Meta(min_length=1)]


Stages = Annotated[dict[Name, StageSpec], Meta(max_length=MAX_STAGES)]


@dataclass(frozen=True)
class Traits:
    """How a network wants to be fed and scheduled.

    A new trait needs a default that means what engines did without it, and a range in its type.
    """

    channels: Annotated[int, Meta(ge=1, le=3)] = 1
    """1: luma. 3: RGB, given luma three times unless it is run as published."""
    value_range: tuple[Level, Level] = (0.0, 1.0)
    """The network's values for black and for white."""
    multiple: Annotated[int, Meta(ge=8, le=256)] = 8
    """Frames are padded to a multiple of this, and to at least `min_size`."""
    min_size: Annotated[int, Meta(ge=8, le=1024)] = 16
    motion: Annotated[str, Meta(pattern=r"\A(host|graphs)\Z")] = "host"
    """Who finds the network's flow: the "host", or the engine's own "graphs"."""
    flow: Preset = PRESETS["dis-fast"]
    """The settings of the host's flow. The deflicker needs it even if the network does not."""
    strengths: Strengths = field(default_factory=Strengths)
    """How much of each kind of damage is removed, unless the user says otherwise."""
    reduced: bool = False
    """Whether the network runs on the host's small copy of a large frame, and not on all of it."""
    sharpens: bool = False
    """Whether it changes sound picture on purpose, so that only what its masks mark is a repair."""
    masks: bool = True
    """Whether `fuse` gives dirt and scratch masks, which the separate strengths need."""
    block: SomeFrames = 16
    """The frames that one backward pass finishes."""
    look_ahead: Frames = 4
    """The frames beyond its block at which a backward pass starts."""
    max_state_age: Annotated[int, Meta(ge=1)] | None = None
    """Frames after which the forward state is rebuilt from the last `warm_up` frames."""
    warm_up: Frames = 0
    flow_iterations: Annotated[int, Meta(ge=0, le=1000)] = 0
    """How often the engine's own motion graphs refine a flow."""
    flow_scale: Annotated[int, Meta(ge=1, le=4)] = 1
    """How many times smaller than the frames they estimate it."""
    tile: Annotated[int, Meta(ge=0, le=2**16)] = 0
    """The longest side that the stages see; larger frames run as overlapping tiles. 0: no limit."""
    window: tuple[SomeFrames, SomeFrames] | None = None
    """The length and stride of the authors' test windows; None if the model is not theirs."""
    padding: Annotated[str, Meta(pattern=r"\A(reflect|centre)\Z")] = "reflect"
    """How the authors pad: "reflect" on the right and below, or "centre" on mid-grey."""
    working_bytes: Annotated[int, Meta(ge=0, le=2**24)] = 0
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
    """All that an engine says about itself."""

    model: Name
    """The model that it belongs to, such as "dart"."""
    design: Name
    """The network that it really is. Several designs may serve one model."""
    size: Annotated[str, Meta(pattern=r"\A(compact|paper)\Z")]
    """"compact" (ours) or "paper" (the authors' network exactly)."""
    precision: Annotated[str, Meta(pattern=r"\Afp(16|32)\Z")]
    traits: Traits
    stages: Stages
    licence: str = "unstated"
    provenance: dict[str, Any] = field(default_factory=dict)
    host_stages: Stages = field(default_factory=dict)
    """Graphs that take a batch of small items, and run on the CPU in float32 with any back end."""

    @property
    def every_stage(self) -> dict[str, StageSpec]:
        return self.stages | self.host_stages
