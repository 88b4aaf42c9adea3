import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reference import golden
from support.training import random_vgg

from ofr_sdk.errors import SettingError
from ofr_sdk.training.losses import pixel
from ofr_sdk.training.losses.adversarial import Discriminator, discriminator_loss, generator_loss
from ofr_sdk.training.losses.mask import mask_loss
from ofr_sdk.training.losses.perceptual import Perceptual
from ofr_sdk.training.losses.ratr import ratr


@pytest.mark.parametrize("case", ["one_clip", "three_clips", "short"])
def test_ratr_matches_the_authors(case):
    gold = golden("ratr")
    descriptors = torch.tensor(gold[f"{case}_descriptors"], requires_grad=True)
    intra, inter = ratr(descriptors)
    (intra + 0.5 * inter).backward()
    found = {"intra": intra, "inter": inter, "grad": descriptors.grad}
    found["intra_paper"] = ratr(descriptors, ends=False)[0]
    for name, value in found.items():
        np.testing.assert_allclose(value.detach(), gold[f"{case}_{name}"], atol=1e-5, rtol=0)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 6), st.integers(1, 4), st.integers(0, 99))
def test_ratr_is_bounded_and_ignores_branch_order_and_length(clips, frames, branches, seed):
    torch.manual_seed(seed)
    descriptors = torch.randn(clips, frames, branches, 8)
    terms = torch.stack(ratr(descriptors))
    assert terms.abs().max() <= 1
    changed = 3 * descriptors[:, :, torch.randperm(branches)]
    torch.testing.assert_close(torch.stack(ratr(changed)), terms, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("damaged", "weight"), [(0, 100), (1, 100), (10, 39), (300, 1)])
def test_mask_loss_of_an_undecided_gate(damaged, weight):
    truth = (torch.arange(400) < damaged).float()
    entropy = math.log(2) * (weight * damaged + 400 - damaged) / 400
    dice = 1 - damaged / (200 + damaged)
    assert mask_loss(torch.zeros(400), truth).item() == pytest.approx(entropy + dice / 2)
    assert mask_loss(80 * truth - 40, truth) < 1e-5


def test_rms_is_taken_clip_by_clip():
    picture = torch.tensor([0.1, 0.3])[:, None, None].expand(2, 4, 4)
    assert pixel.rms(picture).item() == pytest.approx(0.2, abs=1e-4)


def test_perceptual_reads_the_first_relu_of_each_vgg19_stage(tmp_path):
    features = random_vgg(tmp_path / "vgg.safetensors")
    loss = Perceptual.from_timm("vgg19.tv_in1k", str(tmp_path / "vgg.safetensors"))
    picture = torch.rand(1, 1, 16, 16, requires_grad=True)
    truth = torch.rand(1, 1, 16, 16)
    a, b = picture.expand(-1, 3, -1, -1), truth.expand(-1, 3, -1, -1)
    taps = {2: 1 / 32, 7: 1 / 16, 12: 1 / 8, 21: 1 / 4, 30: 1}
    expected = sum(w * (features[:n](a) - features[:n](b)).abs().mean() for n, w in taps.items())
    found = loss(picture, truth)
    torch.testing.assert_close(found, expected)
    found.backward()
    assert picture.grad.abs().sum() > 0
    assert all(parameter.grad is None for parameter in loss.parameters())
    with pytest.raises(SettingError, match=r"vgg\.safetensors"):
        Perceptual.from_timm("vgg16", str(tmp_path / "vgg.safetensors"))


def test_discriminator_keeps_time_and_halves_space():
    discriminator = Discriminator(3, (4, 6, 6))
    assert discriminator(torch.rand(2, 5, 3, 34, 34)).shape == (2, 6, 5, 4, 4)
    *inner, last = discriminator.conv[::2]
    for conv in inner:
        assert conv.bias is None
        assert torch.linalg.matrix_norm(conv.weight.flatten(1), 2).item() == pytest.approx(1, 0.1)
    assert last.bias is not None


def test_adversarial_forms():
    real, restored = torch.tensor([2.0, 0.0]), torch.tensor([-2.0, 1.0])
    assert discriminator_loss(real, restored, "hinge").item() == 0.75
    assert generator_loss(restored, "hinge").item() == 0.5
    entropy = torch.nn.functional.binary_cross_entropy_with_logits
    expected = entropy(real, torch.ones(2)) + entropy(restored, torch.zeros(2))
    torch.testing.assert_close(discriminator_loss(real, restored, "bce"), expected)
    torch.testing.assert_close(generator_loss(restored, "bce"), entropy(restored, torch.ones(2)))


def test_harm_counts_only_sound_pixels_and_left_only_damaged_ones():
    damage, erased = torch.zeros(2, 1, 1, 16, 16)
    damage[..., :4, :4], erased[..., 12:, 12:] = 1, 0.54
    given, nothing = 0.54 * damage, torch.zeros_like(damage)
    assert pixel.left(given, damage) == pytest.approx(0.5 / 16)
    assert pixel.harm(erased, given, damage) == pytest.approx(0.5 / 16)
    assert pixel.left(erased, damage) == pixel.harm(given, nothing, damage) == 0
