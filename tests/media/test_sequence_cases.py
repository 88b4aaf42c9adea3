"""Image sequences keep their numbers, depth and headers."""

import json
import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support.ffmpeg import Probe, ffmpeg, frame_files, make, pictures, samples

from ofr_sdk import MediaError
from ofr_sdk.errors import SettingError

FOLDERS = (
    "dpx10_86400 tiff16_86400 dpx10_log_18fps dpx16 tiff16_gray "
    "png_unpadded png_step2 upper_case strays"
)


def names(folder):
    return [path.name for path in frame_files(folder)]


@pytest.mark.parametrize(
    "name", [*(f"sequences/{n}" for n in FOLDERS.split()), "names/50% [scan] é"]
)
def test_a_sequence_comes_out_as_it_went_in(cases, copy, tmp_path, name):
    source, output = cases / name, tmp_path / (cases / name).name
    record = copy(source, output)
    assert sorted(path.name for path in output.iterdir()) == sorted(names(source))
    assert len(record["frames"]) == 12
    wanted = samples(source)
    assert samples(output) == wanted
    assert any("24 fps is assumed" in note for note in record["notes"]) == ("18fps" not in name)
    assert any("steps of 2" in note for note in record["notes"]) == ("step2" in name)
    copy(source, tmp_path / "out.mkv")
    assert samples(
        tmp_path / "out.mkv", "rgb48be" if "16" in name and "gray" not in name else None
    ) == (samples(source, "rgb48be") if "16" in name and "gray" not in name else wanted)


def test_frames_are_in_numeric_order(cases, copy, tmp_path):
    copy(cases / "sequences/png_unpadded", tmp_path / "out.mkv", fps="23.976")
    assert pictures(tmp_path / "out.mkv")[:, 0, 0].tolist() == list(range(16, 112, 8))
    assert Probe(tmp_path / "out.mkv").video["r_frame_rate"] == "24000/1001"


def test_a_scanners_dpx_files_are_kept_byte_for_byte(cases, copy, tmp_path):
    source = cases / "sequences/dpx10_log_18fps"
    copy(source, tmp_path / "out")
    for file in frame_files(source):
        assert (tmp_path / "out" / file.name).read_bytes() == file.read_bytes()
    record = copy(source, tmp_path / "out.mov")
    new = Probe(tmp_path / "out.mov")
    assert (new.video["r_frame_rate"], new.tag("timecode")) == ("18/1", "01:00:00:00")
    assert any("stay log" in note for note in record["notes"])


def test_a_gap_is_an_error_or_on_request_a_cut(cases, copy, tmp_path):
    source = cases / "sequences/png_gap"
    with pytest.raises(MediaError, match=r"png_gap.* 6-7"):
        copy(source, tmp_path / "out")
    assert not list(tmp_path.iterdir())
    assert copy(source, tmp_path / "out", allow_gaps=True)["cuts"] == [5]
    assert names(tmp_path / "out") == names(source)


@pytest.mark.parametrize("choice", ["reel2_0086403.dpx", "reel2_%07d.dpx", "reel2_#######.dpx"])
def test_two_reels_are_never_joined(cases, copy, tmp_path, choice):
    source = cases / "sequences/two_reels"
    with pytest.raises(MediaError, match=r"reel1_.*reel2_.*naming any of its frames"):
        copy(source, tmp_path / "out")
    copy(source / choice, tmp_path / "out")
    assert names(tmp_path / "out") == [name for name in names(source) if "reel2" in name]


def test_the_frame_number_need_not_be_the_last_number(copy, tmp_path):
    make(tmp_path / "in/r1_%03d_v2.png", frames=3)
    make(tmp_path / "in/poster.jpg", frames=1)
    record = copy(tmp_path / "in", tmp_path / "out/new.%05d.tif")
    assert names(tmp_path / "out") == [f"new.0000{number}.tif" for number in (1, 2, 3)]
    assert "poster.jpg is not part of the sequence" in record["notes"]


@pytest.mark.parametrize("codec", ["dpx", "tiff", "png"])
@pytest.mark.parametrize("name", ["gray", "gray16le", "rgb24", "rgba", "rgb48le", "rgba64le"])
def test_video_to_frames_and_back_is_exact(copy, tmp_path, codec, name):
    noisy = ["-vf", "scale=37:21,format=gbrap16le,gblur", "-pix_fmt", name, "-c:v", "rawvideo"]
    source = make(tmp_path / "in.nut", *noisy, frames=2)
    copy(source, tmp_path / "frames", codec=codec)
    copy(tmp_path / "frames", tmp_path / "back.mkv")
    assert samples(tmp_path / "frames", name) == samples(source)
    assert samples(tmp_path / "back.mkv", name) == samples(source)


