"""The plugins on real bindings: TensorRT-RTX's here, and full TensorRT's in test_full_bindings."""

import gc
import subprocess
import sys

import numpy as np
import onnxruntime as ort
import pytest
import torch
from support import kernel_checks as checks
from support.bindings import trt
from support.node_graphs import node_graph

from ofr_sdk.engine.operators import ONNX_MODE
from ofr_sdk.export.graphs.bodies import PLUGIN
from ofr_sdk.plugins import kernels, tensorrt_plugins
from ofr_sdk.plugins.driver import call

CREATORS = tensorrt_plugins.creators(trt)
TYPES = {torch.float32: trt.float32, torch.float16: trt.float16}
CUBIC = {"mode": "cubic", "padding_mode": "border"}


def create(operator, **attributes):
    data = {name: np.frombuffer(value.encode(), np.int8) for name, value in attributes.items()}
    fields = [
        trt.PluginField(name, value, trt.PluginFieldType.CHAR) for name, value in data.items()
    ]
    collection = trt.PluginFieldCollection(fields)
    return CREATORS[operator].create_plugin("layer", collection, trt.TensorRTPhase.BUILD)


def descriptor(shape, kind, layout=trt.TensorFormat.LINEAR):
    desc = trt.PluginTensorDesc()
    desc.dims, desc.type, desc.format = trt.Dims(tuple(shape)), kind, layout
    return desc


def dynamic(shape, kind, layout=trt.TensorFormat.LINEAR):
    ranged = trt.DynamicPluginTensorDesc()
    ranged.desc = descriptor([-1] * len(shape), kind, layout)
    ranged.min, ranged.max = trt.Dims([1] * len(shape)), trt.Dims(tuple(shape))
    return ranged


def enqueue(plugin, tensors, driver):
    """The plugin's result, called as TensorRT calls it."""
    result = torch.full_like(tensors[0], torch.nan)
    ranges = [dynamic(tensor.shape, TYPES[tensor.dtype]) for tensor in tensors]
    size = plugin.get_workspace_size(ranges, ranges[:1]) if len(tensors) > 2 else 0
    workspace = torch.full((size,), 0xFF, dtype=torch.uint8)
    descs = [descriptor(tensor.shape, TYPES[tensor.dtype]) for tensor in tensors]
    stream = int(call("cuStreamCreate", 0))
    addresses = [tensor.data_ptr() for tensor in tensors]
    plugin.set_tactic(0)
    plugin.on_shape_change(descs, descs[:1])
    plugin.enqueue(descs, descs[:1], addresses, [result.data_ptr()], workspace.data_ptr(), stream)
    assert {launch[2] for launch in driver.launches} == {stream}
    assert result.isnan().all(), "it must only queue the work"
    call("cuStreamSynchronize", stream)
    return result


def standard_body(operator, tensors, **attributes):
    arrays = [tensor.numpy() for tensor in tensors]
    graph = node_graph(operator, arrays, **attributes)
    session = ort.InferenceSession(graph, providers=["CPUExecutionProvider"])
    (result,) = session.run(None, {f"i{index}": array for index, array in enumerate(arrays)})
    return torch.from_numpy(result)


@pytest.mark.parametrize("dtype", checks.DTYPES, ids=str)
@pytest.mark.parametrize(("rank", "states"), [(4, 16), (1, 4)])
def test_scan_plugin_computes_what_the_standard_body_does(driver, rank, states, dtype):
    tensors = checks.scan_inputs((1, 13, 22, 6), rank, states, dtype)
    found = enqueue(create("SelectiveScan"), tensors, driver)
    torch.testing.assert_close(found, standard_body("SelectiveScan", tensors), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("dtype", checks.DTYPES, ids=str)
@pytest.mark.parametrize(("mode", "padding"), checks.SAMPLINGS)
def test_warp_plugin_computes_what_the_standard_body_does(driver, mode, padding, dtype):
    tensors = checks.warp_inputs((2, 3, 9, 14), dtype)
    attributes = {"mode": ONNX_MODE[mode], "padding_mode": padding}
    found = enqueue(create("FlowWarp", **attributes), tensors, driver)
    expected = standard_body("FlowWarp", tensors, **attributes)
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=2e-3)


def test_the_workspace_of_the_largest_shape_serves_every_smaller_one():
    # Longer maps can have fewer chunks, so the need itself does not rise steadily.
    edge = kernels.MIN_CHUNK_LENGTH * kernels.MAX_CHUNKS
    lengths = [1, 64, 65, edge - 1, edge, edge + 1, 2 * edge + 1, 2048 * 1556]
    sizes = [kernels.scan_workspace((1, 1, length, 76), 16) for length in lengths]
    assert sizes == sorted(sizes)
    assert sizes[-1] < 2**30


