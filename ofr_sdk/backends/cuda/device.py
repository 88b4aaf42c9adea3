"""What every GPU back end shares: pooled tensors on one stream, and the self-check."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.memory import DeviceMemory, DeviceTensor
from ofr_sdk.backends.cuda.pixels import DevicePixels
from ofr_sdk.backends.self_check import REVISION, self_check
from ofr_sdk.backends.sizes import probe_size
from ofr_sdk.engine import Engine
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.errors import EngineError
from ofr_sdk.pictures.view import Size
from ofr_sdk.plugins.compiler import sources_digest
from ofr_sdk.plugins.driver import call

Slots = dict[str, DeviceTensor]
Launch = Callable[[Slots], Slots]
"""Queues a stage on these inputs, and returns new tensors that will hold its outputs."""

log = logging.getLogger(__name__)


class Program(Protocol):
    """One stage, loaded on the GPU."""

    identity: str
    """Differs whenever the code that would run differs."""

    def at(self, size: Size) -> Launch:
        """The stage, ready for frames of this size."""


class DeviceRunner(Runner):
    """A runner whose tensors are `DeviceTensor`s. It is checked before it sees any film."""

    concurrent = True

    def __init__(self, engine: Engine, context: Context) -> None:
        super().__init__(engine)
        self.context = context
        self.cache = PlanCache()
        with context.current():
            self.memory = DeviceMemory(context)
            self._room = int(call("cuMemGetInfo")[0])
        self.pixels = DevicePixels(self.memory)
        self._launches: dict[str, Launch] = {}
        self._keep: DeviceTensor | None = None
        context.when_dropped(self, _unload, self.memory, self._launches)

    @abstractmethod
    def another(self) -> DeviceRunner:
        """It has a stream of its own, so that it can be prepared while this one works."""

    @abstractmethod
    def load(self, size: Size) -> Mapping[str, Program]:
        """Every stage, able to run at this size and at its `probe_size`."""

    def prepare(self, height: int, width: int) -> None:
        """Build or load the stages, check them if this GPU has not before, and run each once."""
        size = (height, width)
        if size == self.size:
            return
        with self.context.current():
            try:
                self._prepare(size)
            except BaseException:
                self.size = (0, 0)
                _unload(self.memory, self._launches)
                raise

    def free_memory(self) -> int:
        """As it was on opening, since what this runner has taken since then is its own to reuse."""
        return self._room

    def upload(self, array: np.ndarray) -> Tensor:
        return self.memory.upload(array)

    def download(self, tensor: Tensor) -> np.ndarray:
        return self.memory.download(tensor)

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        taken = self.taken(stage, tensors)
        for name, spec in self.engine.manifest.stages[stage].inputs.items():
            given, shape = taken[name], spec.shape_at(*self.size)
            if (given.shape, given.dtype) != (shape, spec.dtype):
                raise EngineError(
                    f"{self.engine.name}: stage {stage} takes {name} as {spec.dtype} {shape}, "
                    f"but was given {given.dtype} {given.shape}"
                )
        with self.memory.queueing():
            return self._launches[stage](taken)

    def start(self, direction: str, frame: Tensor) -> Tensors:
        specs = self.engine.manifest.stages[direction].outputs
        zeros = {n: self.memory.zeros(s.shape_at(*self.size), s.dtype) for n, s in specs.items()}
        return zeros | {"keep": self.memory.zeros((1, 1, 1, 1), np.float32)}

    def keep(self, frame: Tensor) -> Tensor:
        if self._keep is None:
            self._keep = super().keep(frame)
        return self._keep

    def _prepare(self, size: Size) -> None:
        _unload(self.memory, self._launches)
        programs = self.load(size)
        gpu, probe = self.context.gpu, probe_size(self.engine.manifest, size)
        code = [REVISION, sources_digest(), *(program.identity for program in programs.values())]
        subject = [gpu.name, gpu.driver, probe, code]
        unchecked = not self.cache.has_passed(subject)
        if unchecked:
            log.info("checking the %s back end against the CPU", self.name)
            self._resize(programs, probe)
            self_check(self, probe)
            self.cache.record_pass(subject)
        if not unchecked or probe != size:
            self._resize(programs, size)
            self._warm_up()

    def _resize(self, programs: Mapping[str, Program], size: Size) -> None:
        _unload(self.memory, self._launches)
        self._launches |= {stage: program.at(size) for stage, program in programs.items()}
        self.size = size

    def _warm_up(self) -> None:
        """Whatever is missing or does not fit shows now, while another back end can take over."""
        for stage, spec in self.engine.manifest.stages.items():
            specs = spec.inputs.items()
            self.run(
                stage, {n: self.memory.zeros(s.shape_at(*self.size), s.dtype) for n, s in specs}
            )
        call("cuStreamSynchronize", self.memory.stream)


def _unload(memory: DeviceMemory, launches: dict[str, Launch]) -> None:
    call("cuStreamSynchronize", memory.stream)  # nothing may be destroyed under queued work
    launches.clear()
    memory.release()
