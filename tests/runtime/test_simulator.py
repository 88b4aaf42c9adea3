from dataclasses import fields, replace

import numpy as np
import pytest
from support.shots import shot

from ofr_sdk.training.damage.film import FilmDamage, simulate

NONE = FilmDamage(**{field.name: 0.0 for field in fields(FilmDamage)})
CLEAN = shot(6)


def damaged(seed, shapes=(), **chances):
    return simulate(CLEAN, np.random.default_rng(seed), replace(NONE, **chances), shapes)


def test_the_seed_decides_everything():
    a, b, c = (simulate(CLEAN, np.random.default_rng(seed), FilmDamage()) for seed in (1, 1, 2))
    np.testing.assert_array_equal(a.frames, b.frames)
    assert not np.array_equal(a.frames, c.frames)


@pytest.mark.parametrize(
    ("kind", "plane"), [("dust", 0), ("blotches", 0), ("scratches", 1), ("streaks", 1)]
)
def test_the_masks_are_true(kind, plane):
    clips = [damaged(seed, **{kind: 1}) for seed in range(8)]
    masks, frames = np.stack([c.masks for c in clips]), np.stack([c.frames for c in clips])
    assert masks[:, :, plane].any()
    assert not masks[:, :, 1 - plane].any()
    # Faint edges of several faults may add up where none is masked.
    assert np.abs(frames - CLEAN)[~masks[:, :, plane]].max() < 0.04
    assert np.abs(frames - CLEAN)[masks[:, :, plane]].mean() > 0.015


def test_real_shapes_are_used():
    solid = [np.full((50, 50), 255, np.uint8)]
    assert any(damaged(s, solid, dust=1).masks[:, 0].all((1, 2)).any() for s in range(8))


@pytest.mark.parametrize("kind", ["weave", "soft_focus"])
def test_what_is_not_to_be_repaired_is_in_the_target(kind):
    clip = damaged(0, **{kind: 1})
    np.testing.assert_allclose(clip.frames, clip.target)
    assert not np.allclose(clip.target, CLEAN, atol=0.01)


@pytest.mark.parametrize("kind", ["grain", "flicker", "compression"])
def test_faults_of_the_whole_frame_have_no_mask(kind):
    clip = damaged(0, flicker_size=1, **{kind: 1})
    assert not clip.masks.any()
    assert np.abs(clip.frames - clip.target).mean() > 0.001
