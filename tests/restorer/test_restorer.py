"""The front door: what it takes, what it gives back, and how it recovers."""

import subprocess
import sys
import threading
from contextlib import nullcontext
from itertools import islice

import av
import numpy as np
import pytest
from support import films
from support.ffmpeg import make

from ofr_sdk import FrameError, OfrError, Restorer
from ofr_sdk.errors import SettingError

FRAMES = films.reel([8, 8])


@pytest.fixture(scope="module")
def restorer():
    return Restorer(backend="cpu", threads=2)


@pytest.fixture(scope="module")
def wanted(restorer):
    frames = np.stack(list(restorer.process(FRAMES)))
    assert not np.array_equal(frames, FRAMES)
    return frames


def test_lone_frames_lists_and_stacks_give_the_same_frames(restorer, wanted):
    done = restorer.push(FRAMES[0]) + restorer.push([]) + restorer.push(iter(FRAMES[1:5]))
    done += restorer.push(np.stack(FRAMES[5:])) + restorer.flush()
    assert np.array_equal(done, wanted)
    assert restorer.flush() == list(restorer.process([])) == []


def test_a_caller_may_reuse_its_buffer(restorer, wanted):
    buffer, done = np.empty_like(FRAMES[0]), []
    for frame in FRAMES:
        buffer[...] = frame
        done += restorer.push(buffer)
    assert np.array_equal(done + restorer.flush(), wanted)


def test_details_hold_the_frame_its_masks_and_its_cut(restorer, wanted):
    details = list(restorer.process(FRAMES, details=True))
    assert np.array_equal([item.frame for item in details], wanted)
    assert [item.index for item in details if item.cut] == [8]
    assert all(item.masks.shape == (2, 48, 64) for item in details)
    pushed = restorer.push(FRAMES, details=True) + restorer.flush(details=True)
    assert [item.repaired_area for item in pushed] == [item.repaired_area for item in details]


@pytest.mark.parametrize(("dtype", "peak"), [("uint16", 65535), ("float32", 1), ("float64", 1)])
def test_other_types_come_back_as_they_went_in(restorer, wanted, dtype, peak):
    frames = [np.dstack([frame / 255 * peak] * 3).astype(dtype) for frame in FRAMES[:8]]
    done = np.stack(list(restorer.process(frames)))
    assert (done.dtype, done.shape) == (dtype, (8, 48, 64, 3))
    assert not np.ptp(done, axis=3).any()
    assert np.abs(done[..., 0] / peak * 255 - wanted[:8]).mean() < 0.5


def test_containers_and_streams_keep_their_timing(restorer, wanted, tmp_path):
    path = films.save(tmp_path / "in.mkv", FRAMES)
    with av.open(str(path)) as first, av.open(str(path)) as second, av.open(str(path)) as third:
        times = [frame.time for frame in first.decode()]
        for source in second, third.streams.video[0]:
            done = list(restorer.process(source))
            assert [frame.time for frame in done] == times
            assert np.array_equal([frame.to_ndarray() for frame in done], wanted)


def test_a_flagged_stream_is_restored_by_field(restorer, tmp_path):
    flags = ["-vf", "setfield=tff", "-c:v", "ffv1", "-level", "3", "-pix_fmt", "gray"]
    with av.open(str(make(tmp_path / "in.mkv", *flags, size="64x48"))) as container:
        frames = list(container.decode())
    done = list(restorer.process(frames))
    assert all(frame.interlaced_frame for frame in done)
    arrays, results = ([frame.to_ndarray() for frame in each] for each in (frames, done))
    assert np.array_equal(results, list(restorer.process(arrays, interlaced=True)))
    assert not np.array_equal(results, list(restorer.process(arrays)))


def test_fields_do_not_bleed_into_each_other(restorer):
    """Each field shows another scene, as at a cut between fields or in fast motion."""
    woven = np.empty((8, 96, 64), "uint8")
    woven[:, 0::2], woven[:, 1::2] = films.reel([8]), np.array(films.reel([8], seed=1)) // 2
    woven[4, 40:52:2, 20:26] = 0
    details = list(restorer.process(woven, details=True, interlaced=True))
    top, bottom = (details[4].masks.max(0)[40 + field : 52 : 2, 20:26].mean() for field in (0, 1))
    assert top > 128 > bottom


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (np.zeros((48, 66), "uint8"), "frame 8: 66x48 grey uint8 follows 64x48 grey uint8"),
        (np.zeros((48, 64), "uint16"), "frame 8: 64x48 grey uint16 follows"),
        (av.VideoFrame(64, 48, "gray"), "frame 8: 64x48 gray follows"),
        (np.full((48, 64), np.nan), "frame 8: .*not finite"),
        (np.zeros((48, 64, 4), "uint8"), "frame 8: expected shape"),
        (None, "frame 8: .*NoneType"),
    ],
)
def test_a_bad_frame_is_named_and_costs_no_good_ones(restorer, wanted, bad, words):
    with pytest.raises(FrameError, match=words):
        list(restorer.process([*FRAMES[:8], bad]))
    done = restorer.push(FRAMES[:8])
    with pytest.raises(FrameError, match=words):
        restorer.push(bad)
    assert np.array_equal(done + restorer.flush(), wanted[:8])


def test_a_stream_is_abandoned_only_while_frames_are_owed(restorer):
    for taken, outcome in (2, pytest.raises(OfrError, match="abandoned")), (3, nullcontext()):
        stream = restorer.process(FRAMES[:3])
        assert len(list(islice(stream, taken))) == taken
        restorer.reset()
        with outcome:
            assert list(stream) == []


def test_an_abandoned_or_failed_stream_leaves_no_trace(restorer, wanted):
    threads = threading.active_count()
    abandoned = restorer.process(films.reel([8] * 12, seed=3))
    next(abandoned)
    with pytest.raises(FrameError):
        restorer.push([FRAMES[0], None])
    assert np.array_equal(restorer.push(FRAMES) + restorer.flush(), wanted)
    with pytest.raises(OfrError, match="abandoned"):
        list(abandoned)
    restorer.push(FRAMES[:2])
    with pytest.raises(OfrError, match="flush"):
        list(restorer.process(FRAMES))
    restorer.reset()
    assert np.array_equal(list(restorer.process(FRAMES)), wanted)
    assert threading.active_count() == threads


def test_a_path_is_not_a_stream(restorer):
    with pytest.raises(FrameError, match="restore_file"):
        list(restorer.process("film.mkv"))


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"dirt": 2}, {"as_published": True, "grain": 0}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(SettingError):
        Restorer(**options)


def test_arrays_need_neither_pyav_nor_torch():
    script = (
        "import sys, numpy, ofr_sdk\n"
        "list(ofr_sdk.Restorer(backend='cpu').process(numpy.zeros((2, 16, 16), 'uint8')))\n"
        "assert not {'av', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
