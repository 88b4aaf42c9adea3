"""Video files come out with every sample, time, tag and stream that they went in with."""

import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.ffmpeg import Probe, ffmpeg, make, pictures, samples, sound
from support.films import OFF_FLAGS

from ofr_sdk.cli import main
from ofr_sdk.media.reel import Colour, Reel
from ofr_sdk.media.writing.encoding import Encoder, plan
from ofr_sdk.pictures.layouts import layout_of

FILES = {
    "formats": "ffv1_gbrp16.mkv ffv1_gbrp10.mkv ffv1_gray16.mkv ffv1_yuv422p10.mkv "
    "prores_422hq_tc.mov prores_4444_alpha_tc.mov v210_dropframe.mov dnxhr_hqx.mxf "
    "mpeg2_longgop.mxf h264_aac.mp4",
    "geometry": "odd_161x121_rgb.mkv odd_161x121_yuv420.mkv tiny_16x16.mkv sar_16_15.mkv "
    "sar_2_1.mov rotated_90.mp4 interlaced_tff.mkv interlaced_bff.mpg telecine_32.mkv",
    "colour": "bt601_limited.mkv bt601_full.mkv bt709_limited.mkv bt709_full.mkv "
    "untagged_sd_601.mkv untagged_hd_709.mkv tagged_in_container_only.mov beyond_legal.mkv "
    "mono_in_rgb.mkv tinted_amber.mkv",
    "timing": "fps_16.mkv fps_18.mkv fps_23976.mkv fps_23976.mov vfr.mkv starts_at_1h.mkv "
    "audio_late_and_longer.mkv edit_list.mp4 one_frame.mkv two_frames.mkv",
    "streams": "everything.mkv pcm_96k_6ch.mov audio_first.mkv",
}
VIDEOS = [f"{folder}/{name}" for folder, names in FILES.items() for name in names.split()]
KEPT = "width height r_frame_rate color_space color_primaries color_transfer sample_aspect_ratio"
BARS = [(0, 0, 0), (255, 255, 255), (200, 40, 40), (40, 180, 60)]


def assert_same_picture_stream(old, new, keys=KEPT):
    assert new.times == pytest.approx(old.times, abs=0.00101)
    for key in keys.split():
        if old.video.get(key, "unknown") not in ("unknown", "reserved", "0:1"):
            assert new.video.get(key) == old.video[key], key
    for flag in "interlaced_frame", "top_field_first":
        if old.frames[0]["interlaced_frame"]:
            assert {frame[flag] for frame in new.frames} == {old.frames[0][flag]}
    assert new.tag("timecode") == old.tag("timecode")


@pytest.mark.parametrize("name", VIDEOS)
def test_a_lossless_copy_loses_nothing(cases, copy, tmp_path, name):
    source, output = cases / name, tmp_path / "out.mkv"
    copy(source, output)
    old, new = Probe(source), Probe(output)
    if "container_only" in name:  # ffprobe gives the frames' own tags, which are blank
        old.video |= dict.fromkeys(("color_space", "color_primaries", "color_transfer"), "bt709")
    if "alpha" in name:  # 12 bits with alpha are written as 16
        wide = np.frombuffer(samples(output), "<u2")
        assert np.array_equal(wide >> 4, np.frombuffer(samples(source), "<u2"))
    elif "dnxhr" in name:  # FFmpeg's releases round this lossy codec's transform differently
        with av.open(str(source)) as before, av.open(str(output)) as after:
            for was, now in zip(before.decode(video=0), after.decode(video=0), strict=True):
                assert np.array_equal(now.to_ndarray(), was.to_ndarray())
    else:
        assert new.video["pix_fmt"] == old.video["pix_fmt"]
        assert samples(output) == samples(source)
    assert_same_picture_stream(old, new, KEPT + " color_range chroma_location")
    assert new.tag("reel_name") == old.tag("reel_name")
    assert all(frame["key_frame"] for frame in new.frames)
    assert len(new.others) == len(old.others)
    for was, now in zip(old.others, new.others, strict=True):
        for key in "codec_type", "sample_rate", "channels", "disposition", "extradata_hash":
            assert now.get(key) == was.get(key), key
        for key in "language", "title", "filename":
            assert now["tags"].get(key, "und") == was.get("tags", {}).get(key, "und")
        before, after = old.packets(was), new.packets(now)
        if "edit_list" in name:  # of what the list hides, only the decoder's run-up is kept
            before = before[sum("D" in packet["flags"] for packet in before) - 1 :]
        assert [p["data_hash"] for p in after] == [p["data_hash"] for p in before]
        times = [[float(p["pts_time"]) for p in packets] for packets in (before, after)]
        assert times[1] == pytest.approx(times[0], abs=0.00101)


