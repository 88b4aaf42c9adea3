"""A bad source stops the job with one line naming the file and the cause, and leaves nothing."""

import re
import shutil

import pytest
from support.ffmpeg import Probe, frame_files, make
from support.films import OFF_FLAGS

from ofr_sdk import MediaError
from ofr_sdk.cli import main

CAUSES = {
    "bad/empty.mkv": "is empty",
    "bad/empty_folder": "holds no frames",
    "bad/not_video.mov": "not a media file",
    "bad/audio_only.mkv": "no moving picture",
    "bad/audio_with_cover.flac": "no moving picture",
    "bad/truncated.mkv": r"ends early.* \d+ frames read of 12 expected",
    "bad/truncated.mxf": r"ends early.* \d+ frames read of 12 expected",
    "bad/truncated_faststart.mp4": r"ends early.* \d+ frames read of 24 expected",
    "bad/truncated_no_index.mov": "cannot be opened.*unfinished copy",
    "bad/bit_rot.mkv": "frame 6 fails its checksum",
    "bad/dpx_empty_frame": "reel1_0086405.dpx is empty",
    "bad/dpx_short_frame": "reel1_0086405.dpx is cut short",
    "bad/png_mixed_size": "SCAN_0007.PNG is 192x144 where 160x120 was expected",
    "geometry/size_change.ts": "frame 12 is 192x144 where 160x120 was expected",
    "bad/missing.mkv": "no such file",
}


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("name", CAUSES)
def test_the_error_names_the_file_and_the_cause(cases, tmp_path, capfd, name, threads):
    command = ["restore", str(cases / name), str(tmp_path / "out.mkv"), "--threads", threads]
    assert main(command + OFF_FLAGS) == 1
    assert re.search(f"^ofr: .*{name}.*{CAUSES[name]}.*\n\\Z", capfd.readouterr().err, re.MULTILINE)
    assert not list(tmp_path.iterdir())


WHOLE = {
    "a.mkv": "-c:v ffv1",
    "b.mkv": "-c:v libx264",
    "a.mov": "-c:v prores -movflags +faststart",
    "a.mp4": "-g 2 -movflags +frag_keyframe+empty_moov",
    "a.avi": "-c:v huffyuv",
    "a.mxf": "-c:v mpeg2video -bf 2 -r 25",
    "a.dv": "-s 720x576 -r 25 -pix_fmt yuv420p",
    "a.y4m": "",
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_file_cut_anywhere_in_its_frames_is_refused(copy, tmp_path, name):
    source = make(tmp_path / name, *WHOLE[name].split())
    whole, probe = source.read_bytes(), Probe(source)
    copy(source, tmp_path / "whole.mkv")
    middle, last = probe.packets(probe.video)[3::2][:2]
    ends = [int(packet["pos"]) + int(packet["size"]) // 2 for packet in (middle, last)]
    if source.suffix not in (".dv", ".y4m"):  # these state no length
        ends.append(int(last["pos"]))
    for end in ends:
        source.write_bytes(whole[:end])
        with pytest.raises(
            MediaError, match=r"ends early|frame \d+ (is damaged|cannot be decoded)"
        ):
            copy(source, tmp_path / "out.mkv")


@pytest.mark.parametrize("frame", [0, 3, 5])
def test_one_flipped_bit_in_ffv1_names_its_frame(copy, tmp_path, frame):
    source = make(tmp_path / "in.mkv", "-c:v", "ffv1", "-level", 3, "-g", 1)
    probe, data = Probe(source), bytearray(source.read_bytes())
    data[int(probe.packets(probe.video)[frame]["pos"]) + 200] ^= 4
    source.write_bytes(data)
    with pytest.raises(MediaError, match=f"frame {frame} fails its checksum"):
        copy(source, tmp_path / "out.mkv")


@pytest.mark.parametrize(
    ("name", "settings", "start", "length", "cause"),
    [
        ("a.mkv", "-c:v prores -cluster_size_limit 1", -40, 60, "is missing"),
        ("a.mov", "-c:v prores", 0, 60, "cannot be decoded"),
        ("a.mp4", "-c:v libx264 -bf 0", 100, 200, "(is damaged|cannot be decoded)"),
        ("a.mpg", "-c:v mpeg2video -q:v 2", 300, 300, "(is damaged|cannot be decoded)"),
    ],
)
def test_a_blank_sector_is_never_read_past(copy, tmp_path, name, settings, start, length, cause):
    source = make(tmp_path / name, *settings.split())
    probe, data = Probe(source), bytearray(source.read_bytes())
    at = int(probe.packets(probe.video)[4]["pos"]) + start
    data[at : at + length] = bytes(length)
    source.write_bytes(data)
    with pytest.raises(MediaError, match=f"frame [34] {cause}"):
        copy(source, tmp_path / "out.mkv")


@pytest.mark.parametrize(
    "kind", ["png", "exr -compression zip16", "tif -pix_fmt rgb24 -compression_algo deflate"]
)
@pytest.mark.parametrize("harm", ["cut", "rot"])
def test_a_damaged_picture_is_named(copy, tmp_path, kind, harm):
    suffix, *settings = kind.split()
    make(tmp_path / f"in/f%d.{suffix}", *settings, frames=3)
    file = tmp_path / f"in/f2.{suffix}"
    data = file.read_bytes()
    half = len(data) // 2
    file.write_bytes(data[:half] + (b"Z" * 30 + data[half + 30 :] if harm == "rot" else b""))
    with pytest.raises(MediaError, match=f"f2.{suffix} (is cut short|fails its checksum)"):
        copy(tmp_path / "in", tmp_path / "out.mkv")


@pytest.mark.parametrize("name", ["wide.mkv", "wide.dpx", "wide.png"])
def test_past_8k_is_refused(copy, tmp_path, name):
    codec = ["-c:v", "ffv1"] if name.endswith("mkv") else []
    with pytest.raises(MediaError, match=f"{name}.*past 8K"):
        copy(make(tmp_path / name, *codec, size="8200x16", frames=1), tmp_path / "out.mkv")


def test_the_source_is_never_written_to(cases, copy, tmp_path):
    film = shutil.copy(cases / "timing/two_frames.mkv", tmp_path / "film.mkv")
    (tmp_path / "soft.mkv").symlink_to(film)
    (tmp_path / "hard.mkv").hardlink_to(film)
    scan = shutil.copytree(cases / "sequences/dpx16", tmp_path / "scan")
    before = [path.read_bytes() for path in (film, *frame_files(scan))]
    pairs = [
        (film, tmp_path / name) for name in ("film.mkv", "soft.mkv", "hard.mkv", "scan/../film.mkv")
    ]
    for source, output in [*pairs, (scan, scan), (scan, scan / "scan.%04d.dpx")]:
        with pytest.raises(MediaError, match="this is the source"):
            copy(source, output, overwrite=True)
    assert [path.read_bytes() for path in (film, *frame_files(scan))] == before


def test_an_existing_output_is_replaced_only_on_request_and_on_success(cases, copy, tmp_path):
    output = tmp_path / "out.mkv"
    output.write_text("precious")
    with pytest.raises(MediaError, match="--overwrite"):
        copy(cases / "timing/two_frames.mkv", output)
    with pytest.raises(MediaError, match="checksum"):
        copy(cases / "bad/bit_rot.mkv", output, overwrite=True)
    assert output.read_text() == "precious"
    copy(cases / "timing/two_frames.mkv", output, overwrite=True)
    assert len(Probe(output).frames) == 2
