from pathlib import Path

import numpy as np
import pytest
from support.training import panning, write_frames, write_video

from ofr_sdk.errors import MediaError
from ofr_sdk.pictures import picture_of
from ofr_sdk.training.data.clips import find_clips, match


def test_videos_frame_folders_and_photographs_are_told_apart(tmp_path):
    clip = panning(12)
    write_video(tmp_path / "Reel 1.5.MKV", clip)
    write_frames(tmp_path / "scans" / "bébé", clip, "frame{}.png")
    write_frames(tmp_path / "stills", clip[:2], "IMG_{}.JPG")
    write_frames(tmp_path / "mixed", clip[:1], "cat.png")
    write_frames(tmp_path / "mixed", clip[:1], "dog.png")
    (tmp_path / "scans" / "bébé" / "._frame0.png").write_text("resource fork")
    (tmp_path / "scans" / "bébé" / "Thumbs.db").write_text("thumbnails")
    (tmp_path / "scans" / "loop").symlink_to(tmp_path)
    found = {each.name: each for each in find_clips(tmp_path)}
    assert {name: len(each) for name, each in found.items()} == {
        "Reel 1.5": 12,
        "scans/bébé": 12,
        "stills/IMG_0": 1,
        "stills/IMG_1": 1,
        "mixed/cat": 1,
        "mixed/dog": 1,
    }
    np.testing.assert_array_equal(list(found["scans/bébé"].frames()), clip)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "mpeg2video"), ("a.avi", "mpeg4")]
)
def test_reading_from_any_frame_gives_that_frame(tmp_path, name, codec):
    path = write_video(tmp_path / name, panning(20), codec, "yuv420p", g="6", bf="2")
    (clip,) = find_clips(path)
    whole = [picture_of(frame).luma() for frame in clip.frames()]
    assert len(clip) == len(whole) == 20
    for start in range(18):
        part = [picture_of(frame).luma() for frame in clip.frames(start, start + 3)]
        np.testing.assert_array_equal(part, whole[start : start + 3])


@pytest.mark.parametrize("name", ["broken.png", "broken.mp4"])
@pytest.mark.parametrize("content", [b"", b"not a picture"])
def test_an_unreadable_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(MediaError, match=name):
        list(find_clips(tmp_path)[0].frames())


def test_a_missing_partner_is_named(tmp_path):
    for name in ("clean/a", "clean/b", "damaged/a", "damaged/c"):
        write_frames(tmp_path / name, panning(2))
    with pytest.raises(MediaError, match=r"partner for .*clean.b, found 0"):
        match(find_clips(tmp_path / "clean"), tmp_path / "damaged")


def test_sequences_are_found_among_other_images(tmp_path):
    for pattern in ("one/{:04}.png", "two/shot1_{}.png", "two/shot2_{}.png"):
        folder, name = pattern.split("/")
        write_frames(tmp_path / folder, panning(9), name)
    write_frames(tmp_path / "one", panning(1), "poster.jpg")
    assert {clip.name: len(clip) for clip in find_clips(tmp_path)} == {
        "one": 9,
        "one/poster": 1,
        "two/shot1_": 9,
        "two/shot2_": 9,
    }


def test_evidence_beside_a_restoration_is_no_clip_and_a_colon_is_no_protocol(tmp_path, monkeypatch):
    for name in "reel:1.mkv", "reel:1.mkv.ofr-masks.mkv":
        write_video(tmp_path / name, panning(3))
    monkeypatch.chdir(tmp_path)
    (clip,) = find_clips(Path())
    assert (clip.name, len(list(clip.frames()))) == ("reel:1", 3)