@pytest.mark.parametrize("name", ["gray10le", "gray12le", "gbrp10le", "gbrp12le", "gbrap10le"])
@pytest.mark.parametrize("width", [36, 37, 38])
def test_dpx_holds_10_and_12_bits_at_any_width(copy, tmp_path, name, width):
    noisy = ["-vf", f"scale={width}:21,format=gbrap16le,gblur", "-pix_fmt", name, "-c:v", "ffv1"]
    source = make(tmp_path / "in.mkv", *noisy, "-timecode", "01:02:03:23", frames=2)
    copy(source, tmp_path / "frames", codec="dpx")
    assert samples(tmp_path / "frames") == samples(source)
    if width == 36:
        last = Probe(frame_files(tmp_path / "frames")[-1])
        assert last.frames[0]["tags"]["timecode"] == "01:02:04:00"


@pytest.mark.parametrize("depth", ["half", "float"])
def test_exr_keeps_values_beyond_white(copy, tmp_path, depth):
    values = np.random.default_rng(0).uniform(-0.5, 9, (3, 20, 30)).astype("float16").astype("<f4")
    (tmp_path / "raw").write_bytes(values.tobytes())
    (tmp_path / "in").mkdir()
    raw = ["-f", "rawvideo", "-pix_fmt", "gbrpf32le", "-s", "30x20", "-i", tmp_path / "raw"]
    ffmpeg(*raw, "-format", depth, "-compression", "zip16", tmp_path / "in/%d.exr")
    copy(tmp_path / "in", tmp_path / "out")
    assert samples(tmp_path / "out") == values.tobytes()
    assert any("clipped" in note for note in copy(tmp_path / "in", tmp_path / "a.mkv")["notes"])
    assert (
        np.abs(
            pictures(tmp_path / "a.mkv", "gbrp16le", (3, 20, 30)) / 65535 - values.clip(0, 1)
        ).max()
        < 1e-5
    )
    copy(tmp_path / "in", tmp_path / "a.mp4")
    with av.open(str(tmp_path / "a.mp4")) as access:
        assert next(access.decode()).to_ndarray(format="gray").mean() > 220


def test_a_single_picture_from_another_program(copy, tmp_path):
    picture = np.random.default_rng(0).integers(65536, size=(20, 30, 3), dtype="uint16")
    cv2.imwrite(tmp_path / "still.tif", picture)  # LZW with a predictor, and tags new to FFmpeg
    copy(tmp_path / "still.tif", tmp_path / "clean.png")
    assert np.array_equal(cv2.imread(tmp_path / "clean.png", cv2.IMREAD_UNCHANGED), picture)
    cv2.imwritemulti(tmp_path / "stack.tif", [picture, picture])
    with pytest.raises(MediaError, match="several pages"):
        copy(tmp_path / "stack.tif", tmp_path / "out.mkv")


def test_what_frames_cannot_hold_is_named(cases, copy, tmp_path):
    note = copy(cases / "streams/everything.mkv", tmp_path / "out")["notes"][-1]
    assert all(lost in note for lost in ("sound stream 1", "subtitle", "notes.txt", "chapters"))


def test_overwriting_a_range_spares_other_frames_and_files(cases, copy, tmp_path):
    source, output = cases / "sequences/dpx16", tmp_path / "out"
    copy(source, output)
    (output / "notes.txt").write_text("mine")
    with pytest.raises(MediaError, match="--overwrite"):
        copy(source, output, frames=(2, 4))
    copy(source, output, frames=(2, 4), overwrite=True)
    assert sorted(p.name for p in output.iterdir()) == ["notes.txt", *names(source)]


@pytest.mark.parametrize(
    ("output", "codec"),
    [("a.avi", None), ("a.mov", "ffv1"), ("a.mkv", "dpx"), ("a", "h264"), ("%d.png", "exr")],
)
def test_an_output_that_cannot_be_made_is_refused(cases, copy, tmp_path, output, codec):
    with pytest.raises(SettingError, match=output):
        copy(cases / "timing/two_frames.mkv", tmp_path / output, codec=codec)


def test_reels_that_share_a_folder_each_keep_their_record(cases, copy, tmp_path):
    first, second = (cases / f"sequences/two_reels/reel{n}_#######.dpx" for n in (1, 2))
    output = tmp_path / "out"
    for overwrite in False, True:
        records = [copy(reel, output, masks=True, overwrite=overwrite) for reel in (first, second)]
        for place, record in zip((output, output / second.name), records, strict=True):
            assert json.loads(Path(f"{place}.ofr.json").read_bytes()) == record
            assert Path(f"{place}.ofr-masks.mkv").exists()
    assert names(output) == names(first.parent)


def test_frames_that_arrive_during_the_job_stop_it(copy, tmp_path):
    make(tmp_path / "in/%d.png", frames=3)
    late = (tmp_path / "in/3.png").rename(tmp_path / "late")

    def arrive(done, total):
        shutil.copy(late, tmp_path / "in/3.png")

    with pytest.raises(MediaError, match="changed while"):
        copy(tmp_path / "in", tmp_path / "out.mkv", progress=arrive)
