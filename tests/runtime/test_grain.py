"""The grain that a repair takes, with a perfect network standing in for the engine."""

import cv2
import numpy as np
import pytest

from ofr_sdk.analysis.flicker import Correction
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.view import View
from ofr_sdk.pipeline import blending
from ofr_sdk.pipeline.frame import Amended, Cleaned, Verdict
from ofr_sdk.pipeline.unpacking import small_of
from ofr_sdk.repair import level
from ofr_sdk.repair.pixels import Pixels
from ofr_sdk.strengths import Strengths

STEADY = Correction(np.ones((3, 32, 48), "f"), np.zeros((3, 32, 48), "f"))


def grain(shape, blur=(0, 0), seed=0):
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    for axis, sigma in enumerate(blur):
        if sigma:
            noise = cv2.GaussianBlur(noise, (1, 0) if axis == 0 else (0, 1), sigma, sigmaY=sigma)
    return noise / noise.std()


def repaired(clean, noise, scale=1, strength=0):
    """What is left beside the clean picture, within a blotch over the middle of the frame."""
    height, width = clean.shape[:2]
    hole = np.s_[height // 4 : 3 * height // 4, width // 4 : 3 * width // 4]
    frame = clean + noise
    frame[hole] = 1
    pixels, view, picture = Pixels(), View.of((height, width), scale), picture_of(frame)
    small, truth = (small_of(pixels.unpack(picture_of(f), view), view) for f in (frame, clean))
    masks = [np.zeros((2, *plane.shape), np.uint8) for plane in small.planes[:2]]
    for mask in masks:
        rows, columns = (side // 4 for side in mask.shape[1:])
        mask[0, rows - 1 : 3 * rows + 1, columns - 1 : 3 * columns + 1] = 255
    given, cleaned = (level.levelled(each.planes, STEADY) for each in (small, truth))
    found = small, given, STEADY, Amended(Cleaned(cleaned, None), Verdict((), masks))
    plan = blending._plan(pixels, view, Strengths(grain=strength), picture, *found)
    return (pixels.blend(picture, view, plan.changes) - clean)[hole]


def texture(noise):
    """Its strength, that of its finest steps down and across, and that of its coarse part."""
    steps = (np.diff(noise, axis=axis) for axis in (0, 1))
    return np.array([each.std((0, 1)) for each in (noise, *steps, cv2.blur(noise, (4, 4)))])


@pytest.mark.parametrize(
    ("scale", "blur"),
    [(1, (0, 0)), (1, (0.8, 0.8)), (1, (0, 1)), (2, (0, 0)), (2, (1.2, 1.2)), (4, (1.5, 1.5))],
)
def test_it_has_the_strength_and_coarseness_of_the_grain_around(scale, blur):
    clean = np.full((192 * scale, 256 * scale), 0.5, "f")
    noise = 0.02 * grain(clean.shape, blur)
    np.testing.assert_allclose(texture(repaired(clean, noise, scale)), texture(noise), rtol=0.15)


@pytest.mark.parametrize("scale", [1, 2])
def test_each_dye_has_its_own(scale):
    clean = np.full((192 * scale, 256 * scale, 3), (0.6, 0.5, 0.3), "f")
    noise = grain(clean.shape, (0.7, 0.7)) * np.float32([0.015, 0.01, 0.03])
    np.testing.assert_allclose(texture(repaired(clean, noise, scale)), texture(noise), rtol=0.2)


def test_toned_film_gets_no_coloured_grain():
    tone = np.float32([1, 0.8, 0.5])
    clean = np.full((192, 256, 3), 0.6 * tone)
    left = repaired(clean, 0.03 * grain((192, 256))[..., None] * tone)
    assert (left - left[..., :1] * tone).std() < 0.1 * left.std()


def test_it_follows_the_brightness_of_the_repair():
    clean = np.where(np.arange(256) < 128, 0.2, 0.7).astype("f") * np.ones((192, 1), "f")
    left = repaired(clean, grain(clean.shape) * clean * 0.04)
    assert [left[:, :56].std(), left[:, 72:].std()] == pytest.approx([0.008, 0.028], rel=0.15)


def test_it_holds_no_picture_detail_and_no_mesh():
    clean = np.full((384, 512), 0.5, "f")
    clean[:60, ::2] = 0.9  # detail too fine for the small copy, which so looks flat there
    mesh = np.zeros_like(clean)
    mesh[::4, ::4] = 0.02
    left = repaired(clean, 0.02 * grain(clean.shape) + mesh, 2)
    power = np.abs(np.fft.fft2(left - left.mean())) ** 2
    assert power.max() < 16 * power.mean()  # white noise of this size peaks at about 11
    assert left.std() == pytest.approx(0.02, rel=0.2)
    assert np.abs(left).max() < 5.5 * left.std()


def test_it_is_the_same_for_a_frame_and_new_for_the_next():
    clean = np.full((96, 128), 0.5, "f")
    first, again, other = (repaired(clean, 0.02 * grain(clean.shape, seed=s)) for s in (0, 0, 1))
    assert np.array_equal(first, again)
    assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.1


@pytest.mark.parametrize(("strength", "sigma"), [(0.5, 0.02), (1, 0.02), (0, 0)])
def test_no_more_is_put_back_than_stays_around(strength, sigma):
    clean = np.full((192, 256), 0.5, "f")
    left = repaired(clean, sigma * grain(clean.shape), strength=strength)
    assert left.std() == pytest.approx((1 - strength) * sigma, rel=0.15, abs=1e-5)
