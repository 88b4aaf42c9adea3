"""Folder trees, on local workers and on a local Ray cluster."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import films
from support.ffmpeg import ffmpeg, make, samples
from support.mishaps import scan

from ofr_sdk import EngineError, OfrError
from ofr_sdk.batches import batch
from ofr_sdk.batches.batch import restore_folder
from ofr_sdk.batches.tree import Item, survey
from ofr_sdk.batches.workers import Worker
from ofr_sdk.cli import main
from ofr_sdk.jobs.job import Job
from ofr_sdk.jobs.locking import helping
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.sidecars import work_for


def listing(folder):
    return sorted(
        str(p.relative_to(folder))
        for p in folder.rglob("*")
        if p.is_file() and ".ofr" not in p.name
    )


def test_a_tree_is_mirrored_past_a_bad_item_and_not_done_twice(film, tmp_path, capsys):
    sources, outputs = tmp_path / "in", tmp_path / "in/restored"
    make(sources / "1921/reel.mov", "-c:v", "prores")
    make(sources / "1921/scan/f_%03d.dpx", "-pix_fmt", "gbrp10le", frames=2)
    shutil.copy(film, sources / "1921/reel.mkv")
    (sources / "broken.mxf").write_text("not film")
    (sources / "notes.txt").write_text("not film")
    command = ["batch", str(sources), str(outputs), "--workers=2", *films.OFF_FLAGS]
    assert main(command) == 1
    summary = capsys.readouterr().out.splitlines()
    assert summary[0].startswith("3 restored (48 frames")
    assert summary[0].endswith("0 skipped, 1 failed, 1 ignored")
    assert summary[1].endswith("broken.mxf: not a media file")
    frames = ["1921/scan/f_001.dpx", "1921/scan/f_002.dpx"]
    assert listing(outputs) == ["1921/reel.mkv", "1921/reel.mov.mkv", *frames]
    assert samples(outputs / "1921/reel.mov.mkv") == samples(sources / "1921/reel.mov")
    (sources / "broken.mxf").unlink()
    os.utime(sources / "1921/reel.mkv")
    assert main(command) == 0
    assert "3 skipped, 0 failed" in capsys.readouterr().out


def test_an_output_is_finished_only_for_its_own_source_and_settings(restorer, film, tmp_path):
    source, output = shutil.copy(film, tmp_path / "in.mkv"), tmp_path / "out.mkv"

    def finished(restorer=None, **options):
        with Job(restorer or films.copier(), source, output, Options(**options)) as job:
            return bool(job.finished())

    assert not finished()
    films.copier().restore_file(source, output)
    assert finished()
    assert not finished(restorer)
    assert not finished(masks=True)
    whole = output.read_bytes()
    output.write_bytes(whole[:-1])
    assert not finished()
    output.write_bytes(whole)
    films.save(source, films.reel([10] * 4, seed=1))
    assert not finished()


NAMES = ["a.mkv", "A.MKV", "a.mov", "a.mov.mkv", "a.mov (2).mkv", "a/1.dpx", "a/1.tif", "a/a.mp4"]
NAMES += ["a_1.dpx", "a_01.png", "a.mov/1.png", "a/frame_1.png", "a/dpx/1.dpx"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(NAMES), unique=True), st.sampled_from([None, ".mkv", ".png"]))
def test_two_sources_never_share_an_output(tmp_path_factory, names, suffix):
    folder, made = tmp_path_factory.mktemp("tree"), 0
    for name in names:
        with suppress(FileExistsError, IsADirectoryError):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).open("x").close()
            made += 1
    outputs = [item.output for item in survey(folder, folder / "out", suffix).items]
    assert len({str(output).lower() for output in outputs}) == made
    assert not any(output in other.parents for output in outputs for other in outputs)


def test_a_new_source_does_not_take_an_old_ones_output(film, tmp_path):
    old = make(tmp_path / "in/a.mov")
    films.copier().restore_file(old, tmp_path / "out/a.mkv")
    shutil.copy(film, tmp_path / "in/a.mkv")
    items = survey(tmp_path / "in", tmp_path / "out", None).items
    assert {i.source.name: i.output.name for i in items} == {"a.mov": "a.mkv", "a.mkv": "a.mkv.mkv"}


def test_faults_of_the_whole_batch_stop_it_at_once(film, tmp_path):
    for sources, outputs in (film.parent, film.parent), (tmp_path, tmp_path / "out"):
        with pytest.raises(OfrError, match=str(sources)):
            restore_folder(sources, outputs)
    with pytest.raises(EngineError, match="missing"):
        restore_folder(film.parent, tmp_path / "out", engine="missing.ofr")


def test_spans_restored_in_any_order_equal_a_single_run(restorer, film, unbroken, tmp_path):
    def job():
        return Job(restorer, film, tmp_path / "out.mkv", Options(masks=True, report=True))

    with job() as planner:
        spans = planner.spans(15)
    assert [(span.start, span.stop) for span in spans] == [(0, 20), (20, None)]
    for span in reversed(spans):
        with job() as worker:
            worker.restore(span)
    seen = []
    with job() as finisher:
        assert finisher.run(lambda done, _: seen.append(done))["frames"] == unbroken[1]["frames"]
    assert seen == [10, 20, 30, 40]
    assert (tmp_path / "out.mkv").read_bytes() == unbroken[0].read_bytes()


def writer_of(folder, running):
    """A process of the batch that is writing a later shot of a film in this folder."""
    for link in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):
            if os.getsid(int(link.parent.name)) == running.pid:
                for target in (fd.readlink() for fd in link.iterdir()):
                    if (
                        target.is_relative_to(folder)
                        and target.suffix == ".picture"
                        and int(target.stem)
                    ):
                        return int(link.parent.name)
    return None


ONE_CLUSTER_AT_A_TIME = pytest.mark.xdist_group("ray")


@pytest.mark.parametrize(
    "where",
    ["--split=20", pytest.param("--ray=local", marks=[pytest.mark.slow, ONE_CLUSTER_AT_A_TIME])],
)
def test_a_split_reel_survives_a_killed_worker(restorer, tmp_path, where):
    source = films.save(tmp_path / "in/reel.mkv", films.reel([20] * 6))
    wanted = restorer.restore_file(source, tmp_path / "single.mkv")
    command = [sys.executable, "-m", "ofr_sdk", "batch", tmp_path / "in", tmp_path / "out"]
    command += [where, "--split=20", "--workers=2", "--threads=1", "--backend=cpu"]
    environment = os.environ | {"OFR_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(command, start_new_session=True, env=environment) as running:
        while not (victim := writer_of(tmp_path / "out", running)):
            assert running.poll() is None
            time.sleep(0.005)
        assert victim != running.pid
        os.kill(victim, signal.SIGKILL)
    assert running.returncode == 0
    assert len(wanted["cuts"]) == 5
    assert (tmp_path / "out/reel.mkv").read_bytes() == (tmp_path / "single.mkv").read_bytes()


JOINING = """
import os, subprocess, sys
import ray
from ofr_sdk.batches.cluster import connected

