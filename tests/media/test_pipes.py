"""`-` reads and writes Y4M or NUT, between other programs."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from support import films
from support.ffmpeg import Probe, ffmpeg, make, samples, sound

from ofr_sdk import MediaError, Restorer


@pytest.fixture
def piped(monkeypatch, copy):
    """Runs a job with real pipes for its standard input and output, and returns what came out."""

    def run(source, output, data=b"", restore=copy, **options):
        def send(descriptor):
            with suppress(BrokenPipeError), os.fdopen(descriptor, "wb", buffering=0) as pipe:
                pipe.write(data)

        (stdin, feed), (drain, stdout) = os.pipe(), os.pipe()
        with ThreadPoolExecutor(2) as pool, os.fdopen(drain, "rb") as out:
            pool.submit(send, feed)
            received = pool.submit(out.read)
            with (
                os.fdopen(stdin) as given,
                os.fdopen(stdout, "w") as taken,
                monkeypatch.context() as patch,
            ):
                patch.setattr(sys, "stdin", given)
                patch.setattr(sys, "stdout", taken)
                restore(source, output, **options)
            return received.result()

    return run


@pytest.mark.parametrize(
    "name",
    [
        *(f"{n}.y4m" for n in ("yuv420p", "yuv422p10le", "yuv444p16le", "gray", "gray12le")),
        *(f"{n}.nut" for n in ("yuv420p", "gbrp10le", "rgb48le", "gray16le")),
    ],
)
def test_a_pipe_gives_back_what_it_was_given(piped, tmp_path, name):
    settings = ["-vf", "scale=38:22,setsar=16/15", "-strict", -1, "-pix_fmt", name[:-4]]
    settings += ["-c:v", "rawvideo"] * name.endswith("nut")
    source = make(tmp_path / name, *settings, rate="24000/1001")
    output = tmp_path / f"out{source.suffix}"
    output.write_bytes(piped("-", "-", source.read_bytes()))
    old, new = Probe(source), Probe(output)
    assert samples(output) == samples(source)
    assert new.format["format_name"] == old.format["format_name"]
    assert new.times == pytest.approx(old.times, abs=1e-4)
    for key in "pix_fmt", "sample_aspect_ratio", "r_frame_rate", "chroma_location":
        assert new.video.get(key) == old.video.get(key), key


def test_sound_goes_through_nut(piped, tmp_path):
    source = make(tmp_path / "in.nut", "-c:v", "rawvideo", frames=12, sound="pcm_s24le")
    (tmp_path / "piped.nut").write_bytes(piped("-", "-", source.read_bytes()))
    (tmp_path / "filed.nut").write_bytes(piped(source, "-"))
    piped("-", tmp_path / "out.mkv", source.read_bytes())
    for name in "piped.nut", "filed.nut", "out.mkv":
        assert (samples(tmp_path / name), sound(tmp_path / name)) == (
            samples(source),
            sound(source),
        )
    record = json.loads((tmp_path / "out.mkv.ofr.json").read_bytes())
    assert (record["source"]["path"], record["source"]["bytes"]) == ("-", source.stat().st_size)


def test_a_scan_goes_down_a_pipe_as_rgb(cases, piped, tmp_path):
    source = cases / "sequences/dpx10_86400"
    (tmp_path / "a.nut").write_bytes(piped(source, "-", frames=(4, 8)))
    whole = samples(source)
    assert samples(tmp_path / "a.nut") == whole[len(whole) // 3 : len(whole) // 3 * 2]
    assert b" C444p10" in piped(source, "-", codec="y4m")[:80]


def test_a_pipe_is_restored_as_a_file_is(piped, tmp_path):
    source, restorer = films.save(tmp_path / "in.mkv", films.reel([5, 5])), Restorer("fast")
    restorer.restore_file(source, tmp_path / "file.mkv")
    data = ffmpeg("-i", source, "-f", "yuv4mpegpipe", "-")
    (tmp_path / "a.y4m").write_bytes(piped("-", "-", data, restorer.restore_file))
    piped("-", tmp_path / "frames", data, restorer.restore_file)
    assert samples(tmp_path / "a.y4m") == samples(tmp_path / "file.mkv") != samples(source)
    assert samples(tmp_path / "frames") == samples(tmp_path / "file.mkv")


@pytest.mark.parametrize("name", ["a.y4m", "a.nut"])
def test_input_that_stops_inside_a_frame_is_an_error_and_leaves_nothing(piped, tmp_path, name):
    data = make(tmp_path / name, *["-c:v", "rawvideo"] * name.endswith("nut")).read_bytes()
    for cut, cause in (data[:-9000], "frame 5"), (b"", "nothing in it"), (b"text" * 99, "neither"):
        with pytest.raises(MediaError, match=f"-: .*{cause}"):
            piped("-", tmp_path / "out.mkv", cut)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("codec", ["y4m", "nut"])
def test_a_reader_that_leaves_ends_the_job_cleanly(tmp_path, codec):
    source = films.save(tmp_path / "in.mkv", [np.zeros((240, 320), "u1")] * 60)
    command = [sys.executable, "-m", "ofr_sdk", "restore", source, "-", "--codec", codec]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command + films.OFF_FLAGS, cwd=tmp_path, **pipes) as job:
        assert job.stdout.read(1000)
        job.stdout.close()
        said = job.stderr.read().decode()
    assert job.returncode == 0 and "the pipe was closed" in said
    assert "Error" not in said
    assert list(tmp_path.iterdir()) == [source]
