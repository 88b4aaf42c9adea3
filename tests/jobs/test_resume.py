"""Long jobs: interrupted, resumed, previewed, and out of room."""

import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from support import films
from support.ffmpeg import Probe, ffmpeg, make, samples, sound
from support.mishaps import interrupt, zero

from ofr_sdk import MediaError, Restorer
from ofr_sdk.cli import main
from ofr_sdk.errors import SettingError
from ofr_sdk.jobs import job, rendering


def resume(restorer, source, output, **options):
    """The progress that was reported, and the record."""
    seen = []
    record = restorer.restore_file(source, output, progress=lambda n, _: seen.append(n), **options)
    return seen, record


def test_a_killed_command_resumes_to_the_same_bytes(film, unbroken, tmp_path):
    output = tmp_path / "out.mkv"
    arguments = ["restore", str(film), str(output), "--backend=cpu", "--threads=1"]
    arguments += ["--masks", "--side-by-side", "--report"]
    script = (
        "import os, sys; from ofr_sdk.cli import main, _progress\n"
        "kill = lambda: os.kill(os.getpid(), 9)\n"
        "_progress.Progress.__call__ = lambda _, done, total: done == 25 and kill()\n"
        "main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == -signal.SIGKILL
    assert [path.name for path in tmp_path.iterdir()] == [".out.mkv.ofr-work"]
    again = subprocess.run(
        [sys.executable, "-m", "ofr_sdk", *arguments], capture_output=True, text=True
    )
    assert "resuming at frame 20" in again.stderr
    assert re.search(r"\n40/40 frames, [\d.]+ fps, 0:00:00 left\n$", again.stderr)
    assert not set("\r\x1b") & set(again.stderr)
    assert {p.name for p in tmp_path.iterdir()} == {p.name for p in unbroken[0].parent.iterdir()}
    for name in "out.mkv", "out.mkv.ofr-masks.mkv", "out.mkv.ofr-compare.mp4":
        assert (tmp_path / name).read_bytes() == unbroken[0].with_name(name).read_bytes()


@pytest.mark.parametrize(
    ("source", "settings", "name"),
    [
        ("in.mp4", "-c:v libx264 -qp 4 -g 7 -bf 3 -sc_threshold 0 -pix_fmt yuv420p", "out.mp4"),
        ("in.mkv", "-c:v ffv1 -g 7", "out.mov"),
        ("in.mpg", "-c:v mpeg2video -q:v 1 -bf 2", "out.mkv"),
        ("in/%d.png", "", "out"),
    ],
)
def test_any_source_and_output_resume_to_the_same_result(
    restorer, film, tmp_path, source, settings, name
):
    (tmp_path / "in").mkdir()
    ffmpeg("-i", film, *settings.split(), tmp_path / source)
    source = tmp_path / source.split("/")[0]
    whole = restorer.restore_file(source, tmp_path / "whole" / name)
    interrupt(restorer, source, tmp_path / name, 25)
    seen, record = resume(restorer, source, tmp_path / name)
    assert seen == [10, 20, *range(21, 41)]
    assert record["output"]["sha256"] == whole["output"]["sha256"]
    assert record["frames"] == whole["frames"]


def test_changed_settings_are_not_mixed_in_and_cost_no_old_work(restorer, film, tmp_path):
    output = tmp_path / "out.mkv"
    interrupt(restorer, film, output, 25)
    interrupt(Restorer(backend="cpu", grain=0.5, threads=1), film, output, 5)
    assert resume(restorer, film, output)[0][:2] == [10, 20]
    output.unlink()
    interrupt(restorer, film, output, 25)
    assert resume(Restorer(backend="cpu", grain=0.5), film, output)[0] == list(range(1, 41))


def test_a_source_changed_behind_the_same_size_and_date_starts_afresh(restorer, film, tmp_path):
    source, output = tmp_path / "in.nut", tmp_path / "out.mkv"
    ffmpeg("-i", film, "-c:v", "rawvideo", source)
    interrupt(restorer, source, output, 25)
    before = source.stat()
    ffmpeg("-i", film, "-vf", "negate", "-c:v", "rawvideo", source)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source.stat().st_size == before.st_size
    assert resume(restorer, source, output)[0] == list(range(1, 41))


def test_a_source_that_changes_under_the_job_stops_it(film, tmp_path):
    source = shutil.copy(film, tmp_path / "in.mkv")
    with pytest.raises(MediaError, match="changed while"):
        films.copier().restore_file(
            source, tmp_path / "out.mkv", progress=lambda *_: os.utime(source)
        )


@pytest.mark.parametrize("touch", [lambda path: path.chmod(0o444), lambda p: os.link(p, f"{p}2")])
def test_a_new_mode_or_link_is_no_change_to_the_source(film, tmp_path, monkeypatch, touch):
    monkeypatch.setattr(rendering, "COPY_PART", 16)
    source = shutil.copy(film, tmp_path / "a.mkv")
    films.copier().restore_file(
        source, tmp_path / "out.mkv", progress=lambda done, _: done == 5 and touch(source)
    )
    source = shutil.copy(film, tmp_path / "b.mkv")
    interrupt(films.copier(1), source, tmp_path / "again.mkv", 20)
    touch(source)
    assert resume(films.copier(), source, tmp_path / "again.mkv")[0][:2] == [16, 17]


def test_a_source_rewritten_under_the_job_behind_the_same_date_stops_it(film, tmp_path):
    source = tmp_path / "in.nut"
    ffmpeg("-i", film, "-c:v", "rawvideo", source)
    before = source.stat()

    def rewrite(done, total):
        if done == 40:
            zero(source)
            os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))

    with pytest.raises(MediaError, match="changed while"):
        films.copier(1).restore_file(source, tmp_path / "out.mkv", progress=rewrite)