def test_ffv1_is_version_3_with_checksums(cases, copy, tmp_path):
    copy(cases / "formats/h264_aac.mp4", tmp_path / "out.mkv")
    command = ["ffprobe", "-v", "debug", "-debug", "1", tmp_path / "out.mkv"]
    header = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert all(fact in header for fact in ("ver:3", "ec:1", "intra:1"))


@pytest.mark.parametrize("suffix", [".mov", ".mp4"])
@pytest.mark.parametrize(
    "name",
    [
        "formats/prores_422hq_tc.mov",
        "formats/v210_dropframe.mov",
        "formats/mpeg2_longgop.mxf",
        "geometry/sar_16_15.mkv",
        "geometry/interlaced_tff.mkv",
        "geometry/interlaced_bff.mpg",
        "timing/fps_23976.mkv",
        "timing/vfr.mkv",
        "timing/starts_at_1h.mkv",
        "timing/edit_list.mp4",
        "timing/one_frame.mkv",
    ],
)
def test_lossy_copies_keep_timing_and_tags(cases, copy, tmp_path, name, suffix):
    source, output = cases / name, tmp_path / f"out{suffix}"
    copy(source, output)
    old, new = Probe(source), Probe(output)
    assert new.video["codec_name"] == {".mov": "prores", ".mp4": "h264"}[suffix]
    assert_same_picture_stream(
        old, new, KEPT.replace("r_frame_rate", "" if "vfr" in name else "r_frame_rate")
    )
    if "23976" in name:
        assert new.video["avg_frame_rate"] == "24000/1001"
    shape = old.video["height"], old.video["width"]
    assert (
        np.abs(pictures(output, shape=shape) - pictures(source, shape=shape).astype(int)).mean() < 2
    )
    for was, now in zip(old.others, new.others, strict=True):
        assert float(now["start_time"]) == pytest.approx(float(was["start_time"]), abs=0.022)
        if suffix == ".mov":
            assert sound(output) == sound(source)
            assert new.tag("reel_name") == old.tag("reel_name")


@pytest.mark.parametrize("suffix", [".mkv", ".mov", ".mp4"])
def test_rotation_stays_a_flag(cases, copy, tmp_path, suffix):
    copy(cases / "geometry/rotated_90.mp4", tmp_path / f"out{suffix}")
    with av.open(str(tmp_path / f"out{suffix}")) as output:  # ffprobe 5.1 cannot read Matroska's
        frame = next(output.decode(video=0))
    assert (frame.width, frame.height, frame.rotation) == (160, 120, 90)


def test_chapters_and_tags_are_kept_and_losses_are_named(cases, copy, tmp_path, caplog):
    source, named = cases / "streams/everything.mkv", []
    for suffix in ".mkv", ".mov", ".mp4":
        caplog.clear()
        output = tmp_path / f"out{suffix}"
        copy(source, output, progress=lambda done, total: done == 1 and named.append(caplog.text))
        new = Probe(output)
        chapters = [(c["tags"]["title"], float(c["start_time"])) for c in new.chapters]
        assert chapters == [("Reel 1", 0), ("Reel 2", 0.5)]
        assert (new.format["tags"]["title"], new.tag("accession")) == ("Test reel", "1921.004")
        assert [s["tags"]["language"] for s in new.others[:3]] == ["fra", "eng", "fra"]
        titles = ffmpeg("-i", output, "-f", "srt", "-").decode()
        assert "00:00:00,100 --> 00:00:00,500\nPremière bobine" in titles
        assert sound(output, 1) == sound(source, 1)
    assert named[0] == ""
    assert all("notes.txt) is left out" in text for text in named[1:])
    assert "converted to aac" in named[2]
    copy(tmp_path / "out.mov", tmp_path / "back.mkv")
    assert ffmpeg("-i", tmp_path / "back.mkv", "-f", "srt", "-") == ffmpeg(
        "-i", source, "-f", "srt", "-"
    )
    assert len(Probe(tmp_path / "back.mkv").chapters) == 2


