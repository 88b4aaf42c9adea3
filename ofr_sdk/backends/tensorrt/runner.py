"""The `tensorrt` back end, with our plugins, and `tensorrt-rtx`, with our scan between plans."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.cuda.context import Context, Resource, find_gpu
from ofr_sdk.backends.cuda.device import DeviceRunner, Program, Slots
from ofr_sdk.backends.cuda.parts import Part
from ofr_sdk.backends.cuda.stages import DividedStage, Enqueue
from ofr_sdk.backends.tensorrt.log import shared_log
from ofr_sdk.backends.tensorrt.plans import Plans
from ofr_sdk.engine import Engine
from ofr_sdk.engine.manifest import StageSpec
from ofr_sdk.errors import BackendError
from ofr_sdk.pictures.view import Size
from ofr_sdk.plugins.tensorrt_plugins import register


class TensorRtRunner(DeviceRunner):
    def __init__(self, engine: Engine, backend: str, device: int) -> None:
        self.name = backend
        # Before the context, so that `auto` pays for none on a back end that is not installed.
        self.plans = Plans(engine, backend, find_gpu(device), PlanCache())
        super().__init__(engine, Context(device))
        trt = self.plans.trt
        with self.context.current():
            try:
                self._runtime = trt.Runtime(shared_log(trt).logger)
            except TypeError as error:  # how the bindings report a null pointer
                reason = shared_log(trt).first_error()
                raise BackendError(f"the {backend} back end does not start: {reason}") from error
            if backend == "tensorrt":
                register(trt)

    def another(self) -> TensorRtRunner:
        with self.context.current():  # whichever thread asks
            return TensorRtRunner(self.engine, self.name, self.context.gpu.ordinal)

    def load(self, size: Size) -> Mapping[str, Program]:
        divisions = self.plans.divisions(size)
        plans = {part: self._deserialise(part) for d in divisions.values() for part in d.parts}
        # The plans run one after another on one stream, so they share their scratch memory.
        scratch_size = max(plan.device_memory_size_v2 for plan, _ in plans.values())
        scratch = self.context.buffer(scratch_size), scratch_size
        kind = _Plan if self.name == "tensorrt" else _RtxPlan
        loaded = {
            part: kind(self.plans, part.name, plan, identity, self.memory.stream, scratch)
            for part, (plan, identity) in plans.items()
        }
        return {
            stage: DividedStage(self.engine.manifest.stages[stage], division, loaded, self.memory)
            for stage, division in divisions.items()
        }

    def _deserialise(self, part: Part) -> tuple[Any, str]:
        for source in (self.plans.get, self.plans.build):
            content = source(part)
            if (plan := self._runtime.deserialize_cuda_engine(content)) is not None:
                return plan, hashlib.sha256(content).hexdigest()
            reason = shared_log(self.plans.trt).first_error()
        raise BackendError(
            f"{self.engine.name}: the plan for stage {part.name} does not load: {reason}"
        )


@dataclass
class _Plan:
    """A loaded plan. It runs without a CUDA graph, which would fix where its tensors lie."""

    plans: Plans
    name: str
    plan: Any
    identity: str
    stream: int
    scratch: tuple[Resource, int]

    def shaped(self, spec: StageSpec) -> Enqueue:
        ours = self.plans.trt.ExecutionContextAllocationStrategy.USER_MANAGED
        return self._attach(self.plan.create_execution_context(ours), spec)

    def _attach(self, execution: Any, spec: StageSpec) -> Enqueue:
        """Give an execution context its shapes and its scratch memory."""
        self._expect(execution is not None, "start")
        for name, tensor in spec.inputs.items():
            self._expect(execution.set_input_shape(name, tensor.shape), f"take {name} as {tensor}")
        execution.set_device_memory(self.scratch[0].handle, self.scratch[1])
        for name, tensor in (spec.inputs | spec.outputs).items():
            dtype = self.plans.trt.nptype(self.plan.get_tensor_dtype(name)).__name__
            shape = tuple(execution.get_tensor_shape(name))
            if (shape, dtype) != (tensor.shape, tensor.dtype):  # it would overrun the buffer
                raise BackendError(f"stage {self.name} has {name} as {dtype} {shape}, not {tensor}")

        def enqueue(inputs: Slots, outputs: Slots) -> None:
            for name, slot in (inputs | outputs).items():
                self._expect(execution.set_tensor_address(name, slot.address), f"bind {name}")
            self._expect(execution.execute_async_v3(self.stream), "run")

        return enqueue

    def _expect(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            reason = shared_log(self.plans.trt).first_error()
            raise BackendError(f"TensorRT cannot {action} in stage {self.name}: {reason}")


class _RtxPlan(_Plan):
    """TensorRT-RTX compiles a plan's kernels at its first run. They are cached beside the plan."""

    def shaped(self, spec: StageSpec) -> Enqueue:
        trt, gpu, config = self.plans.trt, self.plans.gpu, self.plan.create_runtime_config()
        assert gpu
        ours = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        config.set_execution_context_allocation_strategy(ours)
        # The lazy default changes kernels in mid-film, and so the result from run to run.
        eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = eager
        config.cuda_graph_strategy = trt.CudaGraphStrategy.DISABLED
        entry = f"{self.name}-kernels", [self.identity, gpu.name, gpu.driver, repr(spec)]
        kernels, stored = config.create_runtime_cache(), self.plans.cache.read(*entry)
        cached = bool(stored) and kernels.deserialize(stored)
        shared_log(trt).errors.clear()  # a cache that it refuses is only made again
        self._expect(config.set_runtime_cache(kernels), "keep its kernels")
        self._in_use = config, kernels  # the context keeps only pointers to them
        run = self._attach(self.plan.create_execution_context(config), spec)

        def enqueue(inputs: Slots, outputs: Slots) -> None:
            nonlocal cached
            run(inputs, outputs)
            if not cached:
                cached = True
                self.plans.cache.write(*entry, bytes(kernels.serialize()))

        return enqueue
