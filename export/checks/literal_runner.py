"""Running an engine's graphs on the CPU exactly as they are written."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime as ort

from ofr_sdk.backends.base import Runner
from ofr_sdk.engine import Engine
from ofr_sdk.engine.recurrence import Tensor, Tensors


class LiteralRunner(Runner):
    """For checks, not for speed. The CPU back end is no witness of what a GPU will compute: it has
    its own warp and scan, and it keeps the float16 tensors inside a graph in float32.
    """

    name = "literal"

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._sessions = {
            stage: ort.InferenceSession(
                rounding(engine.graphs[stage]), options, ["CPUExecutionProvider"]
            )
            for stage in engine.manifest.stages
        }

    def upload(self, array: np.ndarray) -> Tensor:
        return array

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor)

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        spec = self.engine.manifest.stages[stage]
        feed = {name: np.asarray(tensors[name], s.dtype) for name, s in spec.inputs.items()}
        return dict(zip(spec.outputs, self._sessions[stage].run(None, feed), strict=True))


def rounding(graph: bytes) -> bytes:
    """The graph, changed so that ONNX Runtime really stores each float16 result as float16.

    It widens float16 operators that it has no kernel for, and any lone one between such, and then
    drops the casts. It leaves two Identity nodes in a row alone.
    """
    model = onnx.load_from_string(graph)
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            node.output[index] = f"{name}_made"
            nodes.append(onnx.helper.make_node("Identity", [f"{name}_made"], [f"{name}_stored"]))
            nodes.append(onnx.helper.make_node("Identity", [f"{name}_stored"], [name]))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())
