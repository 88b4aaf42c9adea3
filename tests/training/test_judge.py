"""Training ANCHOR's judge of repairs, and the scenes that it learns from."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.shots import shot
from support.training import differing, logged, run_training

from ofr_sdk.engine import SHIPPED
from ofr_sdk.training import checkpoint
from ofr_sdk.training.damage.film import Damaged
from ofr_sdk.training.data.cases import region
from ofr_sdk.training.data.lookalikes import add_lookalikes
from ofr_sdk.training.losses.verdict import verdict_loss
from ofr_sdk.training.networks.anchor.judge import Judge, JudgeConfig

DART = SHIPPED / "dart.safetensors"


def test_only_the_judge_learns_and_a_run_resumes_exactly(footage, tmp_path):
    def run(folder, *more):
        return run_training("judge", footage, folder, changes=["anchor.repairs=24", *more])

    whole = run(tmp_path / "whole")
    assert {key.split(".")[0] for key in differing(whole, load_file(DART))} == {"judge"}
    run(tmp_path / "parts", "run.stop_at=1")
    assert not differing(run(tmp_path / "parts"), whole)
    assert all(0 < loss < 100 for loss in logged(tmp_path / "whole", "loss/verdict").values())


@pytest.mark.parametrize(("real", "cost"), [(False, "mended"), (True, "erased")])
def test_a_case_says_what_its_repair_did(real, cost):
    def source(rng, shape):
        clean = shot(5, (64, 64), speed=0)
        frames = clean.copy()
        frames[2, 30:35, 20:25] = 1
        return Damaged(frames, frames if real else clean, np.zeros((5, 2, 64, 64), bool))

    cases = region(source, checkpoint.load(DART).requires_grad_(False), (5, 64, 64), 0, 0)
    (speck,) = np.flatnonzero(np.abs(cases["place"] - (22, 32)).max(1) < 2)
    assert cases[cost][speck] > 25
    assert cases["erased"][speck] + cases["mended"][speck] < 1.05 * cases[cost][speck]


def test_the_best_verdict_is_the_odds_of_the_two_costs():
    odds = torch.tensor([np.log(3.0)], requires_grad=True)
    verdict_loss(odds, torch.tensor([30.0]), torch.tensor([10.0])).backward()
    assert odds.grad.abs() < 1e-6


def test_repairs_hear_only_those_of_their_own_frame():
    torch.manual_seed(0)
    judge = Judge(JudgeConfig())
    given = {name: torch.randn(6, *shape) for name, shape in judge.item_shapes.items()}
    alone = judge(**{name: tensor[:3] for name, tensor in given.items()})["odds"]
    assert not torch.allclose(judge(**given)["odds"][:3], alone, atol=1e-5)
    given["place"][3:] += 1e4
    torch.testing.assert_close(judge(**given)["odds"][:3], alone)


@pytest.mark.parametrize("channels", [1, 3])
def test_lookalikes_show_in_any_scene_and_keep_it_a_picture(channels):
    clean = np.zeros((4, channels, 40, 56), np.float32)
    clean[:, 0] = shot(4, (40, 56))
    changed = 0
    for seed in range(60):
        scene = add_lookalikes(np.random.default_rng(seed), clean.copy(), lambda: clean[0].copy())
        assert scene.shape == clean.shape and scene.dtype == np.float32
        assert np.abs(scene).max() < 20
        changed += np.abs(scene - clean).max() > 0.05
    assert changed > 50
