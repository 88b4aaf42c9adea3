"""Turning a float32 graph into mixed precision. TensorRT takes its precision from the graph.

Convolutions and matrix products run in float16, and what follows from them stays so until it meets
a picture or a flow. Those, sampling coordinates, the scan's weights and all sums remain float32.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from enum import Enum

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ofr_sdk.engine.operators import SCAN, WARP


class Kind(Enum):
    HALF = "float16"
    EXACT = "float32, and makes what it meets float32"
    PLIANT = "float32, but takes the type of what it meets: weights, switches, whole-frame means"


PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
SUMS = {"GlobalAveragePool", "ReduceMean", "ReduceSum"}
WIDE_RANGE = {"Exp", "GridSample", "Log", "Pow", "Reciprocal", "Sqrt"}
# How many leading inputs share the node's type. The others are float32.
TYPED_INPUTS = {WARP: 1, "Resize": 1, SCAN: 2}
_HALF = np.finfo(np.float16)


def to_half(
    model: onnx.ModelProto, half_inputs: Collection[str], output_types: Mapping[str, str]
) -> None:
    """Convert in place. An output that `output_types` leaves out takes the type it comes in."""
    _Converter(model.graph, half_inputs).convert(output_types)


def _is_float(value: onnx.ValueInfoProto) -> bool:
    return bool(value.type.tensor_type.elem_type == TensorProto.FLOAT)


class _Converter:
    def __init__(self, graph: onnx.GraphProto, half_inputs: Collection[str]) -> None:
        self.graph = graph
        self.weights = {t.name: t for t in graph.initializer if t.data_type == TensorProto.FLOAT}
        declared = [*graph.value_info, *graph.output]
        self.floats = {value.name for value in declared if _is_float(value)}
        self.kinds = dict.fromkeys([*self.weights, "keep"], Kind.PLIANT)
        for value in filter(_is_float, graph.input):
            if value.name in half_inputs:
                value.type.tensor_type.elem_type = TensorProto.FLOAT16
            self.kinds.setdefault(
                value.name, Kind.HALF if value.name in half_inputs else Kind.EXACT
            )
        self.whole_inputs = {value.name for value in graph.input} - self.kinds.keys()
        self.readers = defaultdict(set)
        for node in graph.node:
            for name in node.input:
                self.readers[name].add(node.op_type)
        self.nodes: list[onnx.NodeProto] = []
        self.converted: set[str] = set()

    def convert(self, output_types: Mapping[str, str]) -> None:
        graph = self.graph
        # The declared names are kept for the outputs in their final types.
        outputs = list(filter(_is_float, graph.output))
        inner = {value.name: f"{value.name}_computed" for value in outputs}
        self.floats.update(inner.values())
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [inner.get(name, name) for name in names]
            self._add(node)
        for value in outputs:
            natural = "float16" if self.kinds[inner[value.name]] is Kind.HALF else "float32"
            half = output_types.get(value.name, natural) == "float16"
            source = self._as(inner[value.name], half)
            self.nodes.append(helper.make_node("Identity", [source], [value.name]))
            value.type.tensor_type.elem_type = TensorProto.FLOAT16 if half else TensorProto.FLOAT
        used = {name for node in self.nodes for name in node.input}
        weights = [tensor for tensor in graph.initializer if tensor.name in used]
        graph.CopyFrom(
            helper.make_graph(self.nodes, graph.name, graph.input, graph.output, weights)
        )

    def _add(self, node: onnx.NodeProto) -> None:
        if node.op_type in ("Shape", "Size"):
            self.nodes.append(node)
            return
        typed = [
            name for name in node.input[: TYPED_INPUTS.get(node.op_type)] if name in self.kinds
        ]
        runs, gives = self._kinds(node, typed)
        node.input[:] = [
            self._as(name, runs is Kind.HALF and name in typed) if name in self.kinds else name
            for name in node.input
        ]
        self.nodes.append(node)
        self.kinds |= {name: gives for name in node.output if name in self.floats}
        if gives is Kind.HALF and runs is not Kind.HALF and node.output[0] in self.floats:
            result, node.output[0] = node.output[0], f"{node.output[0]}_exact"
            self._cast(node.output[0], result, half=True)

    def _kinds(self, node: onnx.NodeProto, typed: list[str]) -> tuple[Kind, Kind]:
        """The kind in which a node runs, and the kind of its result."""
        found, operator = {self.kinds[name] for name in typed}, node.op_type
        met = next((kind for kind in (Kind.EXACT, Kind.HALF) if kind in found), Kind.PLIANT)
        if operator == "Cast" and not typed and node.input[0] in self.whole_inputs:
            return Kind.EXACT, Kind.EXACT
        if met is Kind.PLIANT:
            return met, met
        if operator in SUMS:
            return Kind.EXACT, Kind.EXACT if met is Kind.EXACT else Kind.PLIANT
        if operator in ("InstanceNormalization", "Cast"):
            return Kind.EXACT, met
        if operator in PRODUCTS or (
            operator == "Concat" and self.readers[node.output[0]] <= PRODUCTS and Kind.HALF in found
        ):
            return Kind.HALF, Kind.HALF
        if operator in WIDE_RANGE or any(map(self._out_of_range, typed)):
            return Kind.EXACT, Kind.EXACT
        return met, met

    def _out_of_range(self, name: str) -> bool:
        """Whether this is a scalar, such as an epsilon, that float16 would lose."""
        if name not in self.weights or np.prod(self.weights[name].dims) != 1:
            return False
        size = abs(numpy_helper.to_array(self.weights[name]).item())
        return bool(0 < size < _HALF.smallest_normal or size > float(_HALF.max))

    def _as(self, name: str, half: bool) -> str:
        """The name of this tensor in one of the two types."""
        if half == (self.kinds[name] is Kind.HALF):
            return name
        converted = f"{name}_{'fp16' if half else 'fp32'}"
        if converted not in self.converted:
            self.converted.add(converted)
            if name in self.weights:
                values = numpy_helper.to_array(self.weights[name]).astype(np.float16)
                self.graph.initializer.append(numpy_helper.from_array(values, converted))
            else:
                self._cast(name, converted, half)
        return converted

    def _cast(self, name: str, result: str, half: bool) -> None:
        to = TensorProto.FLOAT16 if half else TensorProto.FLOAT
        self.nodes.append(helper.make_node("Cast", [name], [result], to=to))