def test_a_title_survives_the_writing_of_the_pixel_shape(copy, tmp_path):
    title = "Bobine à part " * 20
    source = make(tmp_path / "in.mkv", "-vf", "setsar=64/45", "-metadata:s:v", f"title={title}")
    copy(source, tmp_path / "out.mkv")
    new = Probe(tmp_path / "out.mkv")
    assert (new.video["sample_aspect_ratio"], new.video["tags"]["title"]) == ("64:45", title)


@pytest.mark.parametrize(
    "name",
    [
        *(f"bt{matrix}_{levels}.mkv" for matrix in (601, 709) for levels in ("limited", "full")),
        "untagged_sd_601.mkv",
        "untagged_hd_709.mkv",
        "tagged_in_container_only.mov",
    ],
)
def test_rgb_output_shows_the_bars(cases, copy, tmp_path, name):
    record = copy(cases / "colour" / name, tmp_path / "out", codec="png", frames=(0, 1))
    width = record["output"]["width"]
    row = pictures(tmp_path / "out", "rgb24", (record["output"]["height"], width, 3))[0, 5]
    assert np.abs(row[width // 8 :: width // 4] - np.array(BARS)).max() <= 3
    assert any("is assumed" in note for note in record["notes"]) == ("untagged" in name)


def test_untagged_yuv_stays_so_unless_the_matrix_is_given(cases, copy, tmp_path):
    source = cases / "colour/untagged_sd_601.mkv"
    copy(source, tmp_path / "plain.mkv")
    assert "color_space" not in Probe(tmp_path / "plain.mkv").video
    copy(source, tmp_path / "told", matrix="bt709", codec="png")
    red = pictures(tmp_path / "told", "rgb24", (120, 160, 3))[0, 5, 100]
    assert np.abs(red - np.array([214, 56, 38])).max() <= 3


@pytest.mark.parametrize("suffix", [".mov", ".mp4"])
@pytest.mark.parametrize("kind", ["rgb", "grey", "full", "hd"])
def test_lossy_copies_show_the_bars(cases, copy, tmp_path, kind, suffix):
    source, output = cases / "colour/bt709_full.mkv", tmp_path / f"out{suffix}"
    shape = (720, 1280) if kind == "hd" else (120, 160)
    if kind != "full":
        scale = f"format={'gray' if kind == 'grey' else 'bgr0'},scale={shape[1]}:{shape[0]}"
        ffmpeg(
            "-i", source, "-vf", scale, "-frames", 1, "-c:v", "png", source := tmp_path / "in.avi"
        )
    copy(source, output)
    row = pictures(output, "rgb24", (*shape, 3))[0, 5, shape[1] // 8 :: shape[1] // 4]
    assert np.abs(row - np.array(BARS))[: 2 if kind == "grey" else 4].max() <= 3


def test_prores_keeps_alpha(cases, copy, tmp_path):
    source = cases / "formats/prores_4444_alpha_tc.mov"
    copy(source, tmp_path / "out.mov")
    old, new = (
        pictures(p, "yuva444p12le", (4, 120, 160))[:, 3] for p in (source, tmp_path / "out.mov")
    )
    assert np.array_equal(new, old)


def test_ntsc_at_486_lines_gets_an_access_copy(copy, tmp_path):
    fields = ["-vf", "setfield=bff", "-field_order", "bb", "-c:v", "v210"]
    source = make(tmp_path / "in.mov", *fields, size="720x486", rate="30000/1001", frames=2)
    assert any("stay woven" in note for note in copy(source, tmp_path / "out.mp4")["notes"])
    old, new = (pictures(path, shape=(486, 720)) for path in (source, tmp_path / "out.mp4"))
    assert np.abs(new - old.astype(int)).mean() < 2


def test_unflagged_pulldown_is_pointed_out(cases, copy, tmp_path):
    assert "pulldown" in copy(cases / "geometry/telecine_32.mkv", tmp_path / "a.mkv")["notes"][0]
    repeated = make(tmp_path / "in.mkv", "-r", 30, "-c:v", "ffv1", frames=24)
    assert not copy(repeated, tmp_path / "b.mkv")["notes"]


def test_no_name_is_a_pattern_an_option_or_a_url(cases, tmp_path, monkeypatch):
    shutil.copytree(cases / "names", tmp_path / "in")
    (tmp_path / "out").mkdir()
    wanted = samples(cases / "timing/two_frames.mkv")
    files = [path for path in (tmp_path / "in").iterdir() if path.is_file()]
    assert len(files) == 6
    for file in files:
        monkeypatch.chdir(tmp_path / "in")
        assert not main(["restore", *OFF_FLAGS, "--", file.name, str(tmp_path / "out" / file.name)])
        monkeypatch.chdir(tmp_path / "out")
        assert not main(["restore", *OFF_FLAGS, "--overwrite", "--", str(file), file.name])
        assert samples(tmp_path / "out" / file.name) == wanted


ORDINARY = {
    "uyvy.mov": "-c:v rawvideo -pix_fmt uyvy422",
    "yuyv.avi": "-c:v rawvideo -pix_fmt yuyv422",
    "nv12.nut": "-c:v rawvideo -pix_fmt nv12",
    "bottom_up.avi": "-c:v rawvideo -pix_fmt bgr24 -flipped_raw_rgb 1",
    "yuv410.avi": "-c:v rawvideo -pix_fmt yuv410p",
    "ntsc.dv": "-s 720x480 -r 30000/1001 -pix_fmt yuv411p -aspect 4:3 -vf setfield=bff -ac 2",
    "pal_dv.avi": "-s 720x576 -r 25 -c:v dvvideo -pix_fmt yuv420p -vf setfield=bff",
    "j2k.mxf": "-c:v jpeg2000 -pix_fmt yuv422p10le -pred 1",
    "j2k_rgb.mov": "-c:v jpeg2000 -pix_fmt rgb48le -pred 1",
    "huffyuv.avi": "-c:v huffyuv",
    "utvideo.avi": "-c:v utvideo -pix_fmt gbrp",
    "ffv1_v1.avi": "-c:v ffv1 -level 1",
    "mjpeg.avi": "-c:v mjpeg -pix_fmt yuvj422p -metadata title=caf\udce9",
    "video1.avi": "-c:v msvideo1",
    "palette.avi": "-c:v rawvideo -pix_fmt pal8",
    "divx.avi": "-c:v mpeg4 -bf 2",
    "h264.avi": "-c:v libx264",
    "animation.mov": "-c:v qtrle -pix_fmt argb",
    "r210.mov": "-c:v r210",
    "dvd.vob": "-c:v mpeg2video -bf 2",
    "h264.ts": "-c:v libx264",
    "old.wmv": "-c:v wmv2",
    "old.flv": "-c:v flv -ar 44100",
    "plain.y4m": "-an",
}
SOUND = {".vob": "pcm_dvd", ".ts": "aac", ".wmv": "wmav2", ".flv": "libmp3lame"}


@pytest.mark.parametrize("name", ORDINARY)
def test_other_ordinary_formats(copy, tmp_path, name):
    source, output = tmp_path / name, tmp_path / "out.mkv"
    make(source, *ORDINARY[name].split(), sound=SOUND.get(source.suffix, "pcm_s16le"))
    record = copy(source, output)
    old, new = Probe(source), Probe(output)
    assert len(new.frames) == len(old.frames) == len(record["frames"])
    assert not any("left out" in note or "shape changes" in note for note in record["notes"])
    stored = old.video["pix_fmt"]
    if "yuvj" in stored:
        assert new.video["color_range"] == "pc"
    judged = None if "yuvj" in stored else "rgb24" if stored in ("pal8", "rgb555le") else stored
    assert samples(output, judged) == samples(source, judged)
    known = ~np.isnan(old.times)  # AVI has no time for the frames that a decoder holds back
    assert np.array(new.times)[known] == pytest.approx(np.array(old.times)[known], abs=0.00101)
    assert np.ptp(np.diff(new.times)) < 0.002
    assert new.frames[0]["interlaced_frame"] == old.frames[0]["interlaced_frame"]
    if old.video.get("sample_aspect_ratio", "0:1") != "0:1":
        assert new.video["sample_aspect_ratio"] == old.video["sample_aspect_ratio"]
    if old.others:
        before, after = (np.frombuffer(sound(path), "<i4") / 2**31 for path in (source, output))
        assert np.abs(after - before).max() <= 1e-6 * (name == "old.wmv")  # it becomes PCM


def test_cover_art_is_kept(copy, tmp_path):
    cover = make(tmp_path / "cover.png", frames=1, size="320x240")
    film = make(tmp_path / "film.mp4")
    maps = ["-map", "0", "-map", "1", "-c", "copy", "-disposition:v:1", "attached_pic"]
    ffmpeg("-i", film, "-i", cover, *maps, tmp_path / "in.mp4")
    for output in tmp_path / "out.mkv", tmp_path / "out.mp4":
        copy(tmp_path / "in.mp4", output)
        assert Probe(output).video["width"] == 160
        kept = ffmpeg("-i", output, "-map", "0:v:1", "-c", "copy", "-f", "image2pipe", "-")
        assert kept == cover.read_bytes()


def test_joined_captures_keep_every_frame_in_order(copy, tmp_path):
    half = make(tmp_path / "half.mpg", "-c:v", "mpeg2video", frames=24, sound="mp2")
    (tmp_path / "in.mpg").write_bytes(half.read_bytes() * 2)
    copy(tmp_path / "in.mpg", tmp_path / "out.mkv")
    assert np.diff(Probe(tmp_path / "out.mkv").times) == pytest.approx([1 / 24] * 47, abs=0.001)


@pytest.mark.parametrize("suffix", [".mkv", ".mov", ".mp4"])
@pytest.mark.parametrize(
    "codec", ["pcm_s24le", "pcm_u8", "ac3", "mp2", "libvorbis", "alac", "truehd", "adpcm_ms"]
)
def test_any_sound_reaches_any_container_at_its_own_length(copy, tmp_path, codec, suffix):
    source = make(tmp_path / "in.mkv", "-strict", "experimental", "-ac", 2, sound=codec)
    copy(source, tmp_path / f"out{suffix}")
    old, new = (np.frombuffer(sound(p), "<i4") / 2**31 for p in (source, tmp_path / f"out{suffix}"))
    assert abs(len(new) - len(old)) <= 2 * 1024
    assert new.std() == pytest.approx(old.std(), rel=0.05)
    with av.open(str(tmp_path / f"out{suffix}")) as output:
        assert output.duration / av.time_base == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".mkv", "prores"), (".mkv", "h264"), (".mov", "h264")]
)
def test_the_codec_option_and_a_second_picture_stream(copy, tmp_path, suffix, codec):
    proxy = make(tmp_path / "proxy.mkv", "-bf", 3, size="64x48")
    source, output = tmp_path / "in.mkv", tmp_path / f"out{suffix}"
    ffmpeg(
        "-i", proxy, "-i", make(tmp_path / "main.mkv"), "-map", 0, "-map", 1, "-c", "copy", source
    )
    copy(source, output, codec=codec)
    old, new = Probe(proxy), Probe(output)
    assert (new.video["codec_name"], new.video["width"], len(new.frames)) == (codec, 160, 6)
    for was, now in zip(old.packets(old.video), new.packets(new.others[0]), strict=True):
        assert now["data_hash"] == was["data_hash"]
        assert float(now["pts_time"]) == pytest.approx(float(was["pts_time"]), abs=0.001)


