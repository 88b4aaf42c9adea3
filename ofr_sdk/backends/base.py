"""The one interface behind which every back end runs an engine's stages."""

from __future__ import annotations

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping

import numpy as np

from ofr_sdk.engine import Engine
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.errors import EngineError
from ofr_sdk.repair.pixels import Pixels

_OTHER_SIZES = 3  # that stay loaded: chroma's, and those of one picture area
HostStage = Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]


class Runner(ABC):
    """An engine, loaded on a device.

    Tensors are opaque and stay on the device between stages. A tensor that a runner returns is
    never overwritten while the caller holds it.
    """

    name: str
    concurrent = False
    """Whether several threads may call it at once."""
    any_size = False
    """Whether a new size costs so little that each picture area is worth one."""
    pixels = Pixels()
    """The operations on full-size frames."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.size = (0, 0)
        self.finding_flow = threading.Lock()
        """Held by the thread that has a flow's correlation volumes on the device."""
        self._host_stages: dict[str, HostStage] = {}
        self._others: dict[tuple[int, int], Runner] = {}

    def at(self, size: tuple[int, int]) -> Runner:
        """This runner if it is prepared for this size, or else another that is."""
        if size == self.size:
            return self
        other = self._others.pop(size, None)
        if other is None:
            other = self.another()
            other.prepare(*size)
        self._others = dict([*self._others.items(), (size, other)][-_OTHER_SIZES:])
        return other

    def another(self) -> Runner:
        """A runner of the same engine on the same device, to be prepared for its own size."""
        other = copy.copy(self)
        other._others = {}
        return other

    def prepare(self, height: int, width: int) -> None:
        """Get ready for frames of this padded size. Called before each stream."""
        self.size = (height, width)

    def free_memory(self) -> int | None:
        """The bytes on its device that it may use; None if its tensors live on the host."""
        return None

    @abstractmethod
    def upload(self, array: np.ndarray) -> Tensor: ...

    @abstractmethod
    def download(self, tensor: Tensor) -> np.ndarray:
        """A host array that the caller may keep."""

    @abstractmethod
    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        """Run a stage on those of `tensors` that it names."""

    def host_stage(self, stage: str) -> HostStage | None:
        """One of the engine's host stages, as a function of named arrays; None if it has none."""
        if stage in self.engine.manifest.host_stages and stage not in self._host_stages:
            if isinstance(self.engine, LiveEngine):
                self._host_stages[stage] = self.engine.host_stage(stage)
            else:
                from ofr_sdk.backends.cpu.host import load_host_stage

                self._host_stages[stage] = load_host_stage(self.engine, stage)
        return self._host_stages.get(stage)

    def picture(self, result: Tensors) -> np.ndarray:
        """A result's (C, H, W) picture on the host. Raises EngineError unless it is finite."""
        picture = self.download(result["picture"])[0]
        if not np.isfinite([picture.min(), picture.max()]).all():
            raise EngineError(f"{self.engine.name}: the {self.name} back end gave NaN or infinity")
        return picture

    def inputs(self, stage: str) -> Collection[str]:
        spec = self.engine.manifest.stages.get(stage)
        return spec.inputs if spec else ()

    def taken(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        """Those of `tensors` that a stage names. Raises EngineError if one is not on offer."""
        try:
            return {name: tensors[name] for name in self.inputs(stage)}
        except KeyError as error:
            raise EngineError(
                f"{self.engine.name}: stage {stage} takes {error}, which nothing gives it"
            ) from None

    def start(self, direction: str, frame: Tensor) -> Tensors:
        specs = self.engine.manifest.stages[direction].outputs
        zeros = {name: np.zeros(s.shape_at(*self.size), s.dtype) for name, s in specs.items()}
        zeros["keep"] = np.zeros((1, 1, 1, 1), np.float32)
        return {name: self.upload(array) for name, array in zeros.items()}

    def keep(self, frame: Tensor) -> Tensor:
        return self.upload(np.ones((1, 1, 1, 1), np.float32))


class Wrapper(Runner):
    """A runner that passes everything on to another."""

    def __init__(self, inner: Runner) -> None:
        super().__init__(inner.engine)
        self.wrap(inner)

    def wrap(self, inner: Runner) -> None:
        self.inner, self.engine = inner, inner.engine
        self.name, self.concurrent = inner.name, inner.concurrent
        self.any_size, self.pixels = inner.any_size, inner.pixels
        self._others = {}

    def prepare(self, height: int, width: int) -> None:
        self.inner.prepare(height, width)
        super().prepare(height, width)

    def free_memory(self) -> int | None:
        return self.inner.free_memory()

    def upload(self, array: np.ndarray) -> Tensor:
        return self.inner.upload(array)

    def download(self, tensor: Tensor) -> np.ndarray:
        return self.inner.download(tensor)

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        return self.inner.run(stage, tensors)

    def start(self, direction: str, frame: Tensor) -> Tensors:
        return self.inner.start(direction, frame)

    def keep(self, frame: Tensor) -> Tensor:
        return self.inner.keep(frame)


class LiveEngine(Engine, ABC):
    """An engine that holds a network in place of graphs, and so brings its own runner."""

    @abstractmethod
    def open(self, backend: str, device: int) -> Runner:
        """Raises BackendError for a back end that it cannot serve."""

    @abstractmethod
    def host_stage(self, stage: str) -> HostStage: ...
