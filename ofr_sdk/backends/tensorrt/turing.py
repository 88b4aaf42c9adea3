"""Adapting a graph to Turing, for which TensorRT-RTX has no float32 matrix product."""

from __future__ import annotations

from dataclasses import replace

import onnx
from onnx import TensorProto, helper

from ofr_sdk.backends.cuda.parts import Part
from ofr_sdk.backends.cuda.shapes import tensor_specs

PRODUCTS = ("Gemm", "MatMul")


def with_half_products(part: Part) -> Part:
    """The part with each float32 matrix product done in float16, and its result widened again."""
    model = onnx.load_from_string(part.graph)
    specs = tensor_specs(model, part.specs[max(part.specs)].inputs)
    nodes = []
    for node in model.graph.node:
        if node.op_type not in PRODUCTS or specs[node.input[0]].dtype != "float32":
            nodes.append(node)
            continue
        result = node.output[0]
        for index, name in enumerate(filter(None, list(node.input))):
            node.input[index] = f"{result}_operand{index}"
            nodes.append(
                helper.make_node("Cast", [name], [node.input[index]], to=TensorProto.FLOAT16)
            )
        node.output[0] = f"{result}_product"
        nodes += [node, helper.make_node("Cast", node.output, [result], to=TensorProto.FLOAT)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return replace(part, graph=model.SerializeToString())
