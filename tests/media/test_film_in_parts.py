"""Film that comes in several files is put together, and what a file lacks is named."""

import os
import shutil

import av
import numpy as np
import pytest
from support.ffmpeg import Probe, ffmpeg, make, samples, sound
from support.films import OFF_FLAGS

from ofr_sdk import MediaError
from ofr_sdk.cli import main
from ofr_sdk.media.formats import matroska
from ofr_sdk.media.reading.video import VideoSource


def said(record):
    return " ".join(record["notes"])


def tone(path, seconds, *arguments):
    ffmpeg("-f", "lavfi", "-i", f"sine=r=48000:d={seconds}", *arguments, path)
    return path


def count(path):
    with av.open(str(path)) as container:
        return sum(1 for packet in container.demux(video=0) if packet.size)


def test_any_part_of_a_dvd_title_gives_all_of_it(more, copy, tmp_path):
    whole = copy(more / "vob_split/whole.vob", tmp_path / "whole.mkv")
    parts = copy(more / "vob_split/VTS_01_2.VOB", tmp_path / "parts.mkv")
    assert len(parts["frames"]) == 45 and parts["source"]["files"] == 2
    assert parts["output"]["sha256"] == whole["output"]["sha256"]


def test_a_batch_takes_a_title_once_and_a_missing_part_is_an_error(more, copy, tmp_path):
    disc = shutil.copytree(more / "vob_split", tmp_path / "in", ignore=lambda *_: ["whole.vob"])
    command = ["batch", str(disc), str(tmp_path / "out"), "--workers=1", "--frames=:2"]
    assert not main(command + OFF_FLAGS)
    assert [path.name for path in (tmp_path / "out").glob("*.mkv")] == ["VTS_01_1.mkv"]
    (disc / "VTS_01_2.VOB").rename(disc / "VTS_01_3.VOB")
    with pytest.raises(MediaError, match="part 2 of its title is missing"):
        copy(disc / "VTS_01_1.VOB", tmp_path / "out.mkv")


def test_a_first_part_under_another_name_is_to_be_joined(more, copy, tmp_path):
    part = shutil.copy(more / "vob_split/VTS_01_1.VOB", tmp_path / "film_1.mpg")
    with pytest.raises(MediaError, match="join the parts first"):
        copy(part, tmp_path / "out.mkv")


@pytest.mark.parametrize("name", ["later.vob", "h264.ts", "mpeg2.ts"])
def test_frames_that_cannot_be_decoded_at_the_start_are_counted(more, copy, tmp_path, name):
    source = tmp_path / name
    if name == "later.vob":
        shutil.copy(more / "vob_split/VTS_01_2.VOB", source)
    else:
        codec = "libx264" if "h264" in name else "mpeg2video"
        probe = Probe(make(source, "-c:v", codec, "-g", 12, "-bf", 2, frames=30))
        source.write_bytes(source.read_bytes()[int(probe.packets(probe.video)[4]["pos"]) :])
    record = copy(source, tmp_path / "out.mkv")
    lost = count(source) - len(record["frames"])
    assert lost > 0 and f"the first {lost} frames cannot be decoded" in said(record)


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_joined_transport_streams_are_whole_but_a_hole_is_not(copy, tmp_path, codec):
    half = make(tmp_path / "half.ts", "-c:v", codec, "-g", 6, frames=24, sound="mp2")
    probe, data = Probe(half), half.read_bytes()
    (tmp_path / "in.ts").write_bytes(data * 2)
    copy(tmp_path / "in.ts", tmp_path / "out.mkv")
    assert samples(tmp_path / "out.mkv") == samples(half) * 2
    places = [int(packet["pos"]) for packet in probe.packets(probe.video)]
    for start, end in (places[6], places[12]), (places[6] + 564, places[6] + 940):
        (tmp_path / "in.ts").write_bytes(data[:start] + data[end:])
        with pytest.raises(MediaError, match=r"frame \d+ (is|cannot)"):
            copy(tmp_path / "in.ts", tmp_path / "hole.mkv")


def test_a_reels_wav_is_its_sound_if_it_is_as_long(more, copy, tmp_path):
    reel = shutil.copytree(more / "dpx_with_wav", tmp_path / "reel")
    for suffix in "mkv", "mov":
        copy(reel, tmp_path / f"a.{suffix}")
        assert sound(tmp_path / f"a.{suffix}") == sound(reel / "reel.wav")
    assert "cannot hold the sound of reel.wav" in said(copy(reel, tmp_path / "frames"))
    tone(reel / "reel.wav", 1)
    assert "reel.wav is left out: reel.wav lasts 1.00 s" in said(copy(reel, tmp_path / "b.mkv"))
    assert not Probe(tmp_path / "b.mkv").others


