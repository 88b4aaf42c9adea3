"""Each example, run as its docstring says."""

import csv
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import films
from support.ffmpeg import Probe, make

from ofr_sdk import Engine, Restorer

EXAMPLES = Path(__file__).parents[2] / "examples"
FRAMES = films.reel([6, 6])


def command(name, *arguments):
    return [sys.executable, EXAMPLES / name, *map(str, arguments)]


def restored(frames):
    return np.stack(list(Restorer().process(frames)))


def test_batch_archive(tmp_path):
    films.save(tmp_path / "scans/1921/a.mkv", FRAMES)
    subprocess.run(command("batch_archive.py", tmp_path / "scans", tmp_path / "out"), check=True)
    (row,) = csv.DictReader((tmp_path / "out/review.csv").read_text().splitlines())
    assert row["sha256"] == hashlib.sha256((tmp_path / "out/1921/a.mkv").read_bytes()).hexdigest()
    assert float(row["repaired_area"]) > 0


def test_watch_folder_takes_up_a_stalled_copy_when_it_ends(tmp_path):
    whole = films.save(tmp_path / "film.mkv", FRAMES).read_bytes()
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a.mkv").write_bytes(whole[: len(whole) // 2])
    watch = command("watch_folder.py", tmp_path / "inbox", tmp_path / "out", "--settle", 0.1)
    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as service:
        try:
            assert "ends early" in service.stdout.readline()
            (tmp_path / "film.mkv").replace(tmp_path / "inbox/a.mkv")
            assert service.stdout.readline().startswith("restored")
        finally:
            service.terminate()
    assert np.array_equal(films.load(tmp_path / "out/a.mkv.mkv"), restored(FRAMES))


def test_watch_folder_does_a_folder_again_when_more_frames_come(tmp_path):
    make(tmp_path / "inbox/a/%d.png", frames=3)
    late = (tmp_path / "inbox/a/3.png").rename(tmp_path / "3.png")
    watch = command("watch_folder.py", tmp_path / "inbox", tmp_path / "out", "--settle", 0.1)
    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as service:
        try:
            assert service.stdout.readline().endswith(" 2 frames\n")
            late.rename(tmp_path / "inbox/a/3.png")
            assert service.stdout.readline().endswith(" 3 frames\n")
        finally:
            service.terminate()


def test_live_frames():
    frames = np.stack(FRAMES).astype("<u2") * 257
    live = command("live_frames.py", 64, 48)
    done = subprocess.run(live, input=frames.tobytes(), capture_output=True, check=True)
    assert done.stdout == restored(frames).tobytes()
    assert b"new shot at frame 6" in done.stderr


def test_pyav_pipeline(tmp_path):
    source, output = films.save(tmp_path / "in.mkv", FRAMES), tmp_path / "out.mkv"
    subprocess.run(command("pyav_pipeline.py", source, output, "--border", 8), check=True)
    assert np.array_equal(films.load(output), restored(np.stack(FRAMES)[:, 8:-8, 8:-8]))
    assert Probe(output).times == Probe(source).times


@pytest.mark.slow
def test_train_export_restore(tmp_path):
    make(tmp_path / "clean/a.mkv", "-c:v", "ffv1", size="320x240", frames=16)
    film = films.save(tmp_path / "film.mkv", FRAMES)
    small = ["--steps", "2", "--set", "pool.regions=2", "batch.clips=1", "finish.clips=1"]
    example = command(
        "train_export_restore.py", tmp_path / "clean", film, tmp_path / "work", *small
    )
    subprocess.run(example, check=True)
    record = json.loads((tmp_path / "work/restored.mkv.ofr.json").read_bytes())
    assert record["engine"]["sha256"] == Engine.load(tmp_path / "work/tuned.ofr").sha256
    assert record["engine"]["sha256"] != Engine.load().sha256
    assert (
        np.abs(films.load(tmp_path / "work/restored.mkv") - restored(FRAMES).astype(int)).mean() < 1
    )
