"""The path's own promises: its delay, its restart points, the picture area and odd samples."""

import os
import subprocess
import sys
import textwrap

import av
import cv2
import numpy as np
import pytest
from support.overscan import barred
from support.shots import dirty, psnr, restored, shot

from ofr_sdk import Restorer, SettingError
from ofr_sdk.analysis import flow
from ofr_sdk.engine.file import shipped_names
from ofr_sdk.pictures import view
from ofr_sdk.pictures.video import layout
from ofr_sdk.pipeline import scheduler
from ofr_sdk.pipeline.path import MAX_DELAY
from ofr_sdk.repair import tint

SMALL = (40, 56)


@pytest.fixture(scope="module")
def fast():
    return Restorer("fast", backend="cpu", threads=1)


@pytest.mark.parametrize("name", shipped_names())
def test_the_stated_delay_is_the_sum_of_the_steps(name):
    assert Restorer(name, backend="cpu").delay == MAX_DELAY == 64


@pytest.mark.parametrize("holds", [[12], [4, 4, 4, 4, 4, 1, 4, 4, 4, 4, 4, 4, 3], [11, 1, 12, 2]])
def test_held_frames_are_repaired_within_the_delay(holds):
    restorer = Restorer(backend="cpu", threads=1)  # with threads, it waits at the bound anyway
    clean = shot(26, SMALL)
    frames, specks = dirty(clean, specks=1, grain=0.004)
    order = np.repeat(np.arange(26), np.resize(holds, 26))[:96]
    done = []
    for count, frame in enumerate(frames[order], 1):
        done += restorer.push(frame, details=True)
        assert count - len(done) <= MAX_DELAY
    done += restorer.flush(details=True)
    assert [item.repeat for item in done] == list(np.diff(order, prepend=-1) == 0)
    left = np.abs([item.frame for item in done] - clean[order])[specks[order]]
    assert np.median(left) < np.median(np.abs(frames - clean)[specks]) / 2


def test_a_stream_begun_before_a_restart_point_gives_the_unbroken_bytes(fast, monkeypatch):
    monkeypatch.setattr(scheduler, "RESTART", 64)
    film = dirty(shot(50, SMALL, speed=0.5), specks=1, flicker=0.04)[0]
    frames = np.repeat(film, [1, 2] * 25, 0)
    whole, first, read = restored(fast, frames), 64 - scheduler.LEAD_IN, []
    part = list(fast.process(frames[first:], details=True, first=first, wanted=(64, None)))
    assert [item.index for item in part] == list(range(64, 75))
    np.testing.assert_array_equal([item.frame for item in part], whole[64:])
    opening = fast.process((read.append(frame) or frame for frame in frames), wanted=(0, 3))
    np.testing.assert_array_equal(list(opening), whole[:3])
    assert len(read) < len(frames)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("pixels", ["gray", "yuv420p", "gbrp10le"])
