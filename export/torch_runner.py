"""A network as an `Engine`, run through torch with no export."""

from __future__ import annotations

import copy
import hashlib
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from ofr_sdk.backends.base import HostStage, LiveEngine, Runner
from ofr_sdk.backends.requirements import require_gpu
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.errors import BackendError, EngineError
from ofr_sdk.export.graphs import host_stages
from ofr_sdk.export.graphs.describe import describe
from ofr_sdk.training.networks.base import Network

log = logging.getLogger(__name__)


class TorchEngine(LiveEngine):
    """Pass it to `Restorer` as any other engine. It serves the back ends "cuda" and "cpu".

    `source` is a network, which is copied, or the path of one of our checkpoints. `fp16` applies on
    a GPU; the CPU always computes in float32.
    """

    def __init__(self, source: Network | str | os.PathLike[str], fp16: bool = True) -> None:
        if isinstance(source, Network):
            network, name = copy.deepcopy(source), f"{source.size} {source.model}"
        else:
            from ofr_sdk.training.checkpoint import load

            network, name = load(os.fspath(source)), str(source)
        self.network = network.cpu().float().eval().requires_grad_(False)
        on_host = host_stages.host_specs(self.network)
        super().__init__(replace(describe(self.network, fp16), host_stages=on_host), {}, name)

    def open(self, backend: str, device: int) -> Runner:
        if backend == "auto":
            backend = "cuda" if torch.cuda.is_available() else "cpu"
            log.info("back end: %s, through torch", backend)
        if backend == "cpu":
            return TorchCpuRunner(self)
        if backend != "cuda":
            raise BackendError(f"{backend} needs a .ofr engine; make one with ofr-export")
        require_gpu("the cuda back end")
        from ofr_sdk.export.live.cuda import TorchCudaRunner

        return TorchCudaRunner(self, device)

    def host_stage(self, stage: str) -> HostStage:
        return partial(host_stages.call, self.network.host_stages()[stage])

    @cached_property
    def sha256(self) -> str:
        """A hash of the manifest and the weights."""
        digest = hashlib.sha256(repr((self.manifest, self.network.config)).encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        raise EngineError(f"{self.name} has no graphs to save; make a .ofr file with ofr-export")


class TorchCpuRunner(Runner):
    """Plain torch in float32: the reference for the GPU runner's self-check."""

    name = "torch-cpu"

    def __init__(self, engine: TorchEngine) -> None:
        super().__init__(engine)
        self._network = engine.network

    def upload(self, array: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32)

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.array(tensor.numpy(), order="C")

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        with torch.inference_mode():
            results = self._network.run(stage, tensors)
        return {name: results[name] for name in self.engine.manifest.stages[stage].outputs}
