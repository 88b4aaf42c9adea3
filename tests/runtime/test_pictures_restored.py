"""What the shipped engines remove, and what they must leave."""

import cv2
import numpy as np
import pytest
from support.shots import dirty, psnr, restored, shot

from ofr_sdk import Restorer, SettingError
from ofr_sdk.engine.file import shipped_names


@pytest.fixture(scope="module")
def restorer():
    return Restorer(backend="cpu", threads=2, grain=1)


@pytest.mark.parametrize("name", shipped_names())
def test_dirt_grain_and_flicker_go(name):
    clean = shot(14)
    frames, specks = dirty(clean, flicker=0.04)
    result = restored(Restorer(name, backend="cpu", grain=1), frames)
    assert psnr(result, clean) > psnr(frames, clean) + 7

    def gain(at):
        return psnr(result[at], clean[at]) - psnr(frames[at], clean[at])

    assert np.median([gain((t, mask)) for t, mask in enumerate(specks)]) > 22
    # Some of these specks overlap in consecutive frames, and `fast` can only paint over those.
    assert gain(specks) > (18 if name == "fast" else 25)
    assert np.diff((result - clean).mean((1, 2))).std() < 0.002


@pytest.mark.parametrize("name", shipped_names())
def test_a_clean_shot_is_left_alone(name):
    clean = shot(10)
    assert psnr(restored(Restorer(name, backend="cpu", grain=1), clean), clean) > 45


def test_a_persistent_scratch_goes(restorer):
    clean = shot(12)
    frames = dirty(clean, specks=0, grain=0.01)[0]
    frames[:, :, 100] += 0.5 * (1 - frames[:, :, 100])
    frames[:, :, 101] += 0.25 * (1 - frames[:, :, 101])
    line = np.s_[:, :, 99:103]
    assert psnr(restored(restorer, frames)[line], clean[line]) > psnr(frames[line], clean[line]) + 8


@pytest.mark.parametrize("name", ["dart", "fast"])
def test_removing_faint_grain_does_not_iron_out_ripples(name):
    rng, clean = np.random.default_rng(0), np.full((8, 128, 160), 0.45, np.float32)
    for frame in clean:
        frame[64:] += cv2.GaussianBlur(rng.normal(0, 0.05, (64, 160)), (0, 0), 1)
    frames = dirty(clean, specks=0, grain=0.004)[0]
    result = restored(Restorer(name, backend="cpu", grain=1, flicker=0), frames)
    assert psnr(result, clean) > psnr(frames, clean)


@pytest.mark.parametrize("name", shipped_names())
def test_panelling_stays_on_streaky_film(name):
    rng, clean = np.random.default_rng(0), np.full((10, 192, 160), 0.3, np.float32)
    lines = np.arange(20, 150, 13)
    clean[..., lines] = clean[..., lines + 1] = 0.25
    streaks = np.repeat(rng.normal(0, 0.012, (10, 1, 160)), 192, 1).astype(np.float32)
    frames = dirty(clean, specks=0, grain=0.008)[0] + streaks
    result = restored(Restorer(name, backend="cpu"), frames)
    depth = result[..., lines + 6].mean() - result[..., lines].mean()
    assert depth > 0.65 * 0.05
    assert (result - clean).mean(1).std() < 0.9 * streaks.std()


@pytest.mark.parametrize("name", shipped_names())
def test_a_large_hole_is_filled_straight(name):
    restorer, clean = Restorer(name, backend="cpu", grain=1), shot(7, (160, 200))
    frames = dirty(clean, specks=0, grain=0.005)[0]
    hole = cv2.ellipse(np.zeros((160, 200), np.uint8), (90, 70), (55, 35), 0, 0, 360, 1, -1) > 0
    frames[3][hole] = 1
    assert psnr(restored(restorer, frames)[3][hole], clean[3][hole]) > 28


def test_repeats_cost_little_and_are_reported(restorer):
    clean = shot(18)
    frames = dirty(clean)[0]
    order = np.repeat(np.arange(18), [1, 2] * 9)
    coding = np.random.default_rng(1).normal(0, 0.002, frames[order].shape).astype(np.float32)
    done = list(restorer.process(frames[order] + coding, details=True))
    assert [item.repeat for item in done] == list(np.diff(order, prepend=-1) == 0)
    plain = psnr(restored(restorer, frames)[order], clean[order])
    assert psnr([item.frame for item in done], clean[order]) > plain - 0.5


