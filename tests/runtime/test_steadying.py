"""`stabilise`: weave goes, the camera's path stays, and all that belongs to a frame follows it."""

import av
import numpy as np
import pytest
from support import weave
from support.films import OFF, load, save
from support.overscan import barred, strip
from support.shots import psnr, restored

from ofr_sdk import Restorer, SettingError
from ofr_sdk.analysis.weave import AHEAD, PAST, Link, displacement
from ofr_sdk.pictures import planes_of
from ofr_sdk.pipeline.scheduler import LEAD_IN, RESTART

SMALL = (96, 128)


def steadier(**settings):
    return Restorer(**{"backend": "cpu", "threads": 1, "stabilise": 1} | OFF | settings)


def steadied(frames, **settings):
    return list(steadier(**settings).process(list(frames), details=True))


def corrections(done):
    """(T, 3): how far the middle of each picture was moved, and the turn."""
    x, y, width, height = done[0].area
    middle = np.array([x + (width - 1) / 2, y + (height - 1) / 2, 1])
    matrices = np.reshape([item.transform or (1, 0, 0, 0, 1, 0) for item in done], (-1, 2, 3))
    return np.column_stack([matrices @ middle - middle[:2], matrices[:, 1, 0]])


def left(poses, done):
    return weave.jitter_and_bend((poses + corrections(done))[:, :2])


@pytest.mark.parametrize("path", ["pan", "ease"])
def test_weave_goes_and_the_path_stays_despite_dirt_flicker_and_a_subject(path):
    poses = weave.weave(48)
    done = steadied(weave.filmed(poses, path))
    jitter, bend = left(poses, done)
    assert jitter < 0.1
    assert bend < weave.jitter_and_bend(poses[:, :2])[1]
    assert np.diff(poses[:, 2] + corrections(done)[:, 2]).std() < np.diff(poses[:, 2]).std() / 4


def test_the_pixels_move_as_the_transform_says_and_the_edge_is_filled():
    poses = weave.weave(16, memory=0, turn=0.004)
    done = steadied(weave.filmed(poses, "pan", SMALL, 0, "coins", damaged=False))
    truth = weave.filmed(poses + corrections(done), "pan", SMALL, 0, "coins", damaged=False)
    result = np.stack([item.frame for item in done])
    rim = np.pad(np.zeros((92, 124), bool), 2, constant_values=True)
    assert psnr(result[:, ~rim], truth[:, ~rim]) > 42
    assert psnr(result[2:-2, rim], truth[2:-2, rim]) > 36


@pytest.mark.parametrize("path", weave.PATHS)
def test_weave_is_never_taken_for_a_jump_nor_the_path_for_weave(path):
    for seed in range(4):
        poses = weave.weave(64, turn=0, memory=0, seed=seed)
        places = poses - np.stack([*weave.PATHS[path](np.arange(64.0)), np.zeros(64)], 1)
        moves = np.diff(places, axis=0)
        bends = np.diff(moves, axis=0, prepend=moves[:1])
        links = [Link(*pair, np.full(3, np.nan)) for pair in zip(moves, bends, strict=True)]
        found = [
            displacement(links[max(0, n - PAST) : n + AHEAD], min(n, PAST)).pose for n in range(64)
        ]
        jitter, bend = weave.jitter_and_bend((poses - found)[:, :2])
        assert jitter < 0.06
        assert bend < 1


def test_half_the_strength_moves_half_as_far():
    frames = weave.filmed(weave.weave(8), size=SMALL, subject=0)
    half, full = (corrections(steadied(frames, stabilise=x)) for x in (0.5, 1))
    np.testing.assert_allclose(half, full / 2, atol=0.01)


def test_decisions_steady_a_range_alone():
    frames = weave.filmed(weave.weave(10), size=SMALL, subject=0)
    decisions = {"format_version": 1, "shots": [{"frames": [4, 8], "stabilise": 1}]}
    done = steadied(frames, stabilise=0, decisions=decisions)
    expected = [*frames[:4], *restored(steadier(), frames)[4:8], *frames[8:]]
    np.testing.assert_array_equal([item.frame for item in done], expected)


def test_a_steady_shot_is_not_resampled():
    frames = weave.filmed(np.zeros((8, 3)), "still", SMALL, 0, damaged=False)
    done = steadied(frames)
    assert [item.transform for item in done] == [None] * 8
    np.testing.assert_array_equal([item.frame for item in done], frames)


@pytest.mark.parametrize("jumped", [np.s_[:2], np.s_[12:13], np.s_[12:]])
def test_the_jump_at_a_splice_goes(jumped):
    poses = weave.weave(24, amount=0.3)
    poses[jumped, 1] += 7
    done = steadied(weave.filmed(poses, "still", (144, 192), 0))
    assert np.abs(np.diff((poses + corrections(done))[:, 1])).max() < 0.3


def test_perforations_are_believed_over_a_shaking_camera():
    shake, poses = weave.weave(16, seed=1), weave.weave(16, seed=2)
    scans, _ = strip(weave.filmed(shake, "still", (192, 264), 0, "coins"))
    scans = [weave.moved(scan, pose) for scan, pose in zip(scans, poses, strict=True)]
    assert left(poses, steadied(scans))[0] < 0.1


