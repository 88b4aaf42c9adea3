"""The deflicker alone, on still scenes."""

import itertools

import cv2
import numpy as np
import pytest
from support.shots import shot

from ofr_sdk.analysis import flicker

TO_YCC = np.float32([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])


def ycc(rgb):
    return np.ascontiguousarray(np.moveaxis(rgb @ TO_YCC.T, -1, 1), np.float32)


def levelled(clip):
    still = np.zeros((2, 4, 4), np.float32)
    changes = [flicker.measure(a, b, still) for a, b in itertools.pairwise(clip)]
    done = []
    for t, planes in enumerate(clip):
        correction = flicker.correction(planes, changes[: t + flicker.AHEAD], t)
        done.append([correction.applied(plane, n) for n, plane in enumerate(planes)])
    return np.array(done)


def gains(count, amount, seed=0, layers=1):
    rng = np.random.default_rng(seed)
    return (1 + rng.normal(0, amount, (count, 1, 1, layers))).astype(np.float32)


def grey(count):
    return shot(count, (48, 64), speed=0)[..., None]


def test_each_dye_is_steadied():
    clean = shot(24, (64, 96), "astronaut", speed=0)
    frames = ycc(clean * gains(24, 0.025, layers=3))
    before, after = (np.diff(clip, axis=0).std((0, 2, 3)) for clip in (frames, levelled(frames)))
    assert (after < before / 4).all()
    assert np.diff(levelled(frames).mean((2, 3)), axis=0).std(0).max() < 0.3 / 255


@pytest.mark.parametrize("chroma", [(0, 0), (-0.08, 0.05)])
def test_grey_film_and_an_even_tint_keep_their_chroma_exactly(chroma):
    frames = ycc(grey(12) * gains(12, 0.04) * np.ones(3, np.float32))
    frames[:, 1:] = np.reshape(chroma, (2, 1, 1))
    result = levelled(frames)
    np.testing.assert_array_equal(result[:, 1:], frames[:, 1:])
    assert np.diff(result[:, 0], axis=0).std() < np.diff(frames[:, 0], axis=0).std() / 8


@pytest.mark.parametrize("power", [(1, 1, 1), (0.8, 1, 1.3)])
def test_a_tint_or_toning_stays_on_its_curve(power):
    def toned(luma):
        return luma ** np.float32(power) * np.float32([1, 0.8, 0.5])

    result = levelled(ycc(toned(grey(16) * gains(16, 0.04))))
    curve = ycc(toned(np.linspace(0, 1.1, 200, dtype=np.float32).reshape(1, 1, -1, 1)))[0, :, 0]
    for plane in (1, 2):
        expected = np.interp(result[:, 0], curve[0], curve[plane])
        assert np.abs(result[:, plane] - expected).mean() < 0.15 / 255


def test_a_steady_shot_is_not_touched():
    frames = ycc(shot(12, (48, 64), "astronaut", speed=0))
    frames += np.random.default_rng(0).normal(0, 0.01, frames.shape).astype(np.float32)
    np.testing.assert_array_equal(levelled(frames), frames)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lit", [np.s_[20:], np.s_[:14], np.s_[18:22]], ids=["on", "off", "burst"])
def test_a_change_of_light_stays_in_a_flickering_shot(lit, seed):
    clean = grey(40) * np.float32(69 / 255 / grey(1).mean())
    clean[lit] *= 112 / 69
    result = levelled(np.moveaxis(clean * gains(40, 0.04, seed), -1, 1))
    error = 255 * (result.mean((1, 2, 3)) - clean.mean((1, 2, 3)))
    assert np.abs(error).max() < 6
    assert np.median(np.abs(np.diff(error))) < 0.3


def test_firelight_in_one_corner_mostly_stays():
    y, x = np.mgrid[-1:1:48j, -1:1:64j].astype(np.float32)
    glow = np.exp(-5 * ((x + 0.6) ** 2 + y**2))
    frames = np.moveaxis(grey(24) * (1 + (gains(24, 0.1) - 1) * glow[..., None]), -1, 1)
    assert np.abs(levelled(frames) - frames).mean() < np.abs(frames - frames.mean(0)).mean() / 4


@pytest.mark.parametrize("seed", range(3))
def test_faint_lights_that_play_on_a_steady_shot_are_no_sign_of_flicker(seed):
    y, x = np.mgrid[-1:1:48j, -1:1:64j].astype(np.float32)[..., None]
    glows = (
        (gains(40, 0.05, 5 * seed + n) - 1) * np.exp(-4 * ((x - across) ** 2 + (y - down) ** 2))
        for n, (across, down) in enumerate([(-0.4, 0), (0.1, 0.3)])
    )
    frames = np.moveaxis(grey(40) * (1 + sum(glows)), -1, 1)
    assert np.abs(levelled(frames) - frames).mean() < 0.2 / 255


def test_mottled_flicker_does_not_pass_for_firelight():
    rng = np.random.default_rng(0)
    mottle = [cv2.resize(rng.normal(0, 0.025, (5, 6)), (64, 48)) for _ in range(24)]
    frames = np.moveaxis(grey(24) * (gains(24, 0.02) + np.float32(mottle)[..., None]), -1, 1)
    before, after = (np.diff(clip.mean((1, 2, 3))).std() for clip in (frames, levelled(frames)))
    assert after < before / 4


def test_flicker_alone_is_never_taken_for_light():
    for seed in range(12):
        result = levelled(np.moveaxis(grey(20) * gains(20, 0.05, seed), -1, 1))
        assert np.abs(np.diff(result.mean((1, 2, 3)))).max() < 0.004
