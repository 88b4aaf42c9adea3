"""Real TensorRT-RTX builds. A plan that builds has not thereby been shown to run."""

from pathlib import Path

import pytest
import tensorrt_rtx as trt
import torch
from support.kernel_checks import warp_inputs
from support.node_graphs import node_graph
from support.seeded_networks import seeded

from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.cuda.context import Gpu
from ofr_sdk.backends.requirements import has_driver
from ofr_sdk.backends.tensorrt.builder import build_plan
from ofr_sdk.backends.tensorrt.plans import Plans
from ofr_sdk.cli import main
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError
from ofr_sdk.export.exporter import export
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig

PLAN_MAGIC = b"vtrt"


def ofr_build(engine_file, size, folder, capsys):
    arguments = ["--backend", "tensorrt-rtx", "--size", size, "--cache-dir", str(folder)]
    assert main(["build", str(engine_file), *arguments]) == 0
    paths = [Path(line) for line in capsys.readouterr().out.splitlines()]
    assert sorted(paths) == sorted(folder.iterdir())
    assert [path.name.partition("-")[0] for path in paths] == list(Engine.load(engine_file).graphs)
    assert all(path.read_bytes().startswith(PLAN_MAGIC) for path in paths)
    return paths


def export_and_build(network, size, folder, capsys):
    export(network, fp16=True).save(folder / "engine.ofr")
    return ofr_build(folder / "engine.ofr", size, folder / "plans", capsys)


def test_compact_dart_builds_at_2k_and_is_cached(engine_file, tmp_path, capsys):
    paths = ofr_build(engine_file, "2048x1556", tmp_path, capsys)
    written = [path.stat().st_mtime_ns for path in paths]
    assert ofr_build(engine_file, "2048x1556", tmp_path, capsys) == paths
    assert [path.stat().st_mtime_ns for path in paths] == written


def test_compact_mgfrofr_with_anchor_builds_at_2k(tmp_path, capsys):
    network = seeded("mgfrofr", "compact")
    network.corrector = Anchor(AnchorConfig())
    assert len(export_and_build(network, "2048x1556", tmp_path, capsys)) == 6


def test_the_steered_median_builds_at_2k(tmp_path, capsys):
    assert len(export_and_build(seeded("fast", "compact"), "2048x1556", tmp_path, capsys)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mgfrofr", "dart", "mambaofr", "rtn"])
def test_paper_size_builds_at_2k(model, tmp_path, capsys):
    """With flow at half size: at full size, RAFT's correlation volume is past TensorRT's limit."""
    network = seeded(model, "paper", flow_scale=2)
    assert len(export_and_build(network, "2048x1556", tmp_path, capsys)) == 8


def test_turing_gets_a_plan_of_its_own(engine):
    turing, any_later = (
        Plans(engine, "tensorrt-rtx", gpu, PlanCache()).get("warp", (64, 64))
        for gpu in (Gpu(0, "Turing", 75, 13000), None)
    )
    assert turing.startswith(PLAN_MAGIC) and turing != any_later


def test_a_graph_that_does_not_parse_gives_one_line(engine):
    broken = Engine(engine.manifest, engine.graphs | {"warp": b"not a graph"}, "broken.ofr")
    with pytest.raises(BackendError, match=r"^broken.ofr: cannot build .* stage warp .*parse.*\Z"):
        Plans(broken, "tensorrt-rtx", None, PlanCache()).get("warp", (64, 64))


def test_a_tensor_past_two_to_the_31_elements_is_refused(engine):
    with pytest.raises(BackendError, match=r"past TensorRT's 2\^31 elements"):
        Plans(engine, "tensorrt-rtx", None, PlanCache()).get("fuse", (2**16, 2**15))


def test_tensorrt_refuses_a_network_whose_plugin_was_not_used():
    arrays = [tensor.numpy() for tensor in warp_inputs((1, 2, 8, 8), torch.float16)]
    graph = node_graph("FlowWarp", arrays, mode="linear", padding_mode="zeros")
    shapes = {f"i{index}": [array.shape] * 2 for index, array in enumerate(arrays)}
    with pytest.raises(BackendError, match="only 0 of its 1 scan and warp nodes"):
        build_plan(trt, graph, {"backend": "tensorrt", "shapes": shapes})


@pytest.mark.skipif(has_driver(), reason="needs a machine with no NVIDIA driver")
def test_building_for_tensorrt_needs_the_gpu(engine_file, cache_folder, capsys):
    assert main(["build", engine_file, "--backend", "tensorrt", "--size", "64x64"]) == 1
    assert "needs an NVIDIA GPU" in capsys.readouterr().err
    assert not cache_folder.exists()


@pytest.mark.parametrize("size", ["2048", "0x10", "10x-4", "axb"])
def test_a_bad_size_is_a_usage_error(size, capsys):
    with pytest.raises(SystemExit):
        main(["build", "dart", "--backend", "tensorrt-rtx", "--size", size])
    assert "expected a size such as 2048x1556" in capsys.readouterr().err