def test_a_still_quiet_shot_is_not_a_run_of_repeats(restorer):
    frames = dirty(shot(12, speed=0), specks=0, grain=0.002)[0]
    assert not any(item.repeat for item in restorer.process(frames, details=True))


def test_flicker_flashes_and_blotches_are_not_cuts(restorer):
    frames = np.concatenate([dirty(shot(14), flicker=0.08)[0], dirty(shot(6, photo="coins"))[0]])
    frames[4] = 1
    frames[9, :, :42] = 0
    done = list(restorer.process(frames, details=True))
    assert [item.index for item in done if item.cut] == [14]
    assert (done[4].frame == 1).all()


def test_a_flash_does_not_brighten_its_neighbours(restorer):
    frames = shot(13)
    frames[6] = 1
    assert np.abs((restored(restorer, frames) - frames).mean((1, 2))).max() < 0.002


@pytest.mark.parametrize("flicker", [0, 0.03])
def test_a_fade_keeps_its_curve(restorer, flicker):
    level = np.clip(np.linspace(1.8, -0.3, 50), 0, 1).astype(np.float32)
    clean = shot(50, (48, 64), speed=0.3) * level[:, None, None]
    result = restored(restorer, dirty(clean, specks=0, grain=0, flicker=flicker)[0])
    assert np.abs((result - clean).mean((1, 2))).max() < 0.003 + flicker / 2
    assert result[-4:].max() < 0.01


def test_uneven_flicker_with_an_offset_goes():
    clean = shot(24, speed=0.5)
    rng = np.random.default_rng(0)
    gain, tilt, offset = rng.normal(0, 0.03, (3, 24, 1, 1)).astype(np.float32)
    frames = clean * (1 + gain + tilt * np.linspace(-1, 1, 128, dtype=np.float32)) + offset / 3
    result = restored(Restorer(backend="cpu", dirt=0, scratch=0, grain=0), frames)
    assert np.diff(result - clean, axis=0).std() < np.diff(frames - clean, axis=0).std() / 8


def test_without_grain_and_flicker_only_damage_changes():
    clean = shot(10)
    frames, specks = dirty(clean, grain=0.025)
    frames = (frames * 65535).astype(np.uint16)
    done = list(Restorer(backend="cpu", grain=0, flicker=0).process(frames, details=True))
    result = np.stack([item.frame for item in done])
    untouched = np.stack([~item.masks.any(0) for item in done])
    assert untouched.mean() > 0.95
    np.testing.assert_array_equal(result[untouched], frames[untouched])
    # The repair has about the grain of its surroundings.
    assert 0.7 * 0.025 < (result / 65535 - clean)[specks].std() < 1.6 * 0.025


def test_each_strength_rules_its_own_damage():
    clean = shot(10)
    frames, specks = dirty(clean)
    result = restored(Restorer(backend="cpu", dirt=0, grain=1), frames)
    assert np.median(result[specks]) > 0.9
    assert psnr(result[~specks], clean[~specks]) > psnr(frames[~specks], clean[~specks]) + 3


@pytest.mark.parametrize("value", [-0.1, 1.5, float("nan"), "1"])
def test_a_strength_out_of_range_is_named(value):
    with pytest.raises(SettingError, match="scratch"):
        Restorer(scratch=value)


def test_dirt_goes_from_colour_too(restorer):
    clean = shot(10, photo="astronaut")
    frames, specks = dirty(clean, grain=0.005)
    error = restored(restorer, frames) - clean
    before = frames - clean

    def colourfulness(e):
        return np.abs(e[..., 0] - e[..., 2])[specks].mean()

    assert colourfulness(error) < colourfulness(before) / 3


def test_a_tint_is_kept(restorer):
    tint = np.float32([1, 0.8, 0.5])
    result = restored(restorer, dirty(shot(10), flicker=0.03)[0][..., None] * tint)
    means = result.mean((1, 2))
    np.testing.assert_allclose(means / means[:, :1], np.tile(tint, (10, 1)), atol=0.01)