@pytest.mark.parametrize("name", ["reel.flac", "../reel.wav", "../scan.wav"])
def test_other_sound_near_a_reel_is_named(more, copy, tmp_path, name):
    reel = shutil.copytree(more / "dpx_with_wav", tmp_path / "scan")
    (reel / "reel.wav").rename(reel / name)
    assert f"{name} is left out" in said(copy(reel, tmp_path / "a.mkv"))


def test_a_wav_that_is_cut_short_is_not_taken_for_the_reels_sound(more, copy, tmp_path):
    reel = shutil.copytree(more / "dpx_with_wav", tmp_path / "reel")
    os.truncate(reel / "reel.wav", 4000)
    assert "reel.wav is left out" in said(copy(reel, tmp_path / "a.mkv"))


def test_added_sound_starts_with_the_picture_and_follows_an_excerpt(cases, tmp_path):
    source = cases / "timing/starts_at_1h.mkv"
    tracks = [tone(tmp_path / "a.wav", 0.5, "-c:a", "pcm_s24le"), tone(tmp_path / "b.flac", 0.5)]
    command = ["restore", str(source), *(f"--audio={track}" for track in tracks), *OFF_FLAGS]
    assert not main([*command, str(tmp_path / "a.mkv")])
    assert [float(s["start_time"]) for s in Probe(tmp_path / "a.mkv").others] == [3600] * 3
    assert [sound(tmp_path / "a.mkv", n) for n in (1, 2)] == list(map(sound, tracks))
    assert not main([*command, str(tmp_path / "b.mkv"), "--frames=6:9"])
    start = float(Probe(tmp_path / "b.mkv").others[1]["start_time"])
    part, whole = (
        np.frombuffer(s, "<i4") for s in (sound(tmp_path / "b.mkv", 1), sound(tracks[0]))
    )
    assert len(part) == pytest.approx(6000, abs=1400)
    assert whole.tobytes().index(part.tobytes()) / 4 == pytest.approx(12000 + start * 48000, abs=48)


@pytest.mark.parametrize(
    ("name", "cause"), [("none.wav", "no such"), ("two_frames.mkv", "no sound")]
)
def test_bad_sound_is_refused_before_any_work(cases, copy, tmp_path, name, cause):
    with pytest.raises(MediaError, match=f"{name}.*{cause}"):
        copy(cases / "sequences/dpx16", tmp_path / "a.mkv", audio=cases / "timing" / name)
    assert not list(tmp_path.iterdir())


def test_a_tape_that_changes_its_shape(more, copy, tmp_path):
    tape = more / "dv_aspect_change/tape.dv"
    record = copy(tape, tmp_path / "a.mkv", frames=(43, 47))
    assert "changes from 4:3 to 16:9 at frame 45" in said(record)
    assert "changes" not in said(copy(tape, tmp_path / "b.mkv", frames=(45, 47)))
    assert Probe(tmp_path / "b.mkv").video["display_aspect_ratio"] == "16:9"


def test_empty_frame_times_are_named_when_stills_cannot_hold_them(more, copy, tmp_path):
    source = more / "avi_null_frames/in.avi"
    assert "2 frame times before frame 3 are empty" in said(copy(source, tmp_path / "frames"))
    assert "empty" not in said(copy(source, tmp_path / "a.mkv"))


def test_what_rawcooked_keeps_beside_the_picture_is_named(more, copy, tmp_path):
    notes = said(copy(more / "rawcooked_mkv/in.mkv", tmp_path / "a.mkv"))
    assert "describes the old pixels" in notes and "stream 1 (ffv1) is a second picture" in notes


def test_each_matroska_file_has_an_id_of_its_own_and_the_same_one_each_time(more, copy, tmp_path):
    found = []
    for number, stop in enumerate([2, 2, 3]):
        copy(more / "mkv_no_uid/in.mkv", path := tmp_path / f"{number}.mkv", frames=(0, stop))
        head = path.read_bytes()[:1000]
        found.append(head.partition(matroska.SEGMENT_UID.to_bytes(2) + b"\x90")[2][:16])
        assert Probe(path).tag("title") is None
    assert len(found[0]) == 16 and found[0] == found[1] != found[2]


@pytest.mark.parametrize(
    "name", ["formats/h264_aac.mp4", "formats/mpeg2_longgop.mxf", "timing/vfr.mkv"]
)
def test_a_timestamp_that_is_nearly_right_finds_its_frame(cases, name):
    source = VideoSource(cases / name)
    stamps = [frame.pts for frame in source.frames()]
    slack = int(0.4 / (source.reel.rate * source.reel.time_base))
    for index in 13, 2, 7:
        for error in -slack, 0, slack:
            assert [f.pts for f in source.frames(index, stamps[index] + error)] == stamps[index:]
    source.close()
