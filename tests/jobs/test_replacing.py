"""What a job may replace or delete, and what is left if it is stopped while it does so."""

import errno
import json
import os
import shutil
from itertools import count
from pathlib import Path

import pytest
from support import films
from support.mishaps import (
    KILLED,
    REFUSED,
    interrupt,
    pictures_in,
    record_of,
    recorded_frames,
    run_until,
    scan,
    zero,
)

from ofr_sdk import MediaError, OfrError, Restorer
from ofr_sdk.cli import main


@pytest.fixture(scope="module")
def copy():
    return films.copier(1).restore_file


@pytest.fixture
def reel(tmp_path):
    return scan(tmp_path / "in", 86400, 6)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_range_replaces_its_own_frames_and_the_record_describes_the_reel(restorer, film, out):
    films.copier().restore_file(film, out, codec="png", masks=True)
    before = pictures_in(out)
    made = restorer.restore_file(film, out, codec="png", frames=(2, 4), overwrite=True, masks=True)
    changed = [name for name, picture in pictures_in(out).items() if picture != before[name]]
    assert changed == ["film_0000002.png", "film_0000003.png"]
    assert recorded_frames(out) == list(before)
    assert made == record_of(out)
    assert (made["settings"]["frames"], made["settings"]["dirt"]) == ([0, None], 0)
    assert [(run["ranges"], run["settings"]["dirt"]) for run in made["other_runs"]] == [
        ([[2, 4]], 1)
    ]
    assert {".ofr-masks.mkv", ".2-4.ofr-masks.mkv"} < made["sidecars"].keys()
    with pytest.raises(MediaError, match="frames 2:4 were made with another"):
        films.copier().restore_file(film, out, codec="png", masks=True)
    made = films.copier().restore_file(
        film, out, codec="png", frames=(1, 5), overwrite=True, masks=True
    )
    assert (made["other_runs"], pictures_in(out)) == ([], before)
    assert not Path(f"{out}.2-4.ofr-masks.mkv").exists()


def test_ranges_add_up_to_a_reel(copy, reel, out):
    for frames in (4, None), (0, 2), (2, 4):
        copy(reel, out, frames=frames)
    assert recorded_frames(out) == list(pictures_in(reel))
    with pytest.raises(MediaError, match="this job has made it"):
        copy(reel, out)


def test_a_range_does_not_vouch_for_damaged_frames_around_it(copy, reel, out):
    copy(reel, out)
    zero(out / "s_0086405.png")
    with pytest.raises(MediaError, match=r"86405.png: it is not as the reel's record"):
        copy(reel, out, frames=(2, 4), overwrite=True)
    copy(reel, out, frames=(5, 6), overwrite=True)
    assert recorded_frames(out) == list(pictures_in(reel))


