import multiprocessing
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.training import (
    differing,
    logged,
    panning,
    run_training,
    tiny,
    train_arguments,
    write_frames,
    write_video,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ofr_sdk.cli import main
from ofr_sdk.engine import recurrence
from ofr_sdk.errors import OfrError
from ofr_sdk.training import checkpoint
from ofr_sdk.training.data.feeds import batches
from ofr_sdk.training.data.inputs import Inputs, Sources
from ofr_sdk.training.data.loader import Loader
from ofr_sdk.training.loop.processes import Process
from ofr_sdk.training.loop.trainer import Trainer
from ofr_sdk.training.loop.unroll import unroll
from ofr_sdk.training.losses import pixel
from ofr_sdk.training.losses.mask import mask_loss
from ofr_sdk.training.losses.objective import Objective
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig
from ofr_sdk.training.recipes.recipe import load_recipe

ADVERSARIAL = ["loss.adversarial=0.01", "loss.discriminator=[4,4]"]
GUIDE = ["steps=3", "anchor.strength_steps=2", "anchor.guided_steps=3"]


@pytest.fixture
def trainer(restorer):
    recipe, network = load_recipe("dart", tiny("dart", "steps=40")), checkpoint.load(restorer)
    process = Process(torch.device("cpu"), torch.float32)
    return Trainer(recipe, network, Objective(recipe.loss, network.traits), process)


def feed(trainer, footage, rank=0):
    recipe, loader = trainer.recipe, Loader(trainer.process.device)
    source = Sources(recipe, Inputs(footage)).training
    return batches(recipe, trainer.network.traits, source, rank, range(2), loader)


@pytest.mark.parametrize(
    ("recipe", "changes", "stops"),
    [
        ("mgfrofr", ["steps=6", *ADVERSARIAL], [2]),
        ("dart", ["steps=5", "run.precision=float16", "batch.clips=1", "finish.share=0"], [2]),
        ("anchor-guide", GUIDE, [2, 3, 4, 6]),
    ],
)
def test_resuming_is_exact(recipe, changes, stops, footage, restorer, tmp_path):
    def run(folder, *more):
        return run_training(recipe, footage, folder, "--from", restorer, changes=[*changes, *more])

    whole = run(tmp_path / "whole")
    for stop in stops:
        assert differing(run(tmp_path / "parts", f"run.stop_at={stop}"), whole)
    assert not differing(run(tmp_path / "parts", "run.workers=2"), whole)
    assert logged(tmp_path / "parts", "loss/pixel") == logged(tmp_path / "whole", "loss/pixel")


@pytest.mark.slow
def test_resuming_is_exact_with_stochastic_depth(footage, raft, tmp_path):
    def run(folder, *more):
        changes = (
            "network.stochastic_depth=0.5",
            "network.depth=2",
            "loss.perceptual=0",
            "batch.frames=2",
        )
        return run_training(
            "mambaofr-paper", footage, folder, "--flow-checkpoint", raft, changes=[*changes, *more]
        )

    run(tmp_path / "parts", "run.stop_at=1")
    assert not differing(run(tmp_path / "parts"), run(tmp_path / "whole"))


def test_anchor_trains_one_part_at_a_time(footage, restorer, tmp_path):
    def until(step):
        changes = [*GUIDE, f"run.stop_at={step}"]
        found = run_training("anchor-guide", footage, tmp_path, "--from", restorer, changes=changes)
        return {key: value.clone() for key, value in found.items()}

    field, strength, guided = until(3), until(5), until(8)
    assert not differing(load_file(restorer), field)
    assert field["corrector.strength"] == 1
    assert differing(strength, field) == {"corrector.strength"}
    parts = {key.split(".")[0] for key in differing(guided, strength)}
    assert parts == {"encoder", "forward_step", "backward_step", "head"}


def test_a_run_may_grow_but_is_never_mistaken_for_another(footage, restorer, tmp_path, capsys):
    run_training("dart", footage, tmp_path)
    longer = run_training("dart", footage, tmp_path, changes=["steps=5"])
    assert list(logged(tmp_path, "loss/pixel")) == [1, 2, 3, 4, 5]
    others = {
        "seed was 0 and is 1": train_arguments("dart", footage, tmp_path, changes=["seed=1"]),
        "data.clips was 2 and is 1": train_arguments("dart", footage / "000", tmp_path),
        "start_sha256": train_arguments("dart", footage, tmp_path, "--from", restorer),
        "another network": train_arguments(
            "dart", footage, tmp_path, "--accept-changes", changes=["network.width=12"]
        ),
    }
    for message, arguments in others.items():
        assert main(arguments) == 1
        assert message in capsys.readouterr().err
    assert not differing(longer, load_file(tmp_path / "model.safetensors"))
    run_training("dart", footage, tmp_path, "--accept-changes", changes=["steps=6", "seed=1"])
    assert checkpoint.provenance(tmp_path / "model.safetensors")["steps"] == 6
    (tmp_path / "state.pt").write_bytes(b"cut short")
    assert main(train_arguments("dart", footage, tmp_path)) == 1
    assert "state.pt: damaged" in capsys.readouterr().err
    (tmp_path / "state.pt").unlink()
    assert main(train_arguments("dart", footage, tmp_path)) == 1
    assert "holds model.safetensors" in capsys.readouterr().err
    (tmp_path / "model.safetensors").unlink()
    assert main(train_arguments("dart", footage, tmp_path)) == 1
    assert "holds log.jsonl" in capsys.readouterr().err


def test_a_run_that_failed_at_once_leaves_its_folder_free(footage, tmp_path):
    assert main(train_arguments("dart", footage, tmp_path, changes=["loss.ratr=1"])) == 1
    assert not (tmp_path / "model.safetensors").exists()
    run_training("dart", footage, tmp_path)


@pytest.mark.parametrize("workers", [0, 1])
def test_termination_saves_the_step_in_hand(workers, footage, tmp_path, monkeypatch):
    take_step, others = Trainer.take_step, set(multiprocessing.active_children())

    def terminated_in_the_second(self, batch):
        if self.step == 1:
            signal.raise_signal(signal.SIGTERM)
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
                worker.join(0.5)
                assert worker.is_alive()
        return take_step(self, batch)

    monkeypatch.setattr(Trainer, "take_step", terminated_in_the_second)
    assert (
        main(train_arguments("dart", footage, tmp_path, changes=[f"run.workers={workers}"])) == 130
    )
    assert checkpoint.provenance(tmp_path / "model.safetensors")["steps"] == 2


def test_a_tiny_model_overfits_one_clip_and_tensorboard_shows_it(tmp_path):
    clean = panning(4, 32, 32)[..., :1].repeat(3, 3)
    rng = np.random.default_rng(0)
    damaged = (clean + rng.normal(0, 6, (4, 32, 32, 1))).clip(0, 255).astype(np.uint8)
    for frame, (y, x) in zip(damaged, rng.integers(2, 26, (4, 2)), strict=True):
        frame[y : y + 4, x : x + 4] = 255
    good, bad = write_frames(tmp_path / "good", clean), write_video(tmp_path / "bad.mkv", damaged)
    options = "--damaged", bad, "--validation", good, "--validation-damaged", bad
    changes = "steps=120 finish.share=0 batch.frames=4 pool.region=[4,32,32] damage.clean_share=0"
    changes += " run.validate_every=60 run.log_every=30 optimiser.muon_rate=0.02"
    run_training("dart", good, tmp_path / "run", *options, changes=changes.split())
    events = EventAccumulator(str(tmp_path / "run")).Reload()
    scores = {event.step: event.value for event in events.Scalars("validation/psnr")}
    assert scores == pytest.approx(logged(tmp_path / "run", "validation/psnr"))
    assert scores[120] > events.Scalars("validation/input_psnr")[-1].value + 8
    losses = [event.value for event in events.Scalars("loss/pixel")]
    assert losses[-1] < losses[0] / 1.5
    assert [(image.step, image.width) for image in events.Images("validation")] == [
        (60, 128),
        (120, 128),
    ]


def test_stacked_frames_give_what_the_recurrence_gives(trainer, footage):
    batch = next(feed(trainer, footage))
    frames = [{name: tensor[t] for name, tensor in batch.items()} for t in range(3)]
    expected = [result["picture"] for result in recurrence.unroll(trainer.network, frames)[0]]
    torch.testing.assert_close(
        unroll(trainer.network, batch).result["picture"], torch.stack(expected)
    )


def test_each_aim_judges_its_own_picture(trainer, footage):
    batch, network = next(feed(trainer, footage)), trainer.network
    network.corrector = Anchor(AnchorConfig("guide"))
    torch.nn.init.normal_(network.corrector.decoder.out.bias, std=3)
    out = unroll(network.requires_grad_(False), batch)
    loss = load_recipe(
        "dart", ["loss.pixel=l1", "loss.damage_weight=0", "loss.harm=0", "loss.gate_form=dart"]
    ).loss
    objective, result = Objective(loss, network.traits), out.result
    corrected = (result["corrected"] - batch["target"]).abs().mean()
    torch.testing.assert_close(objective(out, batch, "correct"), {"pixel": corrected})
    error, trust = (
        t.transpose(0, 1) for t in (result["proposal"] - batch["target"], result["trust"])
    )
    guided = objective(out, batch, "guided")
    torch.testing.assert_close(guided["pixel"], pixel.l1(error, trust=trust))
    # DART's mask loss leaves out the step that starts each pass.
    truth = (
        batch["true_masks"].any(2).float().unflatten(-1, (4, 8)).unflatten(2, (4, 8)).mean((3, 5))
    )
    forward, backward = out.forward["gate_logits"][:, :, 0], out.backward["gate_logits"][:, :, 0]
    both = mask_loss(forward[1:], truth[1:]) + mask_loss(backward[:2], truth[:2])
    torch.testing.assert_close(guided["gate"], loss.gate * both / 2)


def test_a_bad_step_changes_nothing_and_many_stop_the_run(trainer, footage):
    batch = next(feed(trainer, footage))
    batch["target"][0] = np.nan
    before = {key: value.clone() for key, value in trainer.network.state_dict().items()}
    with pytest.raises(OfrError, match="no finite gradient"):
        for _ in range(30):
            trainer.take_step(batch)
    assert not differing(before, trainer.network.state_dict())
    assert not differing(before, trainer.average.state_dict())


@pytest.mark.parametrize(
    ("recipe", "options", "change", "message"),
    [
        ("dart", [], "batch.height=30", "multiples of 8"),
        ("dart", [], "finish.frames=9", "does not fit in pool.region"),
        ("dart", [], "loss.ratr=1", "loss.ratr needs MGFE"),
        ("fast", [], "loss.gate=1", "loss.gate needs a recurrent"),
        ("dart", [], "anchor.guided_steps=1", "needs anchor.variant"),
        ("dart", [], "anchor.variant=guide", "give one with --from"),
        ("dart", ["--from", "gone.pth"], "seed=0", "gone.pth: no such"),
        ("dart-paper", [], "seed=0", "give --flow-checkpoint"),
    ],
)
def test_a_run_that_cannot_work_says_why(
    recipe, options, change, message, footage, tmp_path, capsys
):
    assert main(train_arguments(recipe, footage, tmp_path, *options, changes=[change])) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_average_their_gradients(trainer, footage, restorer, tmp_path):
    def torchrun(*changes):
        changes = ["steps=40", "run.precision=float32", *changes]
        arguments = train_arguments("dart", footage, tmp_path, "--from", restorer, changes=changes)
        launch = "-m torch.distributed.run --nproc-per-node 2 --local-addr 127.0.0.1 "
        launch += "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 -m ofr_sdk"
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        subprocess.run(
            [sys.executable, *launch.split(), *arguments], env=environment, check=True, timeout=600
        )
        return load_file(tmp_path / "model.safetensors")

    torchrun("run.stop_at=1")
    found = torchrun("run.stop_at=2")
    for first, second in zip(*(feed(trainer, footage, rank) for rank in (0, 1)), strict=True):
        assert not np.array_equal(first["frame"], second["frame"])
        trainer.take_step({name: torch.cat([first[name], second[name]], 1) for name in first})
    torch.testing.assert_close(found, dict(trainer.average.state_dict()), atol=2e-5, rtol=0)
