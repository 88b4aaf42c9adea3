"""From a network to an engine that has been compared with it."""

from __future__ import annotations

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from ofr_sdk.backends.cpu.host import load_host_stage
from ofr_sdk.backends.cuda.parts import default_sampling
from ofr_sdk.engine import Engine
from ofr_sdk.engine.manifest import StageSpec, TensorSpec
from ofr_sdk.errors import EngineError
from ofr_sdk.export.checks.comparison import compare
from ofr_sdk.export.graphs import host_stages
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
    return export_forms(network, [fp16], licence, provenance)[0]


def export_forms(
    network: Network,
    fp16: Sequence[bool],
    licence: str = "unstated",
    provenance: dict[str, Any] | None = None,
) -> list[Engine]:
    """One engine for each entry of `fp16`, from a single tracing."""
    network.eval()
    surveyed, on_host = survey(network), host_stages.host_specs(network)
    wanted = {
        s: StageSpec(specs(c.inputs), specs(c.outputs)) for s, c in surveyed.items()
    } | on_host
    traced = {}
    for stage, spec in wanted.items():
        log.info("Tracing %s", stage)
        traced[stage] = trace(network, stage, spec)
    engines = []
    for half in fp16:
        graphs: dict[str, bytes] = {}
        stages: dict[str, StageSpec] = {}
        for stage, model in copy.deepcopy(traced).items():
            if half and stage in surveyed:
                _halve(model, stage, surveyed[stage], stages)
            graphs[stage], stages[stage] = _finished(model, wanted[stage])
        about: dict[str, Any] = {"licence": licence, "provenance": provenance or {}}
        about["host_stages"] = {stage: stages.pop(stage) for stage in on_host}
        manifest = manifest_of(network, half, stages, **about)
        engine = Engine(manifest, graphs, f"{network.size} {network.model}")
        _compare_host_stages(engine, network)
        log.info("The engine agrees with torch to %.0f dB", compare(engine, network))
        engines.append(engine)
    return engines


def _finished(model: onnx.ModelProto, spec: StageSpec) -> tuple[bytes, StageSpec]:
    """The graph as it is stored, and what it really takes and gives."""
    graph = model.graph
    graph.ClearField("value_info")
    default_sampling(model)
    add_bodies(model)
    typed = StageSpec(_typed(graph.input, spec.inputs), _typed(graph.output, spec.outputs))
    return model.SerializeToString(), typed


def _compare_host_stages(engine: Engine, network: Network) -> None:
    """With other numbers of items than were traced."""
    for stage, module in network.host_stages().items():
        run = load_host_stage(engine, stage)
        for given in (host_stages.examples(module, count) for count in (1, 9)):
            expected = host_stages.call(module, given)
            for name, found in run(given).items():
                if not np.allclose(found, expected[name], rtol=1e-3, atol=1e-3):
                    raise EngineError(
                        f"the export of {engine.name} does not match torch: {name} of stage {stage}"
                    )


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