@pytest.mark.parametrize("suffix", [".mkv", ".mov", ".mp4"])
def test_a_data_stream_is_kept_or_named(copy, tmp_path, suffix):
    (tmp_path / "data").write_bytes(b"telemetry" * 9)
    inputs = ["-i", make(tmp_path / "film.ts"), "-f", "data", "-i", tmp_path / "data"]
    ffmpeg(*inputs, "-map", 0, "-map", 1, "-c", "copy", tmp_path / "in.ts")
    notes = copy(tmp_path / "in.ts", tmp_path / f"out{suffix}")["notes"]
    kept = len(Probe(tmp_path / f"out{suffix}").streams) == 2
    assert kept != any("data stream 1 is left out" in note for note in notes)


@pytest.mark.parametrize(
    "name", sorted(n for n in av.video.format.names if (x := layout_of(n)) and x.bits)
)
@settings(derandomize=True, max_examples=3, deadline=None)
@given(st.integers(1, 70), st.integers(1, 70))
def test_ffv1_holds_any_integer_format(name, width, height):
    assert_ffv1_is_exact(name, width, height)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["yuv420p", "yuv422p", "yuv411p", "yuv410p"]),
    st.integers(340, 420),
    st.integers(40, 320),
)
def test_ffv1_slices_lose_no_chroma_at_any_size(name, width, height):
    assert_ffv1_is_exact(name, width, height)