@pytest.mark.parametrize("name", ["", "s_%07d.png"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_reels_with_one_pattern_share_a_folder(copy, tmp_path, out, name, overwrite):
    stray, wanted = pictures_in(scan(out, 1921, 1, name="s_{}.png")), {}
    for first in 86400, 172800, 259200:
        shutil.rmtree(tmp_path / "in", ignore_errors=True)  # so that even the path is the same
        copy(scan(tmp_path / "in", first, 3), out / name, overwrite=overwrite)
        wanted |= pictures_in(tmp_path / "in")
    copy(tmp_path / "in", out / name, overwrite=True)
    assert pictures_in(out) == wanted | stray
    assert recorded_frames(out) == list(wanted)


def test_a_shorter_film_removes_only_the_frames_that_the_record_lists(copy, reel, out, tmp_path):
    copy(reel, out)
    scan(out, 86405, 2, seed=5)  # one retouched, and one that was never ours
    copy(scan(tmp_path / "short", 86400, 3, seed=1), out / "s_%07d.png", overwrite=True)
    assert [name[-5] for name in pictures_in(out)] == list("01256")
    assert len(recorded_frames(out)) == 3


def test_a_reel_that_overlaps_another_does_not_delete_it(copy, reel, out, tmp_path):
    copy(reel, out)
    with pytest.raises(MediaError, match="leave 4 of its frames"):
        copy(scan(tmp_path / "next", 86404, 6), out, overwrite=True)
    assert pictures_in(out) == pictures_in(reel)


def test_new_frames_never_join_the_source(copy, reel):
    with pytest.raises(MediaError, match="this is the source"):
        copy(reel, reel / "s_%09d.png", overwrite=True)
    assert len(list(reel.iterdir())) == 6


def test_a_file_that_only_looks_like_evidence_is_left_alone(copy, reel, tmp_path):
    mine = tmp_path / "a.mkv.ofr-report.html"
    mine.write_text("mine")
    with pytest.raises(MediaError, match=r"report\.html: it exists"):
        copy(reel, tmp_path / "a.mkv", report=True)
    copy(reel, tmp_path / "a.mkv", overwrite=True)
    assert mine.read_text() == "mine"


def test_a_record_cannot_name_files_outside_its_folder(copy, reel, out):
    made = copy(reel, out)
    made["frames"].append(made["frames"][0] | {"index": 6, "file": "../in/s_0086400.png"})
    Path(f"{out}.ofr.json").write_text(json.dumps(made))
    with pytest.raises(MediaError, match="the record is damaged"):
        copy(reel, out)


@pytest.mark.parametrize("error", [None, OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("case", ["new", "shorter", "range"])
def test_a_stop_at_any_step_leaves_a_reel_whole_or_marked(copy, tmp_path, case, error):
    old, new = scan(tmp_path / "old", 0, 3), scan(tmp_path / "in", 0, 2, seed=1)
    options = {"overwrite": case != "new", "frames": (0, 2 if case == "range" else None)}
    if case == "range":
        scan(new, 2, 1)
    wanted = (pictures_in(old) if case == "range" else {}) | dict([*pictures_in(new).items()][:2])
    marks = 0
    for step in count():
        out = tmp_path / f"{step}/out"
        if case != "new":
            copy(old, out)
        before = pictures_in(out)
        status = run_until(step, lambda out=out: copy(new, out, **options), error)
        if any(out.glob("*.ofr-unfinished")):
            marks += 1
            with pytest.raises(MediaError, match="unfinished"):
                copy(out, tmp_path / "access.mkv")
        else:
            assert pictures_in(out) in (before, wanted)
            assert recorded_frames(out) == list(pictures_in(out))
        if status:
            copy(new, out, **options)
        assert pictures_in(out) == wanted
        assert recorded_frames(out) == list(wanted)
        if status:
            assert not [
                p for p in out.parent.rglob("*") if p.suffix in (".ofr-work", ".ofr-unfinished")
            ]
        elif marks:
            break


def test_a_file_that_took_the_name_after_a_failed_move_is_not_replaced(copy, reel, tmp_path):
    for step in count():
        output = tmp_path / f"{step}.mkv"
        if run_until(step, lambda output=output: copy(reel, output)) != KILLED:
            break
        output.write_text("precious")
        with pytest.raises(MediaError, match="it exists"):
            copy(reel, output)
        assert output.read_text() == "precious"
    assert step > 5


def test_a_video_that_cannot_be_replaced_keeps_its_record(copy, reel, tmp_path):
    for step in count():
        output = tmp_path / f"{step}.mkv"
        old, before = copy(reel, output, masks=True), output.read_bytes()
        again = lambda output=output: copy(reel, output, fps=18, overwrite=True)  # noqa: E731
        assert run_until(step, again, OSError(errno.EIO, "Input/output error")) in (0, REFUSED)
        if output.read_bytes() != before:
            break
        assert record_of(output) == old
        assert Path(f"{output}.ofr-masks.mkv").exists()


def test_frames_move_whole_to_another_disk(copy, reel, out, monkeypatch):
    out.mkdir()
    replace = Path.replace

    def within_one_folder(old, new):
        if old.parent != new.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(old, new)

    monkeypatch.setattr(Path, "replace", within_one_folder)
    copy(reel, out)
    assert sorted(p.name for p in out.iterdir()) == recorded_frames(out) == list(pictures_in(reel))


@pytest.mark.parametrize(
    ("first", "second"), [("", "s_%07d.png"), ("s_%07d.png", ""), ("s_#######.png", "s_%07d.png")]
)
def test_frames_have_one_writer_however_they_are_named(copy, reel, out, first, second):
    def second_job(done, total):
        with pytest.raises(MediaError, match="another job"):
            copy(reel, out / second, overwrite=True)

    out.mkdir()
    copy(reel, out / first, progress=second_job)
    assert recorded_frames(out) == list(pictures_in(reel))


def test_another_reel_or_a_preview_costs_no_unfinished_work(restorer, film, copy, reel, out):
    interrupt(restorer, film, out, 25)
    copy(reel, out)
    copy(film, out, frames=(0, 2))
    seen = []
    restorer.restore_file(film, out, overwrite=True, progress=lambda done, _: seen.append(done))
    assert seen[:2] == [10, 20]


def test_a_refusal_says_why_the_output_is_not_this_jobs(copy, reel, tmp_path):
    output = tmp_path / "out.mkv"
    copy(reel, output)
    fast = Restorer("fast", **films.OFF).restore_file
    for why, attempt in {
        "with another engine, dart": lambda: fast(reel, output),
        "with fps unset, not 18": lambda: copy(reel, output, fps=18),
        "from other frames": lambda: copy(reel, output, frames=(1, 3)),
        "from another source": lambda: copy(scan(tmp_path / "b", 86400, 6, seed=1), output),
        "has changed since": lambda: zero(output) or copy(reel, output),
        "no record lists it": lambda: os.remove(f"{output}.ofr.json") or copy(reel, output),  # noqa: PTH107
    }.items():
        with pytest.raises(MediaError, match=f"it exists; --overwrite replaces it .*{why}"):
            attempt()


def test_long_names_work_or_are_refused_at_once(copy, reel, tmp_path):
    for name in "a" * 238 + ".mkv", "b" * 242 + ".mkv", "c" * 242:
        for overwrite in False, True:
            copy(reel, tmp_path / name, overwrite=overwrite)
    for name, options in ("d" * 238 + ".mkv", {"masks": True}), ("e" * 250 + ".mkv", {}):
        with pytest.raises(OfrError, match="too long"):
            copy(reel, tmp_path / name, progress=lambda *_: pytest.fail("it began"), **options)


def test_a_dash_is_never_a_folder(reel, tmp_path, monkeypatch, capfdbinary):
    monkeypatch.chdir(tmp_path)
    main(["restore", str(reel), "-", *films.OFF_FLAGS])
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
