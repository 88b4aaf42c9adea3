import numpy as np
import pytest
import torch
from support.conformance import SIZE, film
from support.seeded_networks import TINY, seeded
from support.stand_in_torch import stand_in_torch

from ofr_sdk import Restorer
from ofr_sdk.backends import open_runner
from ofr_sdk.backends.agreement import TOLERANCE
from ofr_sdk.backends.requirements import has_driver
from ofr_sdk.backends.self_check import self_check
from ofr_sdk.engine import SHIPPED
from ofr_sdk.errors import BackendError, EngineError
from ofr_sdk.export.torch_runner import TorchEngine


@pytest.fixture(scope="module")
def torch_engine():
    return TorchEngine(SHIPPED / "dart.safetensors")


def test_a_network_gives_the_film_that_its_export_gives(engine, torch_engine):
    frames = film(4, *SIZE)
    ours, exported = (
        list(Restorer(e, backend="cpu").process(frames)) for e in (torch_engine, engine)
    )
    np.testing.assert_allclose(ours, exported, atol=3e-3)
    assert np.abs(np.subtract(ours, frames)).max() > 0.03


@pytest.mark.parametrize("name", ["dart", "fast"])
def test_the_self_check_leaves_room_for_real_half_precision(driver, name):
    """With the trained weights, and torch's float16 arithmetic on the CPU in place of a GPU's."""
    with stand_in_torch(driver):
        runner = open_runner(TorchEngine(SHIPPED / f"{name}.safetensors"), "cuda")
        runner.prepare(64, 96)
        assert 0 < max(self_check(runner, (64, 96)).values()) < TOLERANCE["fp16"] / 3


def test_a_paper_size_engine_is_checked_small_and_then_bound_at_full_size(driver):
    engine = TorchEngine(seeded("rtn", "paper", **TINY), fp16=False)
    frames = film(2, 128, 144)
    expected = list(Restorer(engine, backend="cpu").process(frames))
    with stand_in_torch(driver):
        found = list(Restorer(engine, backend="cuda").process(frames))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_an_input_that_is_already_in_its_buffer_is_not_copied_again(driver):
    with stand_in_torch(driver):
        runner = open_runner(TorchEngine(seeded("fast", "compact"), fp16=False), "cuda")
        runner.prepare(16, 16)
        flow = runner.upload(np.zeros((1, 2, 4, 4), np.float32))
        for level, copies in (0.25, 3), (0.5, 2):  # the image and the result, and at first the flow
            image = runner.upload(np.full((1, 1, 16, 16), level, np.float32))
            driver.calls.clear()
            warped = runner.run("warp", {"image": image, "flow": flow})["warped"]
            assert driver.calls["cuMemcpyDtoDAsync"] == copies
            np.testing.assert_allclose(runner.download(warped), level, atol=1e-4)


def test_it_is_a_copy_whose_hash_follows_the_weights():
    network = seeded("dart", "compact").train()
    before = TorchEngine(network)
    with torch.no_grad():
        next(network.parameters()).add_(1)
    assert (
        TorchEngine(seeded("dart", "compact")).sha256
        == before.sha256
        != TorchEngine(network).sha256
    )
    assert network.training


def test_what_needs_graphs_points_to_ofr_export(torch_engine, tmp_path):
    with pytest.raises(BackendError, match="ofr-export"):
        Restorer(torch_engine, backend="tensorrt")
    with pytest.raises(EngineError, match="ofr-export"):
        torch_engine.save(tmp_path / "dart.ofr")


@pytest.mark.skipif(has_driver(), reason="needs a machine with no NVIDIA driver")
def test_without_a_gpu_only_auto_takes_the_cpu(torch_engine):
    assert Restorer(torch_engine).runner.name == "torch-cpu"
    with pytest.raises(BackendError, match="needs an NVIDIA GPU"):
        Restorer(torch_engine, backend="cuda")
