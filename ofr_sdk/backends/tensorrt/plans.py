"""TensorRT plans for an engine's graphs: found in the cache, or built into it."""

from __future__ import annotations

import hashlib
import json
import logging
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.cuda.parts import Division, Part, divide
from ofr_sdk.backends.requirements import require, require_gpu
from ofr_sdk.backends.tensorrt.turing import with_half_products
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError

if TYPE_CHECKING:
    from ofr_sdk.backends.cuda.context import Gpu

MODULE_OF = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx"}
TURING = 75
REPORTED_LINES = 3
"""Of what a failed build printed. All of it goes to the log, at the DEBUG level."""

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

    def divisions(self, size: tuple[int, int]) -> dict[str, Division]:
        """Each stage's parts at this padded size. Full TensorRT keeps the scans, as plugins."""
        at_scans, stages = self.backend != "tensorrt", self.engine.manifest.stages
        divisions = {stage: divide(self.engine, stage, size, at_scans) for stage in stages}
        if self._target.get("turing"):
            for steps in (division.steps for division in divisions.values()):
                steps[:] = [with_half_products(s) if isinstance(s, Part) else s for s in steps]
        return divisions

    def path(self, part: Part) -> Path:
        return self.cache.path(*self._entry(part))

    def get(self, part: Part) -> bytes:
        """A part's plan."""
        return self.cache.read(*self._entry(part)) or self.build(part)

    def build(self, part: Part) -> bytes:
        """Build a part's plan anew, and cache it."""
        label, key = self._entry(part)
        stages, (height, width) = list(self.engine.manifest.stages), max(part.specs)
        subject = f"the {self.backend} plan for stage {part.name} at {width}x{height}"
        # A warning, because that shows with no logging set up, and a build can take minutes.
        log.warning("building %s (%d of %d)", subject, stages.index(part.stage) + 1, len(stages))
        try:
            plan = run_builder(part.graph, key | {"device": self.gpu and self.gpu.ordinal})
        except BackendError as error:
            raise BackendError(f"{self.engine.name}: cannot build {subject}: {error}") from error
        self.cache.write(label, key, plan)
        return plan

    def _entry(self, part: Part) -> tuple[str, dict[str, Any]]:
        ends = part.specs[min(part.specs)], part.specs[max(part.specs)]
        shapes = {name: [spec.inputs[name].shape for spec in ends] for name in part.inputs}
        graph, (height, width) = hashlib.sha256(part.graph).hexdigest(), max(part.specs)
        return f"{part.name}-{width}x{height}", self._target | {"graph": graph, "shapes": shapes}


def run_builder(graph: bytes, request: dict[str, Any]) -> bytes:
    """Build in a process of its own: a builder can abort, and it keeps the memory that it took."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "plan"
        module = [sys.executable, "-P", "-m", "ofr_sdk.backends.tensorrt.builder"]
        done = subprocess.run(
            [*module, json.dumps(request), output], input=graph, capture_output=True
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            log.debug("the builder said: %s", said)
            crashed = [f"the builder was ended by signal {-done.returncode}"] * (
                done.returncode < 0
            )
            raise BackendError("; ".join(crashed + _telling_lines(said)))
        return output.read_bytes()


def _telling_lines(output: str) -> list[str]:
    """The first errors, such as a plugin's exception, and the last line, which is their result."""
    lines = list(dict.fromkeys(line.strip() for line in output.splitlines() if line.strip()))
    errors = [line for line in lines[:-1] if re.search(r"(Error|Exception)\b|\[ERROR", line)]
    return errors[: REPORTED_LINES - 1] + lines[-1:]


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
