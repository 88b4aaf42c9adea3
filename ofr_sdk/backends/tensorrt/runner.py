"""The `tensorrt` back end, with our plugins, and `tensorrt-rtx`, with the standard bodies."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Mapping
from typing import Any

from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.cuda.context import Context, Resource, find_gpu
from ofr_sdk.backends.cuda.device import DeviceRunner, Launch, Program, Slots
from ofr_sdk.backends.cuda.memory import DeviceMemory
from ofr_sdk.backends.tensorrt.log import shared_log
from ofr_sdk.backends.tensorrt.plans import Plans
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError
from ofr_sdk.plugins.driver import CudaError, call
from ofr_sdk.plugins.tensorrt_plugins import register

log = logging.getLogger(__name__)


class TensorRtRunner(DeviceRunner):
    def __init__(self, engine: Engine, backend: str, device: int) -> None:
        self.name = backend
        # Before the context, so that `auto` pays for none on a back end that is not installed.
        self.plans = Plans(engine, backend, find_gpu(device), PlanCache())
        super().__init__(engine, Context(device))
        trt = self.plans.trt
        with self.context.current():
            self._runtime = trt.Runtime(shared_log(trt).logger)
            if backend == "tensorrt":
                register(trt)

    def load(self, size: tuple[int, int]) -> Mapping[str, Program]:
        loaded = {stage: self._deserialise(stage, size) for stage in self.engine.manifest.stages}
        # The stages run one after another on one stream, so they share their scratch memory.
        scratch_size = max(plan.device_memory_size_v2 for plan, _ in loaded.values())
        scratch = self.context.buffer(scratch_size), scratch_size
        kind = _TensorRtProgram if self.name == "tensorrt" else _RtxProgram
        return {
            stage: kind(self.plans.trt, stage, plan, identity, self.memory, scratch)
            for stage, (plan, identity) in loaded.items()
        }

    def _deserialise(self, stage: str, size: tuple[int, int]) -> tuple[Any, str]:
        for source in (self.plans.get, self.plans.build):
            content = source(stage, size)
            if (plan := self._runtime.deserialize_cuda_engine(content)) is not None:
                return plan, hashlib.sha256(content).hexdigest()
            reason = shared_log(self.plans.trt).first_error()
        raise BackendError(
            f"{self.engine.name}: the plan for stage {stage} does not load: {reason}"
        )


class _Program:
    def __init__(
        self,
        trt: Any,
        stage: str,
        plan: Any,
        identity: str,
        memory: DeviceMemory,
        scratch: tuple[Resource, int],
    ) -> None:
        self.trt, self.stage, self.plan, self.identity = trt, stage, plan, identity
        self.memory, self.scratch = memory, scratch

    def _attach(self, execution: Any, inputs: Slots, outputs: Slots) -> Callable[[], None]:
        """Give an execution context its buffers, and run it once."""
        self._expect(execution is not None, "start")
        for name, slot in inputs.items():
            self._expect(execution.set_input_shape(name, slot.shape), f"take {name} {slot.shape}")
        execution.set_device_memory(self.scratch[0].handle, self.scratch[1])
        for name, slot in (inputs | outputs).items():
            dtype = self.trt.nptype(self.plan.get_tensor_dtype(name))
            shape = tuple(execution.get_tensor_shape(name))
            if (shape, dtype) != (slot.shape, slot.dtype):  # it would run over the buffer's end
                raise BackendError(
                    f"stage {self.stage} has {name} as {dtype.__name__} {shape}, but the engine's "
                    f"manifest says {slot.dtype} {slot.shape}"
                )
            self._expect(execution.set_tensor_address(name, slot.address), f"bind {name}")

        def enqueue() -> None:
            self._expect(execution.execute_async_v3(self.memory.stream), "run")

        enqueue()  # it finishes setting up in its first run, which cannot be captured
        call("cuStreamSynchronize", self.memory.stream)
        return enqueue

    def _expect(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            reason = shared_log(self.trt).first_error()
            raise BackendError(f"TensorRT cannot {action} in stage {self.stage}: {reason}")


class _TensorRtProgram(_Program):
    def bind(self, inputs: Slots, outputs: Slots) -> Callable[[], None]:
        ours = self.trt.ExecutionContextAllocationStrategy.USER_MANAGED
        enqueue = self._attach(self.plan.create_execution_context(ours), inputs, outputs)
        try:
            graph = self.memory.context.captured(self.memory.stream, enqueue)
        except (BackendError, CudaError) as error:  # loops on the device cannot be captured
            log.info("stage %s runs without a CUDA graph: %s", self.stage, error)
            return enqueue
        return Launch(enqueue, lambda: call("cuGraphLaunch", graph.handle, self.memory.stream))


class _RtxProgram(_Program):
    def bind(self, inputs: Slots, outputs: Slots) -> Callable[[], None]:
        trt, config = self.trt, self.plan.create_runtime_config()
        ours = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        config.set_execution_context_allocation_strategy(ours)
        # The lazy default changes kernels in mid-film, and so the result from run to run.
        eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = eager
        # RTX captures the graph itself, where it can, once it has compiled its kernels.
        config.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        enqueue = self._attach(self.plan.create_execution_context(config), inputs, outputs)
        enqueue()  # so that it captures now, while no other thread uses the driver
        return Launch(config, enqueue)
