"""A network's stages as CUDA graphs with our kernels, on the GPU back ends' buffers and stream.

Launching each of torch's operators from Python costs far more than copying a tensor on the device.
So here, unlike in the other back ends, a stage has fixed buffers, which a CUDA graph needs.
"""

from __future__ import annotations

import copy
import gc
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.device import DeviceRunner, Launch, Program, Slots
from ofr_sdk.backends.cuda.memory import DeviceMemory, DeviceTensor
from ofr_sdk.engine.manifest import StageSpec
from ofr_sdk.errors import BackendError
from ofr_sdk.export.live import kernels as torch_kernels
from ofr_sdk.export.live.folding import ConstantFolding
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.pictures.view import Size
from ofr_sdk.plugins.driver import call
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.layers import operators
from ofr_sdk.training.networks.layers.mamba import MambaBlock
from ofr_sdk.training.networks.layers.mgfe import MGFE


class TorchCudaRunner(DeviceRunner):
    name = "torch-cuda"
    engine: TorchEngine

    def __init__(self, engine: TorchEngine, device: int) -> None:
        if not torch.cuda.is_available():
            raise BackendError(f"torch {torch.__version__} finds no GPU; install its CUDA build")
        super().__init__(engine, Context(device, primary=True))
        with self.context.current():
            self._stream = torch.cuda.ExternalStream(self.memory.stream, device)
            self._network = _tuned(engine).to(self._stream.device)
            torch.cuda.synchronize(device)  # the weights went by torch's stream, not ours

    def another(self) -> TorchCudaRunner:
        return TorchCudaRunner(self.engine, self.context.gpu.ordinal)

    def load(self, size: Size) -> Mapping[str, Program]:
        identity = f"torch {torch.__version__} {self.engine.sha256}"
        half = self.engine.manifest.precision == "fp16"
        pool = _Pool()
        return {
            stage: _Stage(
                identity, self._network, stage, spec, half, self.memory, self._stream, pool
            )
            for stage, spec in self.engine.manifest.stages.items()
        }


def _tuned(engine: TorchEngine) -> Network:
    """A copy of the network, with its layers in the forms that are fastest on a GPU."""
    network = copy.deepcopy(engine.network)
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Conv2d):  # the layout that tensor cores read
            module.to(memory_format=torch.channels_last)
        elif isinstance(module, nn.LayerNorm):
            network.set_submodule(name, torch_kernels.LayerNorm(module))
        elif isinstance(module, MambaBlock | MGFE) and engine.manifest.precision == "fp16":
            for parameter in module.parameters(recurse=False):  # float32 would widen the tokens
                parameter.data = parameter.half()
    return network


@contextmanager
def _no_collection() -> Iterator[None]:
    """Collecting a dropped runner frees memory and waits for a stream, which ends a capture."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Pool:
    """Scratch memory for graphs that run one at a time and leave no result in it."""

    def __init__(self) -> None:
        self.handle = torch.cuda.graph_pool_handle()
        self.first: Any = None
        """torch gives up a pool with its last graph, and then refuses the handle."""


@dataclass
class _Stage:
    identity: str
    network: Network
    stage: str
    spec: StageSpec
    half: bool
    memory: DeviceMemory
    stream: Any
    pool: _Pool

    def at(self, size: Size) -> Launch:
        memory = self.memory
        inputs, outputs = (
            {name: memory.zeros(s.shape_at(*size), s.dtype) for name, s in specs.items()}
            for specs in (self.spec.inputs, self.spec.outputs)
        )
        replay = self._captured(inputs, outputs)
        held: weakref.WeakValueDictionary[str, DeviceTensor] = weakref.WeakValueDictionary()

        def transfer(source: DeviceTensor, target: DeviceTensor) -> DeviceTensor:
            call("cuMemcpyDtoDAsync", target.address, source.address, source.nbytes, memory.stream)
            return target

        def launch(given: Slots) -> Slots:
            for name, slot in inputs.items():
                if held.get(name) is not given[name]:  # RAFT offers the same gigabytes 24 times
                    held[name] = given[name]
                    transfer(given[name], slot)
            replay()
            return {n: transfer(s, memory.empty(s.shape, s.dtype)) for n, s in outputs.items()}

        return launch

    def _captured(self, inputs: Slots, outputs: Slots) -> Callable[[], None]:
        device = self.stream.device
        given, wanted = (
            {name: torch.as_tensor(slot, device=device) for name, slot in slots.items()}
            for slots in (inputs, outputs)
        )

        folding = ConstantFolding(self.network)

        def step() -> None:
            with (
                torch.no_grad(),
                # Cached casts of the weights would be freed under the graph.
                torch.autocast(device.type, torch.float16, self.half, cache_enabled=False),
                torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
                operators.replaced(torch_kernels.selective_scan, torch_kernels.flow_warp),
                folding,
            ):
                results = self.network.run(self.stage, given)
                for name, slot in wanted.items():
                    slot.copy_(results[name])

        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.stream(self.stream):
                step()  # compiling kernels and setting up libraries cannot be captured
                capture = torch.cuda.graph(graph, self.pool.handle, self.stream, "thread_local")
                with _no_collection(), capture:
                    step()
        except torch.OutOfMemoryError as error:
            raise BackendError(f"stage {self.stage} does not fit in the GPU's memory") from error
        self.pool.first = self.pool.first or graph

        def replay() -> None:
            with torch.cuda.stream(self.stream):
                graph.replay()

        self._constants = folding  # the graph reads them
        return replay
