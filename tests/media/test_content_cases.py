"""Clean pictures through the shipped engines: any large change is damage done by the restorer."""

import numpy as np
import pytest
from support.ffmpeg import Probe, pictures, samples

from ofr_sdk import Restorer
from ofr_sdk.engine.file import shipped_names


@pytest.fixture(scope="module", params=shipped_names())
def restore(request):
    return Restorer(request.param, backend="cpu", threads=1).restore_file


@pytest.fixture
def luma(cases, restore, tmp_path):
    def before_and_after(name):
        restore(cases / name, tmp_path / "out.mkv")
        return (pictures(path).astype(int) for path in (cases / name, tmp_path / "out.mkv"))

    return before_and_after


def test_nothing_crosses_a_hard_cut(cases, restore, tmp_path):
    source = cases / "content/hard_cut.mkv"
    assert restore(source, tmp_path / "whole.mkv")["cuts"] == [12]
    restore(source, tmp_path / "a.mkv", frames=(0, 12))
    restore(source, tmp_path / "b.mkv", frames=(12, None))
    assert samples(tmp_path / "whole.mkv") == samples(tmp_path / "a.mkv") + samples(
        tmp_path / "b.mkv"
    )


def test_a_fade_keeps_its_curve(luma):
    before, after = luma("content/fade_to_black.mkv")
    assert np.abs((after - before).mean(axis=(1, 2))).max() < 2
    assert after[-1].max() <= 1


def test_black_leader_stays_black(luma):
    _, after = luma("content/black_leader.mkv")
    assert after[:12].max() <= 1


def test_a_flash_stays_in_its_frame(luma):
    before, after = luma("content/flash_frame.mkv")
    assert after[6].min() >= 253
    assert np.abs((after - before).mean(axis=(1, 2))).max() < 2


def test_a_burnt_in_timecode_keeps_its_digits(luma):
    before, after = luma("content/hard_cut.mkv")
    assert (np.abs(after - before)[:12, :32, :110] > 40).mean() < 0.002


def test_a_pole_and_a_ball_stay(luma):
    before, after = luma("content/pole_and_ball.mkv")
    for level in (30, 240):
        assert (after[before == level].mean() - 128) / (level - 128) > 0.8
    assert np.abs(after - before)[before == 128].mean() < 0.5


def test_grey_stays_grey_and_a_tint_stays(cases, restore, tmp_path):
    for name in "mono_in_rgb.mkv", "tinted_amber.mkv":
        restore(cases / "colour" / name, tmp_path / name)
    assert not np.ptp(pictures(tmp_path / "mono_in_rgb.mkv", "rgb24", (3,)), axis=1).any()
    red, green, blue = pictures(tmp_path / "tinted_amber.mkv", "rgb24", (3,)).mean(axis=0)
    assert (green / red, blue / red) == pytest.approx((0.75, 0.4), abs=0.01)


def test_values_beyond_the_legal_range_are_not_clipped(cases, restore, tmp_path):
    restore(cases / "colour/beyond_legal.mkv", tmp_path / "out.mkv")
    luma = pictures(tmp_path / "out.mkv", "yuv422p10le", (2, 120, 160))[:, 0]
    assert luma[..., 0].mean() < 20
    assert luma[..., -1].mean() > 1000


@pytest.mark.parametrize("engine", shipped_names())
def test_alpha_passes_a_restoration_untouched(cases, engine, tmp_path):
    restore = Restorer(engine, backend="cpu", threads=1, grain=1).restore_file
    source = cases / "formats/prores_4444_alpha_tc.mov"
    restore(source, tmp_path / "out.mkv", frames=(0, 3))
    old = pictures(source, "yuva444p12le", (4, 120, 160))[:3]
    new = pictures(tmp_path / "out.mkv", "yuva444p16le", (4, 120, 160)) >> 4
    assert np.array_equal(new[:, 3], old[:, 3])
    assert not np.array_equal(new[:, 0], old[:, 0])


@pytest.mark.parametrize(
    "name",
    [
        "formats/ffv1_gbrp16.mkv",
        "geometry/odd_161x121_yuv420.mkv",
        "geometry/tiny_16x16.mkv",
        "geometry/interlaced_bff.mpg",
        "timing/one_frame.mkv",
        "timing/two_frames.mkv",
    ],
)
def test_restoration_keeps_the_size_format_and_times(cases, restore, tmp_path, name):
    restore(cases / name, tmp_path / "out.mkv")
    old, new = Probe(cases / name), Probe(tmp_path / "out.mkv")
    assert new.times == pytest.approx(old.times, abs=0.001)
    for key in "width", "height", "pix_fmt", "interlaced_frame", "top_field_first":
        assert new.frames[-1][key] == old.frames[-1][key]
