"""Files in format 1: a DART with seeded weights from release 0.1.0, and `fast` from 0.2.0."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support.shots import dirty, psnr, restored, shot, specked

from ofr_sdk import Engine, Restorer
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.training.data.inputs import Inputs
from ofr_sdk.training.loop.start import starting_network
from ofr_sdk.training.recipes.recipe import load_recipe

STORED = Path(__file__).parents[1] / "support" / "stored"


@pytest.mark.parametrize(
    ("name", "start"),
    [("dart", "a7fce628cc3946d0c05a4253a5a8ccfc"), ("fast", "c5bd196a96584784fcf0913d1dafd1dc")],
)
def test_an_engine_keeps_the_hash_that_job_records_hold(name, start):
    assert Engine.load(STORED / f"{name}-1.ofr").sha256.startswith(start)


@pytest.mark.parametrize("name", ["dart", "fast"])
def test_a_checkpoint_still_gives_what_its_engine_gives(name):
    frames = dirty(shot(5, (64, 80)))[0]
    then, now = (
        restored(Restorer(engine, backend="cpu"), frames)
        for engine in (STORED / f"{name}-1.ofr", TorchEngine(STORED / f"{name}-1.safetensors"))
    )
    assert psnr(then, frames) < 40
    assert psnr(now, then) > 80


@pytest.mark.parametrize("name", ["dart", "fast"])
def test_fine_tuning_starts_from_the_whole_of_a_checkpoint(name):
    start = STORED / f"{name}-1.safetensors"
    network = starting_network(load_recipe(name), Inputs(Path(), start=start))
    torch.testing.assert_close(dict(network.state_dict()), load_file(start), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "grey", "colour"),
    [("dart", 43.16, 40.28), ("fast", 37.96, 37.49), ("mgfrofr", 42.91, 39.92)],
)
def test_an_engine_scores_what_it_did_in_release_0_3_0(name, grey, colour):
    restorer = Restorer(STORED / f"{name}-0.3.0.ofr", backend="cpu")
    for photo, then in ("camera", grey), ("astronaut", colour):
        frames, clean = specked(photo)
        assert psnr(restored(restorer, frames), clean) > then - 0.15
