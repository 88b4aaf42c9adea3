"""What every network is: torch stages that `engine.recurrence` can drive and export can trace."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from ofr_sdk.engine.manifest import Traits

Stage = Callable[..., dict[str, Tensor]]


class Network(nn.Module):
    """A restorer. A stage's parameter names say which tensors it takes (see `engine.recurrence`).

    A stage may return extras for the losses; export keeps only what the runtime reads.
    """

    model: str
    design: str
    """The name under which `designs.DESIGNS` builds it again."""
    size: str
    config: Any
    """A frozen dataclass from which the class builds this network again."""
    traits: Traits
    state: dict[str, tuple[int, int]]
    """Each state tensor's channels, and the factor by which it is smaller than the frame."""

    def __init__(self) -> None:
        super().__init__()
        self.corrector: nn.Module | None = None
        self.judge: nn.Module | None = None

    def own_stages(self) -> dict[str, Stage]:
        raise NotImplementedError

    def stages(self) -> dict[str, Stage]:
        return self.own_stages() | ({"correct": self.corrector} if self.corrector else {})

    def host_stages(self) -> dict[str, nn.Module]:
        """The stages that take a batch of small items, and always run on the host."""
        return {"judge": self.judge} if self.judge else {}

    def inputs(self, stage: str) -> Collection[str]:
        function = self.stages().get(stage)
        if function is None:
            return ()
        function = function.forward if isinstance(function, nn.Module) else function
        return _parameters(getattr(function, "__func__", function))

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return self.stages()[stage](**{name: tensors[name] for name in self.inputs(stage)})

    def start(self, direction: str, frame: Tensor) -> dict[str, Tensor]:
        batch, _, height, width = frame.shape
        return {"keep": frame.new_zeros(1, 1, 1, 1, dtype=torch.float32)} | {
            name: frame.new_zeros(batch, channels, height // scale, width // scale)
            for name, (channels, scale) in self.state.items()
        }

    def keep(self, frame: Tensor) -> Tensor:
        return frame.new_ones(1, 1, 1, 1, dtype=torch.float32)


@cache
def _parameters(function: Stage) -> tuple[str, ...]:
    return tuple(name for name in inspect.signature(function).parameters if name != "self")
