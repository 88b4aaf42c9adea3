"""Real TensorRT-RTX builds. A plan that builds has not thereby been shown to run."""

from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import tensorrt_rtx as trt
import torch
from support.kernel_checks import warp_inputs
from support.node_graphs import node_graph

from ofr_sdk.backends import GPU_BACKENDS, open_runner
from ofr_sdk.backends.agreement import TOLERANCE
from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.cuda.context import Gpu
from ofr_sdk.backends.requirements import has_driver
from ofr_sdk.backends.self_check import self_check
from ofr_sdk.backends.tensorrt.builder import build_plan
from ofr_sdk.backends.tensorrt.plans import Plans, run_builder
from ofr_sdk.cli import main
from ofr_sdk.engine import Engine
from ofr_sdk.engine.file import shipped_names
from ofr_sdk.errors import BackendError

PLAN_MAGIC = b"vtrt"
TURING = Gpu(0, "Turing", 75, 13000)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives every plan of an engine. It builds in this process, and a graph that recurs once."""
    cache = PlanCache(tmp_path_factory.mktemp("plans"))

    def plans_of(engine, gpu, size=(1560, 2048)):
        plans = Plans(engine, "tensorrt-rtx", gpu, cache)
        with mock.patch("ofr_sdk.backends.tensorrt.plans.run_builder", partial(build_plan, trt)):
            found = [plans.get(part) for d in plans.divisions(size).values() for part in d.parts]
        assert len(found) >= len(engine.manifest.stages)
        assert all(plan.startswith(PLAN_MAGIC) for plan in found)
        return found

    return plans_of


def test_ofr_build_makes_its_plans_once(tmp_path, capsys):
    def ofr_build():
        options = ["--backend", "tensorrt-rtx", "--size", "2048x1556", "--cache-dir", str(tmp_path)]
        assert main(["build", "fast", *options]) == 0
        return {
            Path(line): Path(line).stat().st_mtime_ns for line in capsys.readouterr().out.split()
        }

    written = ofr_build()
    assert sorted(written) == sorted(tmp_path.iterdir())
    assert ofr_build() == written


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_engine_builds_for_turing_and_for_later_gpus(built, name):
    engine = Engine.load(name).for_gpu()
    assert built(engine, TURING) != built(engine, None)


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_names())
def test_its_fp32_form_builds_too(built, name):
    assert built(Engine.load(name), TURING) != built(Engine.load(name), None)


@pytest.mark.slow
def test_a_paper_size_engine_builds_at_2k(built, paper_engine):
    size = paper_engine.manifest.traits.padded(1556, 2048)
    assert built(paper_engine, TURING, size) != built(paper_engine, None, size)


def test_turings_products_agree_with_the_cpu(driver, libraries):
    driver.architecture = 75
    runner = open_runner(Engine.load("mgfrofr.fp32"), "tensorrt-rtx")
    runner.prepare(32, 48)
    assert max(self_check(runner, (32, 48)).values()) < TOLERANCE["fp32"] / 3


def test_a_graph_that_does_not_parse_gives_one_line():
    with pytest.raises(BackendError, match=r"^[^\n]*the graph does not parse.*\Z"):
        run_builder(b"not a graph", {"backend": "tensorrt-rtx"})


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_a_tensor_past_two_to_the_31_elements_is_refused(engine, libraries, backend):
    with pytest.raises(BackendError, match=r"past the limit of 2\^31 elements"):
        open_runner(engine, backend).prepare(2**16, 2**15)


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
