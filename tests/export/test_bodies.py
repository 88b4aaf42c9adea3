"""The standard ONNX bodies of our two operators, on ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from onnx import helper, numpy_helper
from support.scans import plain_scan, scan_inputs

from ofr_sdk.backends.cpu.scan import CPU_SCAN, with_cpu_scan
from ofr_sdk.engine.operators import DOMAIN, ONNX_MODE
from ofr_sdk.export.checks.literal_runner import rounding
from ofr_sdk.export.graphs.bodies import OPSET, PLUGIN, add_bodies
from ofr_sdk.training.networks.layers.warp import flow_warp


def run(operator, maps, weights=(), prepare=bytes, **attributes):
    feed = {f"map{i}": tensor.numpy() for i, tensor in enumerate(maps)}
    stored = [numpy_helper.from_array(t.float().numpy(), f"w{i}") for i, t in enumerate(weights)]
    values = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in [*feed.items(), ("y", feed["map0"])]
    ]
    names = [*feed, *(tensor.name for tensor in stored)]
    node = helper.make_node(operator, names, ["y"], domain=DOMAIN, **PLUGIN, **attributes)
    model = helper.make_model(
        helper.make_graph([node], "one", values[:-1], values[-1:], stored),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(DOMAIN, 1)],
        ir_version=10,
    )
    add_bodies(model)
    onnx.checker.check_model(model)
    graph = prepare(model.SerializeToString())
    called = onnx.load_from_string(graph).graph.node[0].op_type
    assert called == (CPU_SCAN if prepare is with_cpu_scan else operator)
    return ort.InferenceSession(graph, providers=["CPUExecutionProvider"]).run(None, feed)[0]


@pytest.mark.parametrize("prepare", [bytes, with_cpu_scan])
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (8, 4), (3, 11), (19, 14)])
def test_scan(size, prepare):
    inputs = scan_inputs(1, *size, channels=33, states=16, rank=3)
    found = run("SelectiveScan", [t.float() for t in inputs[:2]], inputs[2:], prepare)
    np.testing.assert_allclose(found, plain_scan(*inputs), atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize("prepare", [bytes, with_cpu_scan])
def test_scan_keeps_slow_decays_in_half_precision(prepare):
    u, projections, weight, bias, rate, skip = scan_inputs(1, 16, 16, channels=32, states=16)
    u, projections = u.abs().half(), projections.abs().half()
    weights = weight * 0, bias * 0 - 9, rate, skip * 0  # float16 would round each decay to 1
    found = run("SelectiveScan", [u, projections], weights, prepare)
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, plain_scan(u.double(), projections.double(), *weights), 6e-4)


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("mode", ONNX_MODE)
def test_warp(mode, padding):
    torch.manual_seed(0)
    image, flow = torch.rand(1, 3, 9, 13), 4 * torch.randn(1, 2, 9, 13)
    found = run("FlowWarp", [image, flow], mode=ONNX_MODE[mode], padding_mode=padding)
    np.testing.assert_allclose(found, flow_warp(image, flow, mode, padding), atol=1e-5)


def test_half_warp_resolves_fractions_far_from_the_origin():
    image = (torch.arange(4096) % 2).expand(1, 1, 2, -1).half()
    flow = torch.tensor([0.25, 0]).view(1, 2, 1, 1).repeat(1, 1, 2, 4096)
    found = run("FlowWarp", [image, flow], mode="linear", padding_mode="zeros")
    np.testing.assert_allclose(found[0, 0, 0, 4000:4002], [0.25, 0.75], atol=1e-3)


def test_the_exports_check_sees_half_precision_overflow():
    graph = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        g (float16[1] x) => (float16[1] y) { square = Mul (x, x) y = Sqrt (square) }
    """).SerializeToString()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(rounding(graph), options, ["CPUExecutionProvider"])
    assert np.isinf(session.run(None, {"x": np.float16([300])})[0])
