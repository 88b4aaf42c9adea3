"""Checking that a manifest agrees with itself and with its graphs. A fault is a ValueError.

The range of each single value is declared beside it, in `manifest`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from ofr_sdk.engine.graph_motion import STAGES as MOTION_STAGES
from ofr_sdk.engine.manifest import ITEMS, Manifest, StageSpec, TensorSpec, Traits
from ofr_sdk.engine.recurrence import SOURCE_OF

DIRECTIONS = tuple(SOURCE_OF)
REDUCTIONS = (1, 2, 4, 8, 16)
MAX_FIXED_ELEMENTS = 2**26
"""In a tensor of the smallest frame, so that a manifest alone cannot ask for much memory."""


def check_manifest(manifest: Manifest) -> None:
    """Raises the first fault in the traits, or in how the stages fit them and each other."""
    for fault in _trait_faults(manifest.traits):
        raise ValueError(fault)
    for fault in _stage_faults(manifest.stages, manifest.traits):
        raise ValueError(fault)
    for stage in manifest.stages.keys() & manifest.host_stages.keys():
        raise ValueError(f"its stage {stage} is a host stage too")


def check_graph(stage: str, spec: StageSpec, graph: bytes) -> None:
    """Raises unless the graph stands alone, and takes and gives what the manifest says."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_from_string(graph)
    except DecodeError as error:
        raise ValueError(f"stage {stage} is not an ONNX graph") from error
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise ValueError(f"stage {stage} keeps weights in another file")
    names = onnx.TensorProto.DataType
    for values, declared in ((model.graph.input, spec.inputs), (model.graph.output, spec.outputs)):
        found = {}
        for value in values:
            kind = value.type.tensor_type
            shape = tuple(dim.dim_param or dim.dim_value for dim in kind.shape.dim)
            dtype = names.Name(kind.elem_type).lower()
            found[value.name] = TensorSpec(shape, "float32" if dtype == "float" else dtype)
        for name in found | declared:
            if found.get(name) != declared.get(name):
                raise ValueError(
                    f"the graph of stage {stage} has {name!r} as {found.get(name, 'nothing')}, "
                    f"and the manifest as {declared.get(name, 'nothing')}"
                )


def _trait_faults(traits: Traits) -> Iterator[str]:
    black, white = traits.value_range
    if not white - black >= 2**-8:
        yield f"its value_range, {black} to {white}, must rise from black to white"
    if traits.multiple % 8:
        yield f"its multiple, {traits.multiple}, is not a multiple of 8"
    if traits.tile and (traits.tile < 2 * traits.min_size or traits.tile % traits.multiple):
        yield f"its tile, {traits.tile}, must be a multiple of `multiple`, and twice min_size"
    if traits.window and traits.window[1] > traits.window[0]:
        yield f"its window, {traits.window}, has a stride greater than its length"
    if traits.max_state_age and traits.warm_up > traits.max_state_age:
        yield "its warm_up is longer than its max_state_age"
    if traits.motion == "graphs" and not traits.flow_iterations:
        yield "it has motion graphs, but its flow_iterations is 0"
    flow = traits.flow
    if not (
        {flow.search, flow.refine, flow.guide} <= set(REDUCTIONS)
        and flow.refine <= flow.search
        and 1 <= flow.stride <= 8  # DIS's patches are 8 pixels wide
        and 0 <= flow.smoothing <= 100
    ):
        yield f"its flow settings are out of range: {flow}"


def _stage_faults(stages: dict[str, StageSpec], traits: Traits) -> Iterator[str]:
    taken = {name for spec in stages.values() for name in spec.inputs}
    needed = {"fuse", *(MOTION_STAGES if traits.motion == "graphs" else ())}
    needed |= {d for d in DIRECTIONS if any(name.startswith(f"{d}_") for name in taken)}
    needed |= {"warp"} if any(name.startswith("aligned_") for name in taken) else set()
    for stage in sorted(needed - stages.keys()):
        yield f"it has no stage {stage}"
    if traits.motion != "graphs" and stages.keys() & set(MOTION_STAGES):
        yield "it has motion graphs, but its traits ask for the host's motion"
    read = {"fuse": ["picture"] + ["masks"] * traits.masks, "correct": ["corrected"]}
    for stage in read.keys() & stages.keys():
        for name in set(read[stage]) - stages[stage].outputs.keys():
            yield f"its stage {stage} gives no {name}"
    if stages["fuse"].outputs["picture"].shape[1:2] != (traits.channels,):
        yield f"its traits say {traits.channels} channels, but its picture has another number"

    smallest = traits.padded(1, 1)
    offered = dict(stages["encode"].outputs) if "encode" in stages else {}
    for direction in stages.keys() & set(DIRECTIONS):
        offered |= {f"{direction}_{name}": s for name, s in stages[direction].outputs.items()}
    for stage, spec in stages.items():
        for name, tensor in (spec.inputs | spec.outputs).items():
            if ITEMS in str(tensor):
                yield f"{name} of its stage {stage} has {ITEMS}, which only a host stage may"
            if math.prod(tensor.shape_at(*smallest)) > MAX_FIXED_ELEMENTS:
                yield f"{name} of its stage {stage} is too large: {tensor}"
        if stage in ("fuse", *DIRECTIONS):
            given = offered | {f"last_{name}": s for name, s in spec.outputs.items()}
            for name, tensor in spec.inputs.items():
                if given.get(name, tensor) != tensor:
                    yield f"its stage {stage} takes {name} as {tensor}, but gets {given[name]}"
