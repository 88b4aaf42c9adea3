"""The `cpu` back end: ONNX Runtime, with OpenCV for the warp."""

from __future__ import annotations

import platform
import threading
from collections.abc import Mapping

import numpy as np
import onnxruntime as ort

from ofr_sdk.analysis.flow import warp
from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.cpu.host import failure
from ofr_sdk.backends.cpu.scan import with_cpu_scan
from ofr_sdk.backends.probe import made_up
from ofr_sdk.engine import Engine
from ofr_sdk.engine.recurrence import Tensor, Tensors

SMALL_PIXELS = 100_000
"""Below this, neither loading the graphs for one size nor splitting an operator repays its cost."""
LARGE_PIXELS = 4_000_000
"""Above this, memory matters more than time."""


class CpuRunner(Runner):
    """Its tensors are NumPy arrays. Its results do not depend on `threads`."""

    name = "cpu"
    concurrent = any_size = True

    def __init__(self, engine: Engine, threads: int = 1) -> None:
        super().__init__(engine)
        self._threads = threads
        self._load(None)

    def prepare(self, height: int, width: int) -> None:
        super().prepare(height, width)
        # A paper-size stage is slow enough to be worth it at any size.
        worth_it = height * width >= SMALL_PIXELS or self.engine.manifest.size == "paper"
        size = (height, width) if worth_it else None
        if size != self._loaded_for:
            self._load(size)

    def upload(self, array: np.ndarray) -> Tensor:
        return array

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor)

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        taken = self.taken(stage, tensors)
        if stage == "warp":  # OpenCV is several times faster than GridSample
            kind = self.engine.manifest.traits.flow.interpolation
            return {"warped": warp(taken["image"][0], taken["flow"][0], kind)[None]}
        with self._turn:
            return self._run(stage, self._sessions[stage], taken)

    def _load(self, size: tuple[int, int] | None) -> None:
        """Told the size, ONNX Runtime fuses more, and keeps tensors in its own layout."""
        self._loaded_for = size
        self._large = size is not None and size[0] * size[1] > LARGE_PIXELS
        # Two stages side by side beat splitting each operator, but need twice the working memory.
        side_by_side = 1 if self._large else min(2, self._threads)
        self._turn = threading.Semaphore(side_by_side if size else self._threads)
        threads = self._threads // side_by_side if size else 1
        stages = self.engine.manifest.stages.keys() - {"warp"}
        self._sessions = {stage: self._repeatable(stage, threads) for stage in stages}

    def _repeatable(self, stage: str, threads: int) -> ort.InferenceSession:
        """The stage on as many of these threads as give the very bytes that one thread gives.

        ONNX Runtime adds in another order when a thread's share of a product or a mean is small.
        That depends on the shapes alone, so one trial settles it, and a pass is remembered.
        """
        cache, expected = PlanCache(), None
        while threads > 1:
            session = self._session(stage, threads)
            machine = [ort.__version__, platform.node(), threads]
            key = [*machine, self.engine.sha256, stage, self.size]
            if cache.has_passed(key):
                return session
            specs = self.engine.manifest.stages[stage].inputs
            given = {name: made_up(name, spec, self.size) for name, spec in specs.items()}
            expected = expected or self._run(stage, self._session(stage, 1), given)
            found = self._run(stage, session, given)
            if all(np.array_equal(found[name], expected[name]) for name in found):
                cache.record_pass(key)
                return session
            threads //= 2
        return self._session(stage, 1)

    def _session(self, stage: str, threads: int) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # An arena keeps its peak, and a memory pattern adds to that without saving time.
        options.enable_cpu_mem_arena, options.enable_mem_pattern = not self._large, False
        options.add_session_config_entry("session.use_env_allocators", "0" if self._large else "1")
        options.log_severity_level = 4  # its errors come back as exceptions
        if self._loaded_for:
            for spec in self.engine.manifest.stages[stage].inputs.values():
                for name, length in zip(spec.shape, spec.shape_at(*self.size), strict=True):
                    if isinstance(name, str):
                        options.add_free_dimension_override_by_name(name, length)
        graph = with_cpu_scan(self.engine.graphs[stage])
        try:
            return ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise failure(self.engine, f"stage {stage} does not load", error) from error

    def _run(self, stage: str, session: ort.InferenceSession, given: Tensors) -> Tensors:
        names = list(self.engine.manifest.stages[stage].outputs)
        try:
            return dict(zip(names, session.run(names, given), strict=True))
        except Exception as error:
            raise failure(self.engine, f"stage {stage} fails", error) from error
