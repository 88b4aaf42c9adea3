"""What the GPU back ends share: fixed bindings, pooled tensors and the self-check."""

from __future__ import annotations

import logging
import weakref
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.memory import DeviceMemory, DeviceTensor
from ofr_sdk.backends.self_check import probe_size, self_check
from ofr_sdk.engine import Engine
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.errors import EngineError
from ofr_sdk.plugins.driver import call

Slots = dict[str, DeviceTensor]

log = logging.getLogger(__name__)


class Program(Protocol):
    """One stage, loaded on the GPU."""

    identity: str
    """Differs whenever the code that would run differs."""

    def bind(self, inputs: Slots, outputs: Slots) -> Callable[[], None]:
        """A function that queues the stage on these buffers, on the compute stream."""


@dataclass
class Launch:
    needs: object
    """What must outlive the function, such as the owner of memory that a CUDA graph reads."""
    function: Callable[[], None]

    def __call__(self) -> None:
        self.function()


class _Binding(NamedTuple):
    inputs: Slots
    outputs: Slots
    launch: Callable[[], None]
    held: weakref.WeakValueDictionary[str, DeviceTensor]
    """The tensor that each input buffer last took."""


class DeviceRunner(Runner):
    """Runs each stage on buffers that never move, which a CUDA graph needs.

    Tensors are copied in from the pool and out to it, on the device.
    """

    concurrent = True

    def __init__(self, engine: Engine, context: Context) -> None:
        super().__init__(engine)
        self.context = context
        self.cache = PlanCache()
        with context.current():
            self.memory = DeviceMemory(context)
            self._room = int(call("cuMemGetInfo")[0])
        self._bindings: dict[str, _Binding] = {}
        self._keep: DeviceTensor | None = None
        context.when_dropped(self, _unbind, self.memory, self._bindings)

    @abstractmethod
    def load(self, size: tuple[int, int]) -> Mapping[str, Program]:
        """Every stage, able to run at this size and at its `probe_size`."""

    def prepare(self, height: int, width: int) -> None:
        """Build or load the stages, and check them if this GPU has not run them before."""
        size = (height, width)
        if size == self.size:
            return
        self.size = (0, 0)
        with self.context.current():
            _unbind(self.memory, self._bindings)
            programs = self.load(size)
            gpu, probe = self.context.gpu, probe_size(self.engine.manifest, size)
            subject = [gpu.name, gpu.driver, probe, [p.identity for p in programs.values()]]
            unchecked = not self.cache.has_passed(subject)
            try:
                if unchecked:
                    log.info("checking the %s back end against the CPU", self.name)
                    self._bind(programs, probe)
                    self_check(self, probe)
                    self.cache.record_pass(subject)
                if not unchecked or probe != size:
                    self._bind(programs, size)
            except BaseException:
                _unbind(self.memory, self._bindings)
                raise
        self.size = size

    def free_memory(self) -> int:
        """As it was on opening, since what this runner has taken since then is its own to reuse."""
        return self._room

    def upload(self, array: np.ndarray) -> Tensor:
        with self.context.current():
            return self.memory.upload(array)

    def download(self, tensor: Tensor) -> np.ndarray:
        with self.context.current():
            return self.memory.download(tensor)

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        inputs, outputs, launch, held = self._bindings[stage]
        memory = self.memory
        with self.context.current(), memory.lock:
            for name, slot in inputs.items():
                given = tensors[name]
                if held.get(name) is given:  # RAFT's loop offers the same gigabytes 24 times
                    continue
                if (given.shape, given.dtype) != (slot.shape, slot.dtype):
                    raise EngineError(
                        f"{self.engine.name}: stage {stage} takes {name} as {slot.dtype} "
                        f"{slot.shape}, but was given {given.dtype} {given.shape}"
                    )
                call("cuMemcpyDtoDAsync", slot.address, given.address, slot.nbytes, memory.stream)
                held[name] = given
            launch()
            return {name: memory.copy(s.address, s.shape, s.dtype) for name, s in outputs.items()}

    def start(self, direction: str, frame: Tensor) -> Tensors:
        state = self._bindings[direction].outputs
        with self.context.current():
            zeros = {name: self.memory.zeros(s.shape, s.dtype) for name, s in state.items()}
            return zeros | {"keep": self.memory.zeros((1, 1, 1, 1), np.float32)}

    def keep(self, frame: Tensor) -> Tensor:
        if self._keep is None:
            self._keep = super().keep(frame)
        return self._keep

    def _bind(self, programs: Mapping[str, Program], size: tuple[int, int]) -> None:
        _unbind(self.memory, self._bindings)
        for stage, spec in self.engine.manifest.stages.items():
            inputs, outputs = (
                {name: self.memory.zeros(s.shape_at(*size), s.dtype) for name, s in specs.items()}
                for specs in (spec.inputs, spec.outputs)
            )
            launch = programs[stage].bind(inputs, outputs)
            self._bindings[stage] = _Binding(inputs, outputs, launch, weakref.WeakValueDictionary())


def _unbind(memory: DeviceMemory, bindings: dict[str, Any]) -> None:
    call("cuStreamSynchronize", memory.stream)  # nothing may be destroyed under queued work
    bindings.clear()
    memory.release()
