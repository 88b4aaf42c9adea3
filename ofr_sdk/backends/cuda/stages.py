"""Running a stage as its parts and its scans, straight on pooled buffers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from ofr_sdk.backends.cuda.device import Launch, Slots
from ofr_sdk.backends.cuda.memory import DeviceMemory, DeviceTensor
from ofr_sdk.backends.cuda.parts import Division, Part, Scan
from ofr_sdk.engine.manifest import StageSpec
from ofr_sdk.pictures.view import Size
from ofr_sdk.plugins import kernels

Enqueue = Callable[[Slots, Slots], None]
"""Queues a part that reads the first tensors and writes the second, wherever they lie."""


class LoadedPart(Protocol):
    """A part, loaded by TensorRT or ONNX Runtime."""

    identity: str

    def shaped(self, spec: StageSpec) -> Enqueue: ...


class DividedStage:
    """A `Program` whose parts a library has loaded. It copies no tensor."""

    def __init__(
        self,
        spec: StageSpec,
        division: Division,
        loaded: Mapping[Part, LoadedPart],
        memory: DeviceMemory,
    ) -> None:
        self._outputs, self._steps = list(spec.outputs), division.steps
        self._loaded, self._memory = {part: loaded[part] for part in division.parts}, memory
        self._weights = {name: memory.upload(array) for name, array in division.weights.items()}
        self.identity = " ".join(part.identity for part in self._loaded.values())

    def at(self, size: Size) -> Launch:
        enqueues = {part: each.shaped(part.specs[size]) for part, each in self._loaded.items()}
        # After each step only what is still to be read is held, so the next can reuse the rest.
        kept = [
            {*self._outputs, *(name for step in self._steps[index + 1 :] for name in step.inputs)}
            for index in range(len(self._steps))
        ]

        def launch(inputs: Slots) -> Slots:
            tensors = inputs | self._weights
            for step, needed in zip(self._steps, kept, strict=True):
                given = [tensors[name] for name in step.inputs]
                if isinstance(step, Scan):
                    made = {step.output: self._scan(given)}
                else:
                    specs = step.specs[size].outputs.items()
                    made = {n: self._memory.empty(s.shape_at(*size), s.dtype) for n, s in specs}
                    enqueues[step](dict(zip(step.inputs, given, strict=True)), made)
                tensors = {name: t for name, t in (tensors | made).items() if name in needed}
            return tensors

        return launch

    def _scan(self, inputs: list[DeviceTensor]) -> DeviceTensor:
        u, _, step_weight, _, decay_rate, _ = inputs
        rank, states = step_weight.shape[-1], decay_rate.shape[-1]
        result = self._memory.empty(u.shape, u.dtype)
        workspace = self._memory.empty((kernels.scan_workspace(u.shape, states),), np.uint8)
        addresses, half = [tensor.address for tensor in (*inputs, result)], u.dtype == np.float16
        stream = self._memory.stream
        kernels.selective_scan(addresses, workspace.address, u.shape, half, rank, states, stream)
        return result