@pytest.mark.parametrize("size", [(96, 128), (320, 320)])
@pytest.mark.parametrize("name", shipped_names())
def test_a_pole_and_a_small_fast_ball_stay(name, size):
    restorer, clean = Restorer(name, backend="cpu", grain=1), shot(9, size, speed=0)
    clean[:, 10:80, 110] = 0.1
    ball = np.zeros(clean.shape, bool)
    for t in range(9):
        ball[t, 1 + t // 2 : 6 + t // 2, 4 + 11 * t : 9 + 11 * t] = True
    clean[ball] = 0.45
    error = np.abs(restored(restorer, dirty(clean, specks=0, grain=0.01)[0]) - clean)
    assert error[:, 10:80, 110].mean() < 0.05
    assert error[ball].mean() < 0.05


@pytest.mark.parametrize("size", [(24, 32), (120, 160), (480, 640)])
def test_grain_on_a_blank_frame_holds_no_cuts(restorer, size):
    frames = dirty(np.full((20, *size), 0.6, np.float32), specks=0, grain=0.025)[0]
    assert list(restorer.find_cuts(frames)) == []


@pytest.mark.parametrize("name", shipped_names())
def test_a_lone_speck_goes_from_a_film_with_no_grain(name):
    clean = shot(8, (240, 240))
    specks = np.zeros(clean.shape, np.uint8)
    for mask, corner in zip(
        specks, np.random.default_rng(0).integers(10, 220, (8, 2)), strict=True
    ):
        cv2.fillPoly(
            mask, [np.int32(corner + np.array([[0, 0], [6, 1], [3, 3], [4, 8], [1, 4]]))], 1
        )
    specks = specks > 0
    frames = np.where(specks, np.float32(0.97), clean)
    result = restored(Restorer(name, backend="cpu", grain=1), frames)
    assert psnr(result[specks], clean[specks]) > psnr(frames[specks], clean[specks]) + 12


@pytest.mark.parametrize("edge", [0, -1])
def test_a_shots_edge_takes_no_colour_from_its_neighbours_dirt(restorer, edge):
    clean = shot(6, speed=0)[..., None] * np.float32([1, 0.8, 0.5])
    frames = dirty(clean, specks=0, grain=0.03)[0]
    frames[[1, -2], 4:16, 100:112] = 0.1
    error = (restored(restorer, frames) - clean)[edge, 6:14, 102:110]
    assert abs((error[..., 0] - error[..., 2]).mean()) < 0.02


def test_a_large_fill_has_the_grain_of_its_surroundings():
    clean = shot(7, (320, 480))
    frames = dirty(clean, specks=0, grain=0.025)[0]
    frames[3, 90:230, 140:340] = 1
    result = restored(Restorer(backend="cpu", grain=0, flicker=0), frames)
    fine = np.diff((result - clean)[3, 150:220, 240:330]).std() / 2**0.5
    assert 0.7 * 0.025 < fine < 1.4 * 0.025


@pytest.mark.parametrize("name", ["dart", "fast"])
def test_dust_that_crosses_the_frames_edge_leaves_no_stub(name):
    clean = np.full((7, 96, 128), 0.7, np.float32)
    frames = dirty(clean, specks=0, grain=0.01)[0]
    for t, (start, end) in enumerate(
        [((0, 40), (18, 52)), ((60, 0), (66, 20)), ((127, 70), (110, 80))]
    ):
        cv2.line(frames[2 * t + 1], start, end, 0.05, 2)
    assert np.abs(restored(Restorer(name, backend="cpu", grain=1), frames) - clean).max() < 0.15


@pytest.mark.parametrize("width", [128, 124])
def test_the_soft_edge_of_the_cameras_gate_is_no_scratch(width):
    clean = shot(8, (160, width), photo="moon")
    clean[..., -3:] *= np.float32([0.8, 0.5, 0.2])
    clean[..., :3] *= np.float32([0.2, 0.5, 0.8])
    frames = dirty(clean, specks=0, grain=0.01)[0]
    result = restored(Restorer(backend="cpu", area="full", flicker=0), frames)
    assert np.abs((result - frames).mean((0, 1))).max() < 0.01


def test_a_dark_slope_at_the_edge_gets_no_bright_line():
    clean = np.full((7, 96, 126), 0.7, np.float32)
    clean[3, 40:50, -2:] = 0.45, 0.25
    frames = dirty(clean, specks=0, grain=0.01)[0]
    result = restored(Restorer(backend="cpu", area="full", flicker=0), frames)
    assert np.abs(result - frames).max() < 0.05


def test_dust_along_the_frames_edge_is_not_taken_for_the_gate():
    clean = np.full((7, 96, 128), 0.7, np.float32)
    frames = dirty(clean, specks=0, grain=0.01)[0]
    cv2.polylines(frames[3], [np.int32([[40, 6], [52, 3], [70, 5]])], False, 0.05, 2)
    assert np.abs(restored(Restorer(backend="cpu", grain=1), frames) - clean).max() < 0.15
