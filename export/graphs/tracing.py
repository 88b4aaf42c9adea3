"""One stage of a network as a float32 ONNX graph, for any height and width."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import onnxruntime as ort
import torch
from onnx import helper, numpy_helper
from onnxscript import opset20 as op
from torch import Tensor, nn

from ofr_sdk.engine.manifest import StageSpec
from ofr_sdk.engine.operators import DOMAIN, ONNX_MODE, SCAN, WARP
from ofr_sdk.export.graphs.bodies import OPSET, PLUGIN
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.layers import operators


class _Stage(nn.Module):
    def __init__(self, network: Network, stage: str, spec: StageSpec) -> None:
        super().__init__()
        self.network, self.stage, self.spec = network, stage, spec

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self.spec.inputs, tensors, strict=True))
        module = self.network.host_stages().get(self.stage)
        given = self.network.run(self.stage, named) if module is None else module(**named)
        return tuple(given[name] for name in self.spec.outputs)


def trace(network: Network, stage: str, spec: StageSpec) -> onnx.ModelProto:
    """The graph, with our two operators as single nodes and all that is constant worked out."""
    # Large enough that no map is one cell wide, which the tracer would take for a constant.
    side = max(network.traits.min_size, 128)
    examples = tuple(
        torch.empty(s.shape_at(2 * side, 3 * side, items=5), dtype=getattr(torch, s.dtype))
        for s in spec.inputs.values()
    )
    dynamic = tuple(
        {axis: torch.export.Dim.DYNAMIC for axis, d in enumerate(s.shape) if isinstance(d, str)}
        for s in spec.inputs.values()
    )
    with torch.no_grad(), operators.replaced(scan=_scan_node, warp=_warp_node), _quiet():
        program = torch.onnx.export(
            _Stage(network, stage, spec).eval(),
            examples,
            input_names=list(spec.inputs),
            output_names=list(spec.outputs),
            dynamic_shapes=(dynamic,),
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.pixel_unshuffle.default: _space_to_depth},
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    _fold_constants(model)
    _tidy(model, spec)
    return model


def _scan_node(*tensors: Tensor) -> Tensor:
    return _node(SCAN, tensors, {})


def _warp_node(image: Tensor, flow: Tensor, mode: str, padding: str) -> Tensor:
    return _node(WARP, (image, flow), {"mode": ONNX_MODE[mode], "padding_mode": padding})


def _node(name: str, inputs: tuple[Tensor, ...], attributes: dict[str, str]) -> Tensor:
    like = inputs[0]
    return torch.onnx.ops.symbolic(
        f"{DOMAIN}::{name}",
        inputs,
        {**attributes, **PLUGIN},
        dtype=like.dtype,
        shape=like.shape,
        version=1,
    )


def _space_to_depth(self: Any, downscale_factor: int) -> Any:
    """pixel_unshuffle. ONNX Runtime takes ten times as long over the default, a 6-D transpose."""
    channels, cell = self.shape[1], downscale_factor**2
    stacked = op.SpaceToDepth(self, blocksize=downscale_factor)
    if channels == 1:
        return stacked
    order = [place * channels + channel for channel in range(channels) for place in range(cell)]
    indices: Any = op.Constant(value_ints=order)
    return op.Gather(stacked, indices, axis=1)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's notices are about its own workings. The comparison with torch is the check."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _fold_constants(model: onnx.ModelProto) -> None:
    """Store sliced and rearranged weights as they are used. The exporter folds only small ones."""
    graph = model.graph
    constant = {tensor.name for tensor in graph.initializer} | {""}
    fixed, live = [], []
    for node in graph.node:
        if node.domain != DOMAIN and constant.issuperset(node.input):
            constant.update(node.output)
            fixed.append(node)
        else:
            live.append(node)
    used = {name for node in live for name in node.input}
    wanted = [name for node in fixed for name in node.output if name in used]
    weights = [tensor for tensor in graph.initializer if tensor.name in used]
    if wanted:
        outputs = [onnx.ValueInfoProto(name=name) for name in wanted]
        part = helper.make_graph(fixed, "constants", [], outputs, graph.initializer)
        whole = helper.make_model(
            part, opset_imports=model.opset_import, ir_version=model.ir_version
        )
        options = ort.SessionOptions()
        options.log_severity_level = 3
        session = ort.InferenceSession(whole.SerializeToString(), options, ["CPUExecutionProvider"])
        weights += map(numpy_helper.from_array, session.run(wanted, {}), wanted)
    graph.CopyFrom(
        helper.make_graph(
            live, graph.name, graph.input, graph.output, weights, value_info=graph.value_info
        )
    )


def _tidy(model: onnx.ModelProto, spec: StageSpec) -> None:
    """Name the dimensions as the manifest does, and drop unread inputs and source locations."""
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    for value in [value for value in graph.input if value.name not in used]:
        graph.input.remove(value)
    for value in [*graph.input, *graph.output]:
        shape = (spec.inputs | spec.outputs)[value.name].shape
        kind = value.type.tensor_type.elem_type
        value.CopyFrom(helper.make_tensor_value_info(value.name, kind, shape))
    for item in [model, *graph.node, *graph.initializer, *graph.value_info]:
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
