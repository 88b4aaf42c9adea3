"""TensorRT plans for an engine's graphs: found in the cache, or built into it."""

from __future__ import annotations

import hashlib
import json
import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.requirements import require, require_gpu
from ofr_sdk.backends.self_check import probe_size
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError

if TYPE_CHECKING:
    from ofr_sdk.backends.cuda.context import Gpu

MODULE_OF = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx"}
TURING = 75

log = logging.getLogger(__name__)


class Plans:
    """The plans of one engine for one back end. `gpu` may be None for tensorrt-rtx."""

    def __init__(self, engine: Engine, backend: str, gpu: Gpu | None, cache: PlanCache) -> None:
        self.engine, self.backend, self.gpu, self.cache = engine, backend, gpu, cache
        self.trt = require(MODULE_OF[backend], f"the {backend} back end")
        self._target: dict[str, Any] = {"backend": backend, "version": self.trt.__version__}
        if backend == "tensorrt":
            from ofr_sdk.plugins.compiler import sources_digest

            assert gpu
            self._target |= {"gpu": [gpu.name, gpu.architecture], "plugins": sources_digest()}
        elif gpu and not hasattr(self.trt.ComputeCapability, f"SM{gpu.architecture}"):
            raise BackendError(
                f"TensorRT-RTX has no target for {gpu.name} (sm_{gpu.architecture}); "
                "use the tensorrt back end"
            )
        else:  # one plan serves every later GPU, but Turing has to be asked for
            self._target |= {"turing": bool(gpu and gpu.architecture == TURING)}

    def path(self, stage: str, size: tuple[int, int]) -> Path:
        return self.cache.path(*self._entry(stage, size))

    def get(self, stage: str, size: tuple[int, int]) -> bytes:
        """A stage's plan for this padded size."""
        return self.cache.read(*self._entry(stage, size)) or self.build(stage, size)

    def build(self, stage: str, size: tuple[int, int]) -> bytes:
        """Build a stage's plan anew, and cache it."""
        label, key = self._entry(stage, size)
        stages = list(self.engine.manifest.stages)
        subject = f"the {self.backend} plan for stage {stage} at {size[1]}x{size[0]}"
        # A warning, because that shows with no logging set up, and a build can take minutes.
        log.warning("building %s (%d of %d)", subject, stages.index(stage) + 1, len(stages))
        request = key | {"device": self.gpu and self.gpu.ordinal}
        try:
            plan = run_builder(self.engine.graphs[stage], request)
        except BackendError as error:
            raise BackendError(f"{self.engine.name}: cannot build {subject}: {error}") from error
        self.cache.write(label, key, plan)
        return plan

    def _entry(self, stage: str, size: tuple[int, int]) -> tuple[str, dict[str, Any]]:
        manifest = self.engine.manifest
        sizes = probe_size(manifest, size), size
        shapes = {
            name: [spec.shape_at(*each) for each in sizes]
            for name, spec in manifest.stages[stage].inputs.items()
        }
        graph = hashlib.sha256(self.engine.graphs[stage]).hexdigest()
        return f"{stage}-{size[1]}x{size[0]}", self._target | {"graph": graph, "shapes": shapes}


def run_builder(graph: bytes, request: dict[str, Any]) -> bytes:
    """Build in a process of its own: a builder can abort, and it keeps the memory that it took."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "plan"
        module = [sys.executable, "-P", "-m", "ofr_sdk.backends.tensorrt.builder"]
        done = subprocess.run(
            [*module, json.dumps(request), output], input=graph, capture_output=True
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            crashed = f"the builder was ended by signal {-done.returncode}. {said}".strip()
            raise BackendError(crashed if done.returncode < 0 else said)
        return output.read_bytes()


def build_target(backend: str, device: int) -> Gpu | None:
    """The GPU to build for. TensorRT-RTX plans are portable, so they can be built without one."""
    try:
        require_gpu(f"the {backend} back end")
        from ofr_sdk.backends.cuda.context import find_gpu

        return find_gpu(device)
    except BackendError:
        if backend == "tensorrt" or device:
            raise
        return None
