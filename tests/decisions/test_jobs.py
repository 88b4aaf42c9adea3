"""Decisions in file jobs and batches, and running again with changed ones."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import films

from ofr_sdk import Decisions, MediaError, Restorer, SettingError, restore_folder
from ofr_sdk.batches.tree import survey
from ofr_sdk.cli import main
from ofr_sdk.decisions import Region, Shot
from ofr_sdk.jobs import record, rendering, reuse
from ofr_sdk.pipeline import scheduler

FIRST = Decisions(shots=[Shot((0, 8), grain=0.5)])
CHANGED = replace(FIRST, regions=[Region((10, 12), "repair", (20, 12, 8, 8))])


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Three shots of eight frames."""
    return films.save(tmp_path_factory.mktemp("film") / "film.mkv", films.reel([8] * 3))


def run(source, output, decisions, progress=None, settings=None, **options):
    """The record, and the frames that were rendered."""
    restorer, rendered = Restorer("fast", decisions=decisions, threads=1, **settings or {}), []
    process = restorer.process

    def watched(*args, **kwargs):
        for result in process(*args, **kwargs):
            rendered.append(result.index)
            yield result

    restorer.process = watched
    made = restorer.restore_file(source, output, overwrite=True, progress=progress, **options)
    return made, rendered


def contents(folder):
    """Each file's bytes but the record's."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    kept = (path for path in paths if not path.name.endswith((".ofr.json", ".html")))
    return {path.relative_to(folder): path.read_bytes() for path in kept}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("out.mkv", {"masks": True, "side_by_side": True, "report": True}),
        ("out.mp4", {"frames": (3, 22)}),
        ("out.mov", {}),
        ("out.mkv", {"codec": "prores"}),
        ("reel/f_####.png", {}),
    ],
)
def test_only_the_changed_shot_is_rendered_and_the_bytes_are_a_fresh_runs(
    film, tmp_path, name, options
):
    again, fresh = tmp_path / "again", tmp_path / "fresh"
    again.mkdir(), fresh.mkdir()
    run(film, again / name, FIRST, **options)
    old, steps = contents(again), []
    made, rendered = run(film, again / name, CHANGED, lambda *step: steps.append(step), **options)
    anew, _ = run(film, fresh / name, CHANGED, **options)
    assert rendered == list(range(8, 16))
    assert contents(again) == contents(fresh) != old
    assert steps == sorted(steps) and steps[-1][0] == len(made["frames"])
    for key in "frames", "cuts", "areas", "notes", "settings":
        assert made[key] == anew[key]
    assert made["decisions"] == CHANGED.to_dict()


def test_changed_cuts_give_a_fresh_runs_bytes(film, tmp_path):
    run(film, tmp_path / "again.mkv", Decisions(added_cuts=[20]))
    decisions = Decisions(added_cuts=[20], removed_cuts=[8])
    made, rendered = run(film, tmp_path / "again.mkv", decisions)
    run(film, tmp_path / "fresh.mkv", decisions)
    assert made["cuts"] == [16, 20] and rendered == list(range(16))
    assert (tmp_path / "again.mkv").read_bytes() == (tmp_path / "fresh.mkv").read_bytes()


def test_approvals_render_nothing_and_other_settings_render_everything(film, tmp_path):
    output = tmp_path / "out.mkv"
    run(film, output, None)
    old = output.read_bytes()
    Decisions(shots=[Shot((0, 8), approved_by="A", note="fine")]).save(tmp_path / "d.json")
    made, rendered = run(film, output, tmp_path / "d.json")
    assert not rendered and output.read_bytes() == old
    assert made["decisions"]["shots"][0]["approved_by"] == "A"
    assert made["decisions_file"] == str(tmp_path / "d.json")
    assert len(run(film, output, tmp_path / "d.json", settings={"dirt": 0.5})[1]) == 24


def test_dropped_decisions_and_outdated_approvals_are_warned_of(film, tmp_path, caplog):
    def warnings(decisions):
        caplog.clear()
        run(film, tmp_path / "out.mkv", decisions, settings=films.OFF)
        return " ".join(r.getMessage() for r in caplog.records if r.levelname == "WARNING")

    approved = Decisions(shots=[Shot((0, 8), approved_by="A"), Shot((8, 16), approved_by="B")])
    spared = replace(approved, regions=[Region((10, 12), "protect", (20, 12, 8, 8))])
    assert not warnings(None) and not warnings(approved) and not warnings(approved)
    assert "since they were approved, the first at frame 8" in warnings(spared)
    assert "no --decisions" in warnings(None)


@pytest.mark.slow
def test_changed_cuts_and_long_shots_give_a_fresh_runs_bytes(tmp_path, monkeypatch):
    for module in scheduler, rendering, reuse:
        monkeypatch.setattr(module, "RESTART", 70)
    source = films.save(tmp_path / "film.mkv", films.reel([6, 6, 136], (32, 32)))
    first = Decisions(removed_cuts=[6])
    second = Decisions(added_cuts=[3], shots=[Shot((20, 22), dirt=0, stabilise=0.5)])
    run(source, tmp_path / "again.mkv", first)
    made, rendered = run(source, tmp_path / "again.mkv", second)
    run(source, tmp_path / "fresh.mkv", second)
    assert made["cuts"] == [3, 6, 12] and max(rendered) == 139
    assert (tmp_path / "again.mkv").read_bytes() == (tmp_path / "fresh.mkv").read_bytes()


@pytest.mark.parametrize("name", ["out.mkv", "reel/f_####.png"])
def test_the_old_output_is_whole_until_the_new_one_is_and_damage_is_not_reused(
    film, tmp_path, name
):
    run(film, tmp_path / name, FIRST)
    old = contents(tmp_path)

    def stop(done, total):
        if done > 12:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(film, tmp_path / name, CHANGED, stop)
    assert old.items() <= contents(tmp_path).items()
    assert run(film, tmp_path / name, CHANGED)[1] == list(range(8, 16))
    last = sorted(tmp_path.glob(name.replace("####", "*")))[-1]
    last.write_bytes(last.read_bytes()[:-40] + bytes(40))
    assert 23 in run(film, tmp_path / name, FIRST)[1]
    assert contents(tmp_path) == old


def test_the_command_takes_decisions_and_a_matte_and_never_writes_on_the_matte(
    film, tmp_path, capsys
):
    matte = np.zeros((24, 48, 64), np.uint8)
    matte[2, 5:9, 5:9] = 255
    path = films.save(tmp_path / "matte.mkv", matte)
    CHANGED.save(tmp_path / "d.json")
    flags = ["--engine=fast", *films.OFF_FLAGS, f"--decisions={tmp_path}/d.json", f"--matte={path}"]
    assert not main(["restore", str(film), str(tmp_path / "out.mkv"), *flags])
    changed = (films.load(tmp_path / "out.mkv") != films.load(film)).any((1, 2))
    assert changed[8:].nonzero()[0].tolist() == [2, 3]
    assert record.read(tmp_path / "out.mkv.ofr.json")["frames"][2]["repairs"]
    assert main(["restore", str(film), str(path), *flags, "--overwrite"])
    assert "never written to" in capsys.readouterr().err
    films.save(path, matte[::-1].copy())
    settings = films.OFF | {"matte": path}
    assert len(run(film, tmp_path / "out.mkv", CHANGED, settings=settings)[1]) == 24


def test_decisions_past_the_end_are_refused_or_noted(film, tmp_path):
    late = Decisions(added_cuts=[2400])
    assert any(
        "frame 2400 lies after" in n for n in run(film, tmp_path / "o.mkv", late)[0]["notes"]
    )
    (tmp_path / "in").mkdir()
    for number, frame in enumerate(films.reel([3])):
        cv2.imwrite(str(tmp_path / "in" / f"f{number}.png"), frame)
    with pytest.raises(SettingError, match="frame 2400 lies after the film's last frame, 2"):
        run(tmp_path / "in", tmp_path / "out", late)
    with pytest.raises(MediaError, match="the matte has 3 frames, the film 2"):
        shutil.copytree(tmp_path / "in", tmp_path / "ir")
        (tmp_path / "in" / "f2.png").unlink()
        run(tmp_path / "in", tmp_path / "out", None, settings={"matte": tmp_path / "ir"})


def test_a_batch_finds_the_file_that_is_named_after_each_film(tmp_path):
    names = """a.mkv a.mkv.decisions.json b.mov b.decisions.json c.mov c.mp4 c.decisions.json d.mkv
        reel/f1.png reel/f2.png reel.decisions.json ../out/d.mkv.ofr-decisions.json"""
    for name in names.split():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).touch()
    tree = survey(tmp_path / "in", tmp_path / "out", None)
    assert {item.source.name: item.decisions and item.decisions.name for item in tree.items} == {
        "a.mkv": "a.mkv.decisions.json",
        "b.mov": "b.decisions.json",
        "c.mov": None,
        "c.mp4": None,
        "d.mkv": "d.mkv.ofr-decisions.json",
        "f1.png": "reel.decisions.json",
    }
    assert [path.name for path in tree.ignored] == ["c.decisions.json"]
    with pytest.raises(SettingError, match="--decisions is for one film, and the batch has 6"):
        restore_folder(tmp_path / "in", tmp_path / "out", decisions=FIRST)


def test_a_batch_follows_each_films_decisions(film, tmp_path):
    sources, outputs = tmp_path / "in", tmp_path / "out"
    sources.mkdir()
    for name in "abc":
        shutil.copy(film, sources / f"{name}.mkv")
    CHANGED.save(sources / "a.mkv.decisions.json")
    (sources / "c.mkv.decisions.json").write_text("{,}")

    def batch():
        return restore_folder(sources, outputs, engine="fast", workers=1, threads=1, **films.OFF)

    first = batch()
    assert [outcome.status for outcome in first] == ["restored", "restored", "failed"]
    assert "c.mkv.decisions.json, line 1" in first[2].error
    assert json.loads((outputs / "a.mkv.ofr.json").read_text())["decisions"] == CHANGED.to_dict()
    assert (films.load(outputs / "b.mkv") == films.load(film)).all()
    approved = replace(CHANGED, shots=[*CHANGED.shots, Shot((0, 24), approved_by="A")])
    approved.save(sources / "a.mkv.decisions.json")
    CHANGED.save(sources / "b.mkv.decisions.json")
    second = batch()
    assert second[0].status == "skipped" and "with other decisions" in second[1].error
