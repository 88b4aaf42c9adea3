"""A batch that release 0.3.0 finished, with `ofr batch in out --masks`: records of format 1."""

import shutil
from pathlib import Path

import pytest
from support import films
from support.mishaps import pictures_in, record_of, recorded_frames, scan, zero

from ofr_sdk import Engine, MediaError, Restorer
from ofr_sdk.batches.tree import survey
from ofr_sdk.batches.workers import Result, Worker
from ofr_sdk.jobs.holdings import holding_of
from ofr_sdk.jobs.options import Options

STORED = Path(__file__).parents[1] / "support" / "stored"
OLD_ENGINE = STORED / "dart-0.3.0.ofr"
REEL = "out/reel/s_#######.png"


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(STORED / "batch-0.3.0", tmp_path / "moved")


def rerun(root, restorer, overwrite=False, **settings):
    """The result for each item, from a worker in this process."""
    worker = Worker(settings, Options(masks=True, overwrite=overwrite))
    worker._restorer = restorer
    return [worker.complete(item, False) for item in survey(root / "in", root / "out", None).items]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("overwrite", [False, True])
def test_with_its_own_engine_it_is_finished(root, overwrite):
    before = contents(root)
    assert rerun(root, Restorer(OLD_ENGINE, backend="cpu"), overwrite) == [Result(None)] * 2
    assert contents(root) == before


def test_a_newer_shipped_engine_redoes_it_only_on_request(root):
    newer = Engine.load(STORED / "fast-0.3.0.ofr")
    newer.name = "dart"
    restorer = Restorer(newer, backend="cpu", grain=0)  # as if that were its own strength
    before, results = contents(root), rerun(root, restorer)
    assert (
        results == [Result(None, "by the dart engine of release 0.3.0; --overwrite redoes it")] * 2
    )
    with pytest.raises(MediaError, match=r"with grain 1\.0, not 0\.0"):
        rerun(root, restorer, grain=0)
    assert contents(root) == before
    assert [result.frames for result in rerun(root, restorer, overwrite=True)] == [4, 4]
    assert len(recorded_frames(root / "out/reel")) == 4


def test_a_damaged_frame_is_noticed(root):
    zero(root / "out/reel/s_0086401.png")
    with pytest.raises(MediaError, match="has changed since"):
        rerun(root, Restorer(OLD_ENGINE, backend="cpu"))
    with pytest.raises(MediaError, match="restore the whole of it"):
        films.copier().restore_file(root / "in/reel", root / REEL, frames=(2, 3), overwrite=True)


def test_a_range_joins_its_reel(root):
    old, before = record_of(root / REEL), pictures_in(root / "out/reel")
    assert list(holding_of(root / REEL).files) == list(before)
    copy = films.copier().restore_file
    made = copy(root / "in/reel", root / "out/reel", frames=(2, 3), overwrite=True)
    assert recorded_frames(root / "out/reel") == list(before)
    assert (made["engine"], made["versions"]) == (old["engine"], old["versions"])
    assert made["other_runs"][0]["ranges"] == [[2, 3]]
    assert ".ofr-masks.mkv" in made["sidecars"]


def test_its_reel_is_kept_beside_another_and_replaced_by_a_shorter(root, tmp_path):
    copy, old = films.copier().restore_file, record_of(root / REEL)
    copy(scan(tmp_path / "next", 172800, 2), root / REEL, overwrite=True)
    assert (record_of(root / REEL), len(pictures_in(root / "out/reel"))) == (old, 6)
    shutil.rmtree(tmp_path / "next")
    copy(scan(tmp_path / "next", 86400, 3), root / REEL, overwrite=True)
    assert len(recorded_frames(root / "out/reel")) == len(pictures_in(root / "out/reel")) == 5


@pytest.mark.parametrize(("source", "label"), [("out/film.mkv",) * 2, ("out/reel", REEL)])
def test_its_records_become_history(root, tmp_path, source, label):
    made = films.copier().restore_file(root / source, tmp_path / "access.mp4")
    assert [link["source"] for link in made["history"]] == [record_of(root / label)["source"]]


def test_its_results_are_not_taken_for_scans(root):
    assert len(survey(root, root / "access", None).results) == 2
    assert len(survey(root / "out", root / "access", None).items) == 2