def assert_ffv1_is_exact(name, width, height):
    frame, rng = av.VideoFrame(width, height, name), np.random.default_rng(0)
    old = layout_of(name)
    for view in old.views(frame):
        view[...] = rng.integers(2**old.bits, size=view.shape) << old.shift
    reel = Reel(width, height, name, Fraction(24), Fraction(1, 24), Colour.of(frame))
    encoding, notes = plan("ffv1", reel, Path("out.mkv"))
    decoder = av.CodecContext.create("ffv1", "r")
    decoder.width, decoder.height, decoder.extradata = width, height, encoding.opened().extradata
    (back,) = decoder.decode(Encoder(encoding).encode(frame, 0)[0])
    new = layout_of(back.format.name)
    views = new.views(back)[-len(old.places) :]  # grey with alpha may come back as RGBA
    for was, now in zip(old.views(frame), views, strict=True):
        assert np.array_equal(now >> (new.bits - old.bits), was >> old.shift)
    assert not notes


def test_ffv1_opens_at_8k():
    reel = Reel(8192, 6224, "gbrap16le", Fraction(24), Fraction(1, 24), Colour())
    assert plan("ffv1", reel, Path("out.mkv"))[0].reel == reel


def pitch(wave, rate=48000):
    return np.abs(np.fft.rfft(wave)).argmax() * rate / len(wave)