def test_an_area_is_restored_as_if_cropped_and_the_rest_is_copied(pixels, interlaced):
    rng = np.random.default_rng(0)
    picture = dirty(shot(4, (48, 64), "astronaut"), flicker=0.03)[0]
    frames = rng.random((4, 64, 84, 3), np.float32)
    frames[:, 8:56, 14:78] = picture

    def planes(frame):
        return layout(frame).views(frame)

    def run(frames, area):
        restorer = Restorer("fast", backend="cpu", threads=1, area=area, interlaced=interlaced)
        return list(restorer.process(frames, details=True))

    def inside(plane):
        step = 84 // plane.shape[1]
        return plane[8 // step : 56 // step, 14 // step : 78 // step]

    wide = [
        av.VideoFrame.from_ndarray((f * 255).astype("u1")).reformat(format=pixels) for f in frames
    ]
    cropped = [av.VideoFrame(64, 48, pixels) for _ in wide]
    for source, target in zip(wide, cropped, strict=True):
        target.color_range, target.colorspace = source.color_range, source.colorspace
        for plane, part in zip(planes(source), planes(target), strict=True):
            part[...] = inside(plane)
    for source, done, alone in zip(
        wide, run(wide, (14, 8, 64, 48)), run(cropped, "full"), strict=True
    ):
        assert done.area == (14, 8, 64, 48)
        assert [(r.box[0] - 14, r.box[1] - 8) for r in done.repairs] == [
            r.box[:2] for r in alone.repairs
        ]
        assert done.masks.sum() == alone.masks.sum() == done.masks[:, 8:56, 14:78].sum() > 0
        for plane, found, part in zip(*map(planes, (source, done.frame, alone.frame)), strict=True):
            expected = plane.copy()
            inside(expected)[...] = part
            np.testing.assert_array_equal(found, expected)


def test_the_area_is_found_after_a_fade_from_black(fast):
    level = np.r_[np.zeros(14), np.linspace(0.2, 1, 14)].astype("f")[:, None, None]
    frames, box = barred(dirty(shot(28, (64, 80)), specks=0)[0] * level, left=16, right=16)
    done = list(fast.process(frames, details=True))
    assert done[-1].area == box
    assert not np.stack([item.frame for item in done])[:, :, :16].any()


@pytest.mark.parametrize(
    "area", ["middle", "1,2,3", (0, 0, 0, 8), (-1, 0, 8, 8), (0, 0, 8.5, 8), 7]
)
def test_a_malformed_area_is_refused(area):
    with pytest.raises(SettingError, match="X,Y,W,H"):
        Restorer(area=area)


def test_an_area_outside_the_frame_is_refused():
    with pytest.raises(SettingError, match="30,0,30,8 does not lie in the 56x40 frame"):
        restored(Restorer("fast", area="30,0,30,8"), shot(2, SMALL))


@pytest.mark.parametrize(("side", "size"), [(100, (191, 255)), (60, (233, 301))])
def test_fine_dust_goes_at_full_size_and_nothing_else_changes(side, size, monkeypatch):
    monkeypatch.setattr(view, "MAX_SMALL_SIDE", side)
    scale, rng = view.reduction(size), np.random.default_rng(0)
    small = shot(5, (96, 128), "astronaut", speed=0) * 0.6
    clean = np.stack([cv2.resize(frame, size[::-1]) for frame in small])
    frames = clean + rng.normal(0, 0.005, clean.shape).astype("f")
    dust = np.zeros(clean.shape[:3], bool)
    for t, y, x in rng.integers((0, 8, 8), (5, size[0] - 16, size[1] - 16), (30, 3)):
        dust[t, y : y + scale + 1, x : x + scale + 1] = True
    frames[dust] = 1
    frames = (frames.clip(0, 1) * 65535).astype("u2")
    done = list(Restorer(backend="cpu", grain=0, flicker=0).process(frames, details=True))
    result = np.stack([item.frame for item in done])
    untouched = np.stack([~item.masks.any(0) for item in done])
    assert np.percentile(np.abs(result / 65535 - clean)[dust], 90) < 0.08
    assert untouched.mean() > 0.85
    np.testing.assert_array_equal(result[untouched], frames[untouched])


@pytest.mark.parametrize("pixels", ["yuv411p", "yuv410p", "yuv440p", "nv12", "yuyv422", "rgb48be"])
def test_a_coloured_speck_goes_in_any_sampling(restorer, pixels):
    clean = (dirty(shot(5, (50, 70), "astronaut"), specks=0, grain=0.005)[0] * 255).astype("u1")
    frames = clean.copy()
    frames[2, 16:24, 24:32] = 0, 200, 0

    def through(pictures, run=list):
        done = run(av.VideoFrame.from_ndarray(p).reformat(format=pixels) for p in pictures)
        return list(done)[2].to_ndarray(format="rgb24")[16:24, 24:32] / 255

    assert (
        psnr(through(frames, restorer.process), through(clean))
        > psnr(through(frames), through(clean)) + 12
    )


def test_grey_and_evenly_tinted_film_keep_their_chroma(fast):
    luma = (dirty(shot(5, (48, 64)), flicker=0.03)[0] * 219 + 16).astype("u1")
    frames = np.stack([luma, luma * 0 + 100, luma * 0 + 150], 1)
    frames[:, 1:, ::7, ::5] += 1  # coding noise
    video = (av.VideoFrame.from_ndarray(frame, format="yuv444p") for frame in frames)
    result = np.stack([frame.to_ndarray() for frame in fast.process(video)])
    assert (result[:, 0] != luma).any()
    np.testing.assert_array_equal(result[:, 1:], frames[:, 1:])


def test_a_repair_of_luma_alone_leaves_no_grey_streak_on_toned_film():
    def toned(luma):
        return [luma, *(0.5 + weight * flow.reduce(luma, 2) for weight in (-0.12, 0.08))]

    clean = toned(shot(1)[0])
    scratched, masks = clean[0].copy(), np.zeros((2, 96, 128), "u1")
    scratched[:, 100:104], masks[1, :, 100:104] = 0, 255
    given = toned(scratched)
    result = tint.following_luma(given, [clean[0], *given[1:]], masks)
    for before, after, truth in zip(given[1:], result[1:], clean[1:], strict=True):
        assert np.abs(after - truth).mean() < np.abs(before - truth).mean() / 8
        np.testing.assert_array_equal(after[:, :50], before[:, :50])


def test_highlights_and_samples_that_are_not_finite_stay(restorer):
    frames = dirty(shot(6, (48, 64), speed=0), specks=0, grain=0.005, flicker=0.02)[0] ** 2.2
    frames[:, 20:26, 30:36] = 100
    frames[2, 5, 5], frames[3, 9, 50], frames[4, 40, 9] = np.nan, np.inf, -np.inf
    frames[1, 38:43, 20:25] = 12  # dust on a negative
    video = [av.VideoFrame.from_ndarray(frame, format="grayf32le") for frame in frames]
    for frame in video:
        frame.color_trc = 8
    result = np.stack([frame.to_ndarray() for frame in restorer.process(video)])
    odd, lamp = ~np.isfinite(frames), frames == 100
    np.testing.assert_array_equal(result[odd], frames[odd])
    np.testing.assert_allclose(result[lamp], 100, rtol=0.005)
    assert 0 <= result[~odd & ~lamp].min() < result[~odd & ~lamp].max() < 1


def run_script(body):
    start = """
        import os, numpy, ofr_sdk
        frames = numpy.random.default_rng(0).random((1, 320, 320), "f").repeat(3, 0)
        restorer = ofr_sdk.Restorer("fast", backend="cpu", threads=4)
    """
    script = textwrap.dedent(start) + textwrap.dedent(body)
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=300
    )


def test_an_abandoned_stream_exits_quietly():
    done = run_script("stream = restorer.process(list(frames[:, :64, :64]) * 40); next(stream)")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_restorer_works_in_a_forked_child():
    done = run_script("""
        expected = list(restorer.process(frames))
        restorer.push(frames)
        import warnings
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # Python's own
        if not os.fork():
            assert numpy.array_equal(list(restorer.process(frames)), expected)
            print("same", flush=True)
            os._exit(0)  # as multiprocessing does; ONNX Runtime itself cannot exit otherwise
        else:
            assert os.wait()[1] == 0 and len(restorer.flush()) == 3
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "same\n", "")