def test_bars_that_do_not_weave_are_no_evidence_and_stay():
    poses = weave.weave(16)
    frames, box = barred(weave.filmed(poses, "still", (144, 192), 0, "coins"), 30, 30)
    done = steadied(frames)
    assert left(poses, done)[0] < 0.1
    for item in done:
        assert item.area == box
        assert not item.frame[:, :30].any()
        assert item.frame[:, 30].mean() > 0.15


def test_a_dark_line_at_the_frames_edge_is_not_moved_into_the_picture():
    frames = weave.filmed(weave.weave(8, amount=3), "still", SMALL, 0, "moon", damaged=False)
    frames[..., -1] *= 0.5
    result = restored(steadier(), frames)
    np.testing.assert_array_equal(result[..., -1], frames[..., -1])
    assert result[..., -12:-1].mean(1).min() > 0.9 * frames[..., -12:-1].mean(1).min()


def test_repeats_move_with_their_frame_and_a_flash_does_not_jolt_a_pan():
    poses = weave.weave(20, amount=0.5)
    poses[10] = 0
    frames = weave.filmed(poses, "pan", (144, 192), 0, "coins")
    frames[10] = 1
    order = np.repeat(np.arange(20), [1, 2] * 10)
    done = steadied(frames[order])
    for item in done:
        if item.repeat:
            np.testing.assert_array_equal(item.frame, done[item.index - 1].frame)
    errors = (poses + corrections([item for item in done if not item.repeat]))[:, :2]
    assert weave.jitter_and_bend(np.delete(errors, 10, 0))[0] < 0.1


def test_nothing_crosses_a_cut_and_a_restart_gives_the_same_bytes():
    first = weave.filmed(weave.weave(72), "still", (48, 64), 0)
    second = weave.filmed(weave.weave(8), "still", (48, 64), 0, "coins")
    frames, start = list(np.concatenate([first, second])), RESTART - 64
    whole = list(steadier(threads=2).process(frames, first=start))
    np.testing.assert_array_equal(whole[72:], restored(steadier(), second))
    part = steadier().process(
        frames[64 - LEAD_IN :], first=RESTART - LEAD_IN, wanted=(RESTART, RESTART + 4)
    )
    np.testing.assert_array_equal(list(part), whole[64:68])


def test_masks_follow_the_picture():
    frames = weave.filmed(weave.weave(8, amount=3), "still", SMALL, 0, damaged=False)
    frames[4, 60:66, 30:36] = 1
    item = steadied(frames, dirt=1)[4]
    before, after = (
        np.argwhere(each.masks[0, 45:80, 15:50] > 128).mean(0)[::-1] + np.array([15, 45])
        for each in (steadied(frames, dirt=1, stabilise=0)[4], item)
    )
    assert np.abs(after - before).max() > 1.5
    np.testing.assert_allclose(after, np.reshape(item.transform, (2, 3)) @ [*before, 1], atol=0.55)


@pytest.mark.parametrize("name", ["yuva420p", "yuv422p10le", "p010le", "rgba64le", "gbrpf32le"])
def test_every_plane_follows(name):
    grey = weave.filmed(weave.weave(8, memory=0), "still", SMALL, 0, "coins", damaged=False)
    rgba = np.stack([grey, 1 - grey, grey / 2, grey], -1)
    frames = [
        av.VideoFrame.from_ndarray(np.uint8(255 * frame), "rgba").reformat(format=name)
        for frame in rgba
    ]
    result = [item.frame for item in steadied(frames)]
    for plane in range(len(planes_of(frames[0]))):
        before, after = (
            np.diff(np.float32([planes_of(frame)[plane] for frame in clip]), axis=0).std()
            for clip in (frames, result)
        )
        assert after < before / 4


def test_each_field_is_moved_alone():
    poses = weave.weave(10)
    frames = weave.filmed(poses, "still", (143, 192), 0, "coins", damaged=False)
    frames[:, 1::2] += 0.1
    done = steadied(frames, interlaced=True)
    assert left(poses, done)[0] < 0.1
    for item in done:
        assert item.frame[1::2].mean() - item.frame[::2].mean() == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 9, 40), (5, 1, 7), (6, 33, 17)])
@pytest.mark.parametrize("interlaced", [False, True])
def test_any_size_and_length(shape, interlaced):
    frames = np.random.default_rng(0).integers(100, 110, shape, np.uint8)
    assert restored(steadier(interlaced=interlaced), frames).shape == shape


def test_a_strength_out_of_range_is_named():
    with pytest.raises(SettingError, match="stabilise"):
        Restorer(stabilise=2)


def test_a_job_records_each_transform(tmp_path):
    frames = np.uint8(255 * weave.filmed(weave.weave(6), "still", SMALL, 0))
    record = steadier().restore_file(save(tmp_path / "in.mkv", frames), tmp_path / "out.mkv")
    done = steadied(frames)
    np.testing.assert_array_equal(load(tmp_path / "out.mkv"), [item.frame for item in done])
    recorded = [row["transform"] for row in record["frames"]]
    np.testing.assert_allclose(recorded, [item.transform for item in done], atol=1e-6)