@pytest.mark.parametrize("suffix", [".mkv", ".mov", ".mp4"])
def test_a_tape_that_changes_its_sound_rate_keeps_its_pitch_and_length(copy, tmp_path, suffix):
    pal = ["-s", "720x576", "-pix_fmt", "yuv420p", "-ac", 2]
    takes = [
        make(tmp_path / f"{rate}.dv", *pal, "-ar", rate, rate=25, frames=5, sound="pcm_s16le")
        for rate in (48000, 32000, 48000)
    ]
    (tmp_path / "tape.dv").write_bytes(b"".join(take.read_bytes() for take in takes))
    notes = copy(tmp_path / "tape.dv", tmp_path / f"out{suffix}")["notes"]
    assert "changes to 32000 Hz stereo at 0.20 s" in notes[-1]
    left = np.frombuffer(sound(tmp_path / f"out{suffix}"), "<i4")[::2]
    assert len(left) == pytest.approx(0.6 * 48000, abs=1024 if suffix == ".mp4" else 0)
    assert [pitch(take) for take in np.array_split(left, 3)] == pytest.approx([440] * 3, abs=5)
    copy(tmp_path / "tape.dv", tmp_path / f"part{suffix}", frames=(6, 10))
    left = np.frombuffer(sound(tmp_path / f"part{suffix}"), "<i4")[::2]
    assert pitch(left) == pytest.approx(440, abs=7)


@pytest.mark.parametrize("place", [0, 8])
def test_sound_that_cannot_be_decoded_is_named_and_the_rest_stays_in_step(copy, tmp_path, place):
    source = make(tmp_path / "in.mkv", sound="mp2")
    copy(source, tmp_path / "whole.mp4")
    probe, data = Probe(source), bytearray(source.read_bytes())
    at = int(probe.packets(probe.others[0])[place]["pos"]) + 4  # past the block's own header
    data[at : at + 4] = b"\x55" * 4
    source.write_bytes(data)
    notes = copy(source, tmp_path / "out.mp4")["notes"]
    assert "sound stream 1 (mp2) cannot be decoded at" in notes[-1]
    ends = [
        float(stream["start_time"]) + float(stream["duration"])
        for stream in (Probe(tmp_path / name).others[0] for name in ("whole.mp4", "out.mp4"))
    ]
    assert ends[1] == pytest.approx(ends[0], abs=0.002 if place else 0.022)


def test_a_plain_video_job_loads_no_library_that_it_does_not_use(cases, tmp_path):
    program = (
        "import sys; from ofr_sdk.cli import main\n"
        "assert not main(['restore', *sys.argv[1:], '--engine=fast']); print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, cases / "geometry/tiny_16x16.mkv", tmp_path / "a.mkv"]
    loaded = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    unused = {"tifffile", "imagecodecs", "OpenEXR", "flask", "jinja2", "onnx", "torch", "ray"}
    assert "av" in loaded and unused.isdisjoint(loaded)
