"""ONNX Runtime on the CPU."""

from __future__ import annotations

import threading
from collections.abc import Mapping

import numpy as np
import onnxruntime as ort

from ofr_sdk.analysis.flow import warp
from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.cpu.scan import with_cpu_scan
from ofr_sdk.engine import Engine
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.errors import EngineError

_WORTH_LOADING, _LARGE = 100_000, 4_000_000  # pixels


class CpuRunner(Runner):
    name = "cpu"
    concurrent = True

    def __init__(self, engine: Engine, threads: int = 1) -> None:
        super().__init__(engine)
        self._threads = threads
        self._load(None)

    def prepare(self, height: int, width: int) -> None:
        super().prepare(height, width)
        size = (height, width) if height * width >= _WORTH_LOADING else None
        if size != self._loaded_for:
            self._load(size)

    def _load(self, size: tuple[int, int] | None) -> None:
        """Told the size, ONNX Runtime fuses more, and keeps tensors in its own layout."""
        engine, self._loaded_for = self.engine, size
        large = size is not None and size[0] * size[1] > _LARGE
        # Two stages side by side beat splitting each operator, but need twice the working memory.
        side_by_side = 1 if large else min(2, self._threads)
        self._turn = threading.Semaphore(side_by_side)
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads // side_by_side
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # An arena keeps its peak, and a memory pattern adds to that without saving time.
        options.enable_cpu_mem_arena, options.enable_mem_pattern = not large, False
        options.add_session_config_entry("session.use_env_allocators", "0" if large else "1")
        options.log_severity_level = 3
        if size:
            _fix_dimensions(options, engine, size)
        self._sessions = {}
        for stage in engine.graphs.keys() - {"warp"}:
            try:
                self._sessions[stage] = ort.InferenceSession(
                    with_cpu_scan(engine.graphs[stage]), options, providers=["CPUExecutionProvider"]
                )
            except Exception as error:  # ONNX Runtime's errors share no narrower base
                raise EngineError(f"{engine.name}: stage {stage} does not load: {error}") from error

    def upload(self, array: np.ndarray) -> Tensor:
        return array

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor)

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        if stage == "warp":  # OpenCV is several times faster than GridSample
            kind = self.engine.manifest.traits.flow.interpolation
            return {"warped": warp(tensors["image"][0], tensors["flow"][0], kind)[None]}
        spec = self.engine.manifest.stages[stage]
        names = list(spec.outputs)
        with self._turn:
            outputs = self._sessions[stage].run(names, {n: tensors[n] for n in spec.inputs})
        return dict(zip(names, outputs, strict=True))


def _fix_dimensions(options: ort.SessionOptions, engine: Engine, size: tuple[int, int]) -> None:
    for stage in engine.manifest.stages.values():
        for spec in stage.inputs.values():
            for name, length in zip(spec.shape, spec.shape_at(*size), strict=True):
                if isinstance(name, str):
                    options.add_free_dimension_override_by_name(name, length)