@pytest.mark.parametrize(("operator", "attributes"), [("SelectiveScan", {}), ("FlowWarp", CUBIC)])
def test_a_plugin_survives_cloning_and_serialisation(operator, attributes):
    plugin = create(operator, **attributes).clone().attach_to_context(None)
    gc.collect()
    fields = plugin.get_fields_to_serialize()
    assert [f.name for f in fields] == [f.name for f in CREATORS[operator].field_names]
    loaded = trt.IPluginCreatorV3One.create_plugin(
        CREATORS[operator], "layer", fields, trt.TensorRTPhase.RUNTIME
    )
    assert loaded.attributes == attributes
    core = trt.IPluginV3.get_capability_interface(loaded, trt.PluginCapabilityType.CORE)
    assert (core.plugin_name, core.plugin_version, core.plugin_namespace) == (
        operator,
        PLUGIN["plugin_version"],
        PLUGIN["plugin_namespace"],
    )


def test_warps_that_differ_do_not_share_timings():
    other = create("FlowWarp", mode="linear", padding_mode="border")
    assert create("FlowWarp", **CUBIC).timing_cache_id != other.timing_cache_id


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="padding_mode is reflection"):
        create("FlowWarp", mode="linear", padding_mode="reflection")


def test_the_output_has_the_first_inputs_shape_and_type():
    plugin = create("FlowWarp", **CUBIC)
    assert plugin.get_output_data_types([trt.float16, trt.float32]) == [trt.float16]
    (shape,) = plugin.get_output_shapes([trt.DimsExprs(4), trt.DimsExprs(3)], [], None)
    assert isinstance(shape, trt.DimsExprs) and len(shape) == 4


@pytest.mark.parametrize("stored", TYPES.values(), ids=str)
@pytest.mark.parametrize(
    ("operator", "maps", "inputs"), [("SelectiveScan", 2, 6), ("FlowWarp", 1, 2)]
)
def test_only_linear_maps_with_float32_weights_and_flow_are_accepted(
    operator, maps, inputs, stored
):
    plugin = create(operator, **CUBIC)
    kinds = [stored] * maps + [trt.float32] * (inputs - maps) + [stored]

    def accepts(position, *change):
        ends = [dynamic((1, 2, 3, 4), kind) for kind in kinds]
        ends[position] = dynamic((1, 2, 3, 4), *change)
        return plugin.supports_format_combination(position, ends, inputs)

    for position, kind in enumerate(kinds):
        assert accepts(position, kind)
        assert not accepts(position, kind, trt.TensorFormat.HWC8)
        assert not accepts(position, trt.bfloat16)
        assert accepts(position, trt.float16 if kind == trt.float32 else trt.float32) == (
            position == 0
        )


if trt.__name__ != "tensorrt_rtx":  # which must never know of our plugins

    def test_the_real_registry_finds_each_creator_once():
        for _ in range(2):
            tensorrt_plugins.register(trt)
        names = [creator.name for creator in trt.get_plugin_registry().all_creators]
        assert sorted(set(names) & CREATORS.keys()) == sorted(n for n in names if n in CREATORS)
        for name, creator in CREATORS.items():
            assert trt.get_plugin_registry().get_creator(name, "1", "ofr") is creator


# RTX aborts once a plugin has been created for it, so this leaves at that moment.
PARSE_UNTIL_CREATED = """
import os, sys
import tensorrt_rtx as trt
from ofr_sdk.plugins import tensorrt_plugins

creator = type(tensorrt_plugins.creators(trt)["FlowWarp"])
create = creator.create_plugin

def report(self, *arguments):
    plugin = create(self, *arguments)
    print(plugin.plugin_name, plugin.attributes, flush=True)
    os._exit(0)

creator.create_plugin = report
tensorrt_plugins.register(trt)
tensorrt_plugins.register(trt)
logger = trt.Logger()
builder = trt.Builder(logger)
network = builder.create_network(0)
trt.OnnxParser(network, logger).parse(sys.stdin.buffer.read())
"""


@pytest.mark.parametrize(
    ("operator", "tensors", "attributes"),
    [
        ("SelectiveScan", checks.scan_inputs((1, 4, 4, 2), 1, 4, torch.float16), {}),
        ("FlowWarp", checks.warp_inputs((1, 2, 4, 4), torch.float16), CUBIC),
    ],
    ids=["scan", "warp"],
)
def test_the_real_parser_prefers_the_plugin_and_passes_its_attributes(
    operator, tensors, attributes
):
    graph = node_graph(operator, [tensor.numpy() for tensor in tensors], **attributes)
    done = subprocess.run(
        [sys.executable, "-c", PARSE_UNTIL_CREATED], input=graph, capture_output=True
    )
    assert done.stdout.decode().strip() == f"{operator} {attributes}"
    assert done.returncode == 0
