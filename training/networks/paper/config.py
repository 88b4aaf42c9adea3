"""The settings of the authors' networks, their ablations, and the approximations on offer."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from ofr_sdk.engine.manifest import Traits
from ofr_sdk.errors import SettingError

GATES = ("three-layer", "two-layer", "pyramid")
PRESETS: dict[str, dict[str, Any]] = {
    "mgfrofr": {"mgfe": True},
    "mambaofr": {"stochastic_depth": 0.1},
    "rtn": {"gate": "two-layer", "mask_feedback": False},
    "dart": {"gate": "pyramid", "conditioning": True},
}
# The length and stride of the windows of each model's test script, and its padding.
PUBLISHED = {
    "mgfrofr": ((30, 30), "reflect"),
    "mambaofr": ((20, 10), "centre"),
    "rtn": ((20, 10), "centre"),
    "dart": ((7, 3), "centre"),
}
# ONNX Runtime's peak for each pixel and channel of the backbone's width, as measured on the CPU.
WORKING_BYTES = {"mamba": 175, "swin": 55}
RAFT_MIN_SIZE = 128  # below it the authors' RAFT divides by zero


@dataclass(frozen=True)
class PaperConfig:
    """Build one with `of`, which starts from a paper's own settings."""

    model: str
    features: int = 16
    width: int = 64
    groups: int = 3
    depth: int = 2
    """Blocks in a group."""
    heads: int = 4
    states: int = 16
    stochastic_depth: float = 0.0
    gate: str = "three-layer"
    gate_hidden: int = 8
    """The channels that the last layer of a plain gate reads."""
    mask_feedback: bool = True
    """Whether the gate sees the last step's gate, warped."""
    conditioning: bool = False
    mgfe: bool = False
    recalibrate: bool = True
    """Off, MGFE only describes the state, for RATR. The authors call it `use_mgfe`."""
    fusion: str = "average"
    aggregation: str = "average"
    """How MGFE combines its branches' descriptors; "max" is a control of the paper's table 4."""
    tokens: int = 12
    branches: int = 3
    flow_iterations: int = 24
    flow_scale: int = 1
    """RAFT sees frames this many times smaller."""
    tile: int = 0

    @classmethod
    def of(cls, model: str, **changes: Any) -> PaperConfig:
        if unknown := changes.keys() - {field.name for field in fields(cls)}:
            raise SettingError(f"{model} has no setting {', '.join(sorted(unknown))}")
        return cls(model, **PRESETS.get(model, {}) | changes)

    def __post_init__(self) -> None:
        for name, choices in [("model", PRESETS), ("gate", GATES), ("flow_scale", (1, 2, 4))]:
            if getattr(self, name) not in choices:
                raise SettingError(
                    f"{name} is {getattr(self, name)!r}; "
                    f"it must be one of {', '.join(map(str, choices))}"
                )
        for name in ("features", "width", "groups", "depth", "heads", "states", "gate_hidden",
                     "tokens", "branches", "flow_iterations"):  # fmt: skip
            if getattr(self, name) < 1:
                raise SettingError(f"{name} is {getattr(self, name)}; it must be at least 1")
        if self.conditioning and self.scans:
            raise SettingError(f"conditioning needs a Swin backbone, which {self.model} has not")
        if self.width % self.heads and not self.scans:
            raise SettingError(f"width {self.width} does not divide into {self.heads} heads")
        traits = self.traits()
        if self.tile and (self.tile < 2 * traits.min_size or self.tile % traits.multiple):
            raise SettingError(
                f"tile is {self.tile}; it must be a multiple of {traits.multiple} "
                f"and at least {2 * traits.min_size}"
            )

    @property
    def scans(self) -> bool:
        """Whether it has the Mamba backbone and deformable alignment, rather than Swin."""
        return self.model in ("mgfrofr", "mambaofr")

    def traits(self) -> Traits:
        window, padding = PUBLISHED[self.model]
        return Traits(
            channels=3,
            value_range=(-1.0, 1.0),
            multiple=max(8 if self.scans else 16, 8 * self.flow_scale),
            min_size=RAFT_MIN_SIZE * self.flow_scale,
            motion="graphs",
            masks=False,
            # They are trained on 7 frames: 3 on each side of the middle one.
            look_ahead=3,
            warm_up=3,
            max_state_age=30,
            flow_iterations=self.flow_iterations,
            flow_scale=self.flow_scale,
            tile=self.tile,
            window=window,
            padding=padding,
            working_bytes=self.width * WORKING_BYTES["mamba" if self.scans else "swin"],
        )