with connected("local"):
    home = os.path.join(os.environ["OFR_CACHE_DIR"], "ray-home")  # it holds the cluster's token
    command = [sys.executable, "-m", "ofr_sdk", "batch", *sys.argv[1:]]
    command += ["--ray", ray.get_runtime_context().gcs_address]
    assert command[-1].startswith("127.0.0.1:")
    sys.exit(subprocess.run(command, env=os.environ | {"HOME": home}).returncode)
"""


@pytest.mark.slow
@ONE_CLUSTER_AT_A_TIME
def test_a_running_cluster_is_joined_by_address(film, unbroken, tmp_path):
    shutil.copytree(film.parent, tmp_path / "in")
    (tmp_path / "in/bad.mov").write_text("not film")
    command = [sys.executable, "-c", JOINING, tmp_path / "in", tmp_path / "out", "--backend=cpu"]
    environment = os.environ | {"OFR_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"failed: {tmp_path / 'in/bad.mov'}: not a media file\n" in done.stdout, done.stderr
    assert (tmp_path / "out/film.mkv").read_bytes() == unbroken[0].read_bytes()


def outputs_of(sources, outputs, suffix=None):
    return {i.source.name: i.output.name for i in survey(sources, outputs, suffix).items}


@pytest.mark.parametrize(("name", "first"), [("reel2_{:04}.png", 0), ("reel1_{:04}.png", 1728)])
def test_the_next_reel_in_a_folder_does_not_take_the_last_ones_output(tmp_path, name, first):
    sources, outputs = tmp_path / "in", tmp_path / "out"
    scan(sources / "film", 0, 3, name="reel1_{:04}.png")
    films.copier().restore_file(sources / "film/reel1_0000.png", outputs / "film.mkv")
    scan(sources / "film", 3, 1, name="reel1_{:04}.png")
    assert outputs_of(sources, outputs, ".mkv") == {"reel1_0000.png": "film.mkv"}
    shutil.rmtree(sources / "film")
    scan(sources / "film", first, 3, name=name)
    assert outputs_of(sources, outputs, ".mkv") == {name.format(first): f"{name[:5]}.mkv"}


def test_no_items_output_is_any_items_source(film, tmp_path):
    sources, store = tmp_path / "in", scan(tmp_path / "store", 0, 2)
    scan(sources, 0, 2, seed=1)
    for link, target in ("b.mkv", "a.mkv"), ("c.mkv", "b.mkv"):
        (sources / link).symlink_to(shutil.copy(film, store / target))
    for number in range(2):
        (sources / f"t_{number}.png").symlink_to(store / f"s_{number:07}.png")
    outputs = {str(item.output.relative_to(store)) for item in survey(sources, store, None).items}
    assert outputs == {"b.mkv.mkv", "c.mkv", "png/s_#######.png", "t_#.png"}


def test_an_earlier_batchs_results_are_not_restored_again(film, tmp_path):
    sources = scan(tmp_path / "in/reel", 0, 2).parent
    shutil.copy(film, sources / "a.mkv")
    for item in survey(sources, sources / "out", None).items:
        films.copier().restore_file(item.source, item.output)
    assert list(outputs_of(sources, sources / "access")) == ["a.mkv", "s_0000000.png"]
    assert len(outputs_of(sources / "out", sources / "access")) == 2
    (sources / "a.mkv").unlink()
    assert list(outputs_of(sources, sources / "access")) == ["s_0000000.png"]


def test_odd_items_get_a_line_each_and_the_batch_goes_on(film, tmp_path, capsys):
    sources, outputs = tmp_path / "in", tmp_path / "out"
    for folder in sources, outputs:
        folder.mkdir()
    for name in "a.mkv", "b.mkv":
        shutil.copy(film, sources / name)
        (outputs / f"{name}.ofr.json").write_text('{"format_version": 1}')
    (outputs / "b.mkv").write_text("precious")
    (sources / "two\nlines.mov").write_text("not film")
    (sources / "loop.png").symlink_to("loop.png")
    (sources / "volume").symlink_to(tmp_path / "unmounted")
    assert main(["batch", str(sources), str(outputs), "--workers=1", *films.OFF_FLAGS]) == 1
    first, *failures = capsys.readouterr().out.splitlines()
    assert first.startswith("1 restored")
    assert "loop.png: Too many levels" in failures.pop(1)
    causes = "the record is damaged)", "two\\nlines.mov: not a media file", "which is not there"
    assert [line[-len(cause) :] for line, cause in zip(failures, causes, strict=True)] == [*causes]


def test_a_reels_wav_is_ignored_only_if_no_output_holds_it(tmp_path, capfd):
    reel = scan(tmp_path / "in/two\nlines", 0, 3)
    for name in "s.wav", "other.wav":
        ffmpeg("-f", "lavfi", "-i", "sine=d=0.125", reel / name)
    outcomes = restore_folder(tmp_path / "in", tmp_path / "out", format="mkv", **films.OFF)
    assert [(o.source.name, o.status, o.sound) for o in outcomes] == [
        ("other.wav", "ignored", ()),
        ("s_0000000.png", "restored", (reel / "s.wav",)),
    ]
    assert "two\\nlines/s_0000000.png: other.wav is left out" in capfd.readouterr().err
    scan(tmp_path / "in/another", 0, 3)
    with pytest.raises(OfrError, match="--audio is for one film"):
        restore_folder(tmp_path / "in", tmp_path / "out", audio=reel / "s.wav")


def test_a_batch_and_its_workers_keep_every_other_writer_off(film, tmp_path):
    item = Item(film, tmp_path / "out.mkv")
    pool = SimpleNamespace(size=2)
    worker, refusals = Worker(films.OFF, Options()), []
    worker._restorer = films.copier()

    def call(method, *arguments):
        if method != "skip":
            second = SimpleNamespace(call=lambda name, *given: getattr(worker, name)(*given))
            refusals.extend(batch._see_to(item, second, length).error for length in (None, 10))
        return getattr(worker, method)(*arguments)

    pool.call = call
    with helping(work_for(item.output), "20"):  # a worker whose batch has died
        assert "another job is writing" in batch._see_to(item, pool, 10).error
    assert batch._see_to(item, pool, 10).status == "restored"
    assert ["another job is writing" in refusal for refusal in refusals] == [True] * 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.mkv", "out.mkv.ofr.json"]
    work_for(item.output).mkdir()  # as a kill in the last clean-up leaves it
    assert worker.complete(item, False).frames is None
    assert not work_for(item.output).exists()


def test_ctrl_c_while_the_workers_load_is_quiet(film, tmp_path):
    command = [sys.executable, "-m", "ofr_sdk", "batch", film.parent, tmp_path, *films.OFF_FLAGS]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE) as running:
        parent, workers = psutil.Process(running.pid), []
        while not any(sum(worker.cpu_times()[:2]) > 0.05 for worker in workers):
            workers = [child for child in parent.children() if "spawn_main" in str(child.cmdline())]
            time.sleep(0.01)
        os.killpg(running.pid, signal.SIGINT)
        assert running.stderr.read() == b""
    assert running.returncode == 130