@pytest.mark.parametrize(
    ("name", "file", "damage"),
    [
        ("out.mkv", "parts/*010.picture", lambda path: os.truncate(path, 100)),
        ("out.mkv", "parts/*010.picture", zero),
        ("out.mkv", "parts/*010.json", lambda path: path.write_text("{}")),
        ("out.mkv", "parts/*010.json", lambda p: p.write_text(p.read_text().replace("12", "13"))),
        ("out", "output/*012.tif", zero),
    ],
)
def test_a_damaged_part_alone_is_redone(film, tmp_path, monkeypatch, name, file, damage):
    monkeypatch.setattr(rendering, "COPY_PART", 10)
    restorer = films.copier()
    output = tmp_path / name
    interrupt(restorer, film, output, 35)
    damage(next(tmp_path.glob(f".*/*/{file}")))
    (tmp_path / f".{name}.ofr-work/lock").write_bytes(b"junk" * 999)
    assert resume(restorer, film, output)[0] == [10, *range(11, 21), 30, *range(31, 41)]
    assert samples(output) == samples(film)


def test_a_stray_among_the_saved_frames_is_not_published(film, tmp_path, monkeypatch):
    monkeypatch.setattr(rendering, "COPY_PART", 10)
    interrupt(films.copier(), film, tmp_path / "out", 15)
    next(tmp_path.glob(".*/*/output")).joinpath("reel_0000099.tif").write_text("half a frame")
    record = films.copier().restore_file(film, tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        row["file"] for row in record["frames"]
    ]


def test_a_plain_copy_resumes_too(film, tmp_path, monkeypatch):
    monkeypatch.setattr(rendering, "COPY_PART", 16)
    interrupt(films.copier(), film, tmp_path / "out.mkv", 20)
    seen, record = resume(films.copier(), film, tmp_path / "out.mkv")
    assert (seen[:2], record["cuts"]) == ([16, 17], [])
    assert samples(tmp_path / "out.mkv") == samples(film)


