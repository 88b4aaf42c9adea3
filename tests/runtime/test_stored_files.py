"""Files that release 0.1.0 wrote, in format 1. Their weights are seeded, and restore nothing."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from support.shots import dirty, psnr, restored, shot

from ofr_sdk import Engine, Restorer
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.training.inputs import Inputs
from ofr_sdk.training.recipe import load_recipe
from ofr_sdk.training.start import starting_network

STORED = Path(__file__).parents[1] / "support" / "stored"


def test_an_engine_keeps_the_hash_that_job_records_hold():
    assert Engine.load(STORED / "dart-1.ofr").sha256.startswith("a7fce628cc3946d0c05a4253a5a8ccfc")


def test_a_checkpoint_still_gives_what_its_engine_gives():
    frames = dirty(shot(5, (64, 80)))[0]
    then, now = (
        restored(Restorer(engine, backend="cpu"), frames)
        for engine in (STORED / "dart-1.ofr", TorchEngine(STORED / "dart-1.safetensors"))
    )
    assert psnr(then, frames) < 40
    assert psnr(now, then) > 80


def test_fine_tuning_starts_from_the_whole_of_a_checkpoint():
    start = STORED / "dart-1.safetensors"
    network = starting_network(load_recipe("dart"), Inputs(Path(), start=start))
    torch.testing.assert_close(dict(network.state_dict()), load_file(start), rtol=0, atol=0)
