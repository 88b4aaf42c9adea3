"""A network's stages as CUDA graphs with our kernels, on the GPU back ends' buffers and stream."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ofr_sdk.backends.context import Context
from ofr_sdk.backends.device import DeviceRunner, Program, Slots
from ofr_sdk.errors import BackendError
from ofr_sdk.export import torch_kernels
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.plugins.compiler import sources_digest
from ofr_sdk.training.networks import operators
from ofr_sdk.training.networks.base import Network


class TorchCudaRunner(DeviceRunner):
    name = "torch-cuda"
    engine: TorchEngine

    def __init__(self, engine: TorchEngine, device: int) -> None:
        if not torch.cuda.is_available():
            raise BackendError(f"torch {torch.__version__} finds no GPU; install its CUDA build")
        super().__init__(engine, Context(device, primary=True))
        with self.context.current():
            self._stream = torch.cuda.ExternalStream(self.memory.stream, device)
            self._network = copy.deepcopy(engine.network).to(self._stream.device)
            for module in self._network.modules():
                if isinstance(module, nn.Conv2d):  # the layout that tensor cores read
                    module.to(memory_format=torch.channels_last)
            torch.cuda.synchronize(device)  # the weights went by torch's stream, not ours

    def load(self, size: tuple[int, int]) -> Mapping[str, Program]:
        identity = f"torch {torch.__version__} {self.engine.sha256} {sources_digest()}"
        half = self.engine.manifest.precision == "fp16"
        pool = _Pool()
        return {
            stage: _Stage(identity, self._network, stage, half, self._stream, pool)
            for stage in self.engine.manifest.stages
        }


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
    half: bool
    stream: Any
    pool: _Pool

    def bind(self, inputs: Slots, outputs: Slots) -> Callable[[], None]:
        device = self.stream.device
        given, wanted = (
            {name: torch.as_tensor(slot, device=device) for name, slot in slots.items()}
            for slots in (inputs, outputs)
        )

        def step() -> None:
            with (
                torch.no_grad(),
                # Cached casts of the weights would be freed under the graph.
                torch.autocast(device.type, torch.float16, self.half, cache_enabled=False),
                torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
                operators.replaced(torch_kernels.selective_scan, torch_kernels.flow_warp),
            ):
                results = self.network.run(self.stage, given)
                for name, slot in wanted.items():
                    slot.copy_(results[name])

        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.stream(self.stream):
                step()  # compiling kernels and setting up libraries cannot be captured
                with torch.cuda.graph(graph, self.pool.handle, self.stream, "thread_local"):
                    step()
        except torch.OutOfMemoryError as error:
            raise BackendError(f"stage {self.stage} does not fit in the GPU's memory") from error
        self.pool.first = self.pool.first or graph

        def launch() -> None:
            with torch.cuda.stream(self.stream):
                graph.replay()

        return launch