def test_two_jobs_cannot_share_an_output(film, tmp_path):
    def second_job(done, total):
        with pytest.raises(MediaError, match="another job"):
            films.copier().restore_file(film, tmp_path / "out.mkv")

    films.copier().restore_file(film, tmp_path / "out.mkv", progress=second_job)
    assert samples(tmp_path / "out.mkv") == samples(film)


@pytest.mark.parametrize(("name", "room"), [("out.mkv", 9000), ("out.mkv", 40000), ("out", 2000)])
def test_a_full_disk_names_the_frame_and_keeps_the_work(
    restorer, film, unbroken, tmp_path, name, room
):
    """The limit stops a shot's file, or at 40000 bytes only the joined one."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with pytest.raises(
            MediaError, match=rf"{name}: frame \d+ cannot be written: File too large"
        ):
            restorer.restore_file(film, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not (tmp_path / name).exists()
    assert len(resume(restorer, film, tmp_path / name)[0]) == (4 if room == 40000 else 40)
    assert samples(tmp_path / name) == samples(unbroken[0])


@pytest.mark.parametrize("name", ["in.mov", "in.mp4", "in.avi", "in.mxf"])
def test_a_range_has_its_own_frames_sound_and_timecode(tmp_path, name):
    settings = ["-timecode", "00:00:59:20", "-g", 5, *(["-bf", 2] if name != "in.avi" else [])]
    source = make(
        tmp_path / name,
        *settings,
        rate=25,
        frames=12,
        sound="aac" if "mp4" in name else "pcm_s16le",
    )
    output = tmp_path / "out.mkv"
    assert not main(["restore", str(source), str(output), "--frames", "6:10", *films.OFF_FLAGS])
    size = 160 * 120 * 3 // 2
    assert samples(output) == samples(source)[6 * size : 10 * size]
    new = Probe(output)
    assert new.times == [0, 0.04, 0.08, 0.12]
    assert new.tag("timecode") == "00:01:00:01"
    start = float(new.others[0]["start_time"])
    assert 0 <= start < 0.022
    assert len(sound(output)) / 4 / 48000 == pytest.approx(0.16, abs=0.022)
    if "mp4" not in name:
        assert sound(output) in sound(source)[round((0.239 + start) * 48000) * 4 :]


def test_a_range_may_run_past_the_end_but_not_start_there(film, tmp_path):
    restore = films.copier().restore_file
    assert len(restore(film, tmp_path / "a.mkv", frames=(38, 99))["frames"]) == 2
    with pytest.raises(MediaError, match="ends before frame 40"):
        restore(film, tmp_path / "b.mkv", frames=(40, None))
    with pytest.raises(SettingError, match="range"):
        restore(film, tmp_path / "b.mkv", frames=(5, 5))


def test_a_gap_in_a_sequence_is_a_cut(restorer, tmp_path):
    frames = films.reel([12])
    ffmpeg("-i", films.save(tmp_path / "in.mkv", frames), tmp_path / "%d.png")
    (tmp_path / "7.png").unlink()
    assert restorer.restore_file(tmp_path, tmp_path / "out.mkv", allow_gaps=True)["cuts"] == [6]
    apart = [*restorer.process(frames[:6]), *restorer.process(frames[7:])]
    assert np.array_equal(films.load(tmp_path / "out.mkv"), apart)


def test_a_terminal_gets_a_bar(film, tmp_path):
    reader, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "ofr_sdk",
        "restore",
        film,
        tmp_path / "a.mkv",
        *films.OFF_FLAGS,
    ]
    subprocess.run(command, stderr=terminal, check=True)
    assert re.search(r"\r100%\|.*\| 40/40 frames, [\d.]+ fps", os.read(reader, 9999).decode())


def test_only_a_preview_of_a_large_source_goes_without_its_checksum(film, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "PREVIEW_BYTES", 1000)
    restore = films.copier().restore_file
    assert restore(film, tmp_path / "a.mkv", frames=(0, 2), report=True)["source"]["sha256"] is None
    assert len(restore(film, tmp_path / "b.mkv")["source"]["sha256"]) == 64
