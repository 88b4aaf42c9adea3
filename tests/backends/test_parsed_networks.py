"""What TensorRT's parser makes of every stage, evaluated and compared with the CPU."""

from dataclasses import replace

import onnx
import pytest
import torch
from support.node_graphs import node_graph
from support.parsed_network import ParsedNetwork, ParsedRunner

from ofr_sdk.backends.cuda.parts import default_sampling
from ofr_sdk.backends.self_check import self_check
from ofr_sdk.engine.file import Engine, shipped_names
from ofr_sdk.errors import BackendError

SIZE = (48, 64)


def errors(engine, size=SIZE):
    runner = ParsedRunner(engine)
    runner.prepare(*size)
    found = self_check(runner, size)
    assert found.keys() == engine.manifest.stages.keys()
    return max(found.values())


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_engine(name):
    assert errors(Engine.load(name)) < 1e-4
    assert errors(Engine.load(name).for_gpu()) > 1e-5  # so float16 is really there


@pytest.mark.slow
def test_a_paper_size_engine(paper_engine):
    """At the least size that leaves RAFT's coarsest level a cell."""
    traits = replace(paper_engine.manifest.traits, min_size=128)
    small = Engine(replace(paper_engine.manifest, traits=traits), paper_engine.graphs)
    assert errors(small, (128, 128)) > 1e-5
    for graph in paper_engine.graphs.values():
        nodes = [n for n in onnx.load_from_string(graph).graph.node if n.op_type == "GridSample"]
        assert not [a for node in nodes for a in node.attribute if a.name == "mode"]


def test_a_layer_that_the_parser_misread_would_be_seen(engine):
    runner = ParsedRunner(engine)
    runner.prepare(*SIZE)
    (part,) = runner.divisions["warp"].parts
    for layer, *_ in runner.networks[part].layers:
        if hasattr(layer, "interpolation_mode"):
            layer.interpolation_mode = type(layer.interpolation_mode).NEAREST
    with pytest.raises(BackendError, match="stage warp"):
        self_check(runner, SIZE)


def test_linear_sampling_is_asked_for_by_leaving_the_mode_out():
    """Full TensorRT's parser would take the word "linear" for nearest-neighbour sampling."""
    image, grid = torch.rand(1, 1, 4, 4), torch.rand(1, 4, 4, 2)
    model = onnx.load_from_string(node_graph("GridSample", [image.numpy(), grid.numpy()]))
    (node,) = model.graph.node
    node.domain = ""
    node.ClearField("attribute")
    node.attribute.append(onnx.helper.make_attribute("mode", "linear"))
    default_sampling(model)
    assert not node.attribute
    found = ParsedNetwork(model.SerializeToString())({"i0": image, "i1": grid})["out"]
    torch.testing.assert_close(
        found, torch.nn.functional.grid_sample(image, grid, align_corners=False)
    )
