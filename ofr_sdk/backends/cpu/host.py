"""An engine's host stages: small graphs that make decisions, on the CPU with any back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import onnxruntime as ort

from ofr_sdk.engine import Engine
from ofr_sdk.errors import EngineError

Arrays = Mapping[str, np.ndarray]


def load_host_stage(engine: Engine, stage: str) -> Callable[[Arrays], dict[str, np.ndarray]]:
    """The stage as a function of named arrays. It uses its caller's thread, and any may call."""
    spec = engine.manifest.host_stages[stage]
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_mem_pattern = False  # it would keep one for every count of items
    try:
        session = ort.InferenceSession(engine.graphs[stage], options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise failure(engine, f"stage {stage} does not load", error) from error

    def run(arrays: Arrays) -> dict[str, np.ndarray]:
        try:
            results = session.run(list(spec.outputs), {name: arrays[name] for name in spec.inputs})
        except Exception as error:
            raise failure(engine, f"stage {stage} fails", error) from error
        return dict(zip(spec.outputs, results, strict=True))

    return run


def failure(engine: Engine, fault: str, error: Exception) -> EngineError:
    """One of ONNX Runtime's errors, on one line."""
    return EngineError(f"{engine.name}: {fault}: {' '.join(str(error).split())}")
