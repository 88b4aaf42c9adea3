"""Working out the shape and type of every tensor inside a graph, for inputs of known shapes."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ofr_sdk.engine.manifest import TensorSpec
from ofr_sdk.engine.operators import DOMAIN

SHAPE_READERS = ("Shape", "Size")
SMALL = 64
"""Elements. Arithmetic on shapes is followed through tensors no larger than this."""


def tensor_specs(model: onnx.ModelProto, inputs: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
    """Each tensor by name, but for those whose shape depends on the values of the inputs.

    ONNX's own inference stops at the first division of a side, so shapes are computed here as the
    graph computes them.
    """
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    specs, values = dict(inputs), {}
    for weight in model.graph.initializer:
        specs[weight.name] = TensorSpec(tuple(weight.dims), _dtype_name(weight.data_type))
        if math.prod(weight.dims) <= SMALL:
            values[weight.name] = numpy_helper.to_array(weight)
    for node in model.graph.node:
        read = [name for name in node.input if name]
        if not specs.keys() >= set(read):
            continue
        if node.domain == DOMAIN:  # both of our operators give the like of their first input
            specs[node.output[0]] = specs[read[0]]
            continue
        known = {name: values[name] for name in read if name in values}
        made = _inferred(node, opset, {name: specs[name] for name in read}, known)
        specs |= made
        if node.op_type in SHAPE_READERS:
            known = {read[0]: np.broadcast_to(np.float32(0), specs[read[0]].shape_at(0, 0))}
        small = [name for name, spec in made.items() if math.prod(spec.shape_at(0, 0)) <= SMALL]
        if known.keys() >= set(read) and len(small) == len(node.output):
            results = ReferenceEvaluator(node, opsets={"": opset}).run(None, known)
            values |= {
                n: np.asarray(r, made[n].dtype) for n, r in zip(node.output, results, strict=True)
            }
    return specs


def declared(name: str, specs: list[TensorSpec]) -> onnx.ValueInfoProto:
    """A graph's input or output that may be any of `specs`: a side is free where they differ."""
    sides = zip(*(spec.shape for spec in specs), strict=True)
    shape = [lengths[0] if len(set(lengths)) == 1 else None for lengths in sides]
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(specs[0].dtype))
    return helper.make_tensor_value_info(name, kind, shape)


def _inferred(
    node: onnx.NodeProto, opset: int, specs: dict[str, TensorSpec], values: dict[str, np.ndarray]
) -> dict[str, TensorSpec]:
    types = onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, opset),
        node,
        {name: declared(name, [spec]).type for name, spec in specs.items()},
        {name: numpy_helper.from_array(value, name) for name, value in values.items()},
        opset_imports=[helper.make_opsetid("", opset)],
    )
    tensors = {name: kind.tensor_type for name, kind in types.items()}
    return {
        name: TensorSpec(tuple(dim.dim_value for dim in t.shape.dim), _dtype_name(t.elem_type))
        for name, t in tensors.items()
        if t.HasField("shape") and all(dim.HasField("dim_value") for dim in t.shape.dim)
    }


def _dtype_name(kind: int) -> str:
    return str(helper.tensor_dtype_to_np_dtype(kind).name)
