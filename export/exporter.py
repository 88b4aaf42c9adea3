"""From a network to an engine that has been compared with it."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import onnx

from ofr_sdk.engine import Engine
from ofr_sdk.engine.manifest import StageSpec, TensorSpec
from ofr_sdk.export.checks.comparison import compare
from ofr_sdk.export.graphs.bodies import add_bodies
from ofr_sdk.export.graphs.describe import Calls, manifest_of, specs, survey
from ofr_sdk.export.graphs.precision import to_half
from ofr_sdk.export.graphs.tracing import trace
from ofr_sdk.training.networks.base import Network

log = logging.getLogger(__name__)
PICTURE_CHANNELS = 3
"""Only maps with more channels are float16 between stages: not pictures, flows, masks or lists."""


def export(
    network: Network,
    fp16: bool = False,
    licence: str = "unstated",
    provenance: dict[str, Any] | None = None,
) -> Engine:
    """An engine of any network. Raises EngineError if it does not give what torch gives."""
    network.eval()
    graphs: dict[str, bytes] = {}
    stages: dict[str, StageSpec] = {}
    for stage, calls in survey(network).items():
        log.info("Tracing %s", stage)
        spec = StageSpec(specs(calls.inputs), specs(calls.outputs))
        model = trace(network, stage, spec)
        if fp16:
            _halve(model, stage, calls, stages)
        model.graph.ClearField("value_info")
        add_bodies(model)
        graphs[stage] = model.SerializeToString()
        stages[stage] = StageSpec(
            _typed(model.graph.input, spec.inputs), _typed(model.graph.output, spec.outputs)
        )
    manifest = manifest_of(network, fp16, stages, licence=licence, provenance=provenance or {})
    engine = Engine(manifest, graphs, f"{network.size} {network.model}")
    log.info("The engine agrees with torch to %.0f dB", compare(engine, network))
    return engine


def _halve(model: onnx.ModelProto, stage: str, calls: Calls, done: dict[str, StageSpec]) -> None:
    """Each input takes the type that its maker gives. A wide state is float16."""
    types = {
        name: "float32"
        for name, tensor in calls.outputs.items()
        if tensor.ndim != 4 or tensor.shape[1] <= PICTURE_CHANNELS
    }
    half_inputs = set()
    for name, (maker, output) in calls.sources.items():
        if maker == stage:
            given = types.setdefault(output, "float16")
        else:  # only `warp` runs before its maker is traced, and it takes pictures
            given = done[maker].outputs[output].dtype if maker in done else "float32"
        if given == "float16":
            half_inputs.add(name)
    to_half(model, half_inputs, types)


def _typed(values: Any, shapes: dict[str, TensorSpec]) -> dict[str, TensorSpec]:
    def dtype(value: onnx.ValueInfoProto) -> str:
        return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name

    return {value.name: replace(shapes[value.name], dtype=dtype(value)) for value in values}
