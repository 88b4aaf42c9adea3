"""ONNX Runtime on the CPU."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnxruntime as ort

from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.cpu_scan import with_cpu_scan
from ofr_sdk.engine import Engine
from ofr_sdk.errors import EngineError
from ofr_sdk.flow import warp
from ofr_sdk.recurrence import Tensor, Tensors


class CpuRunner(Runner):
    name = "cpu"
    concurrent = True

    def __init__(self, engine: Engine, threads: int = 1) -> None:
        super().__init__(engine)
        options = ort.SessionOptions()
        # The scheduler keeps two stages or more in flight, which beats splitting one operator.
        options.intra_op_num_threads = max(1, threads // 2)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A memory pattern doubles a large network's peak, and gains it no time.
        options.enable_mem_pattern = not engine.manifest.traits.working_bytes
        options.log_severity_level = 3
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
            return {"warped": warp(tensors["image"][0], tensors["flow"][0])[None]}
        spec = self.engine.manifest.stages[stage]
        names = list(spec.outputs)
        outputs = self._sessions[stage].run(names, {name: tensors[name] for name in spec.inputs})
        return dict(zip(names, outputs, strict=True))
