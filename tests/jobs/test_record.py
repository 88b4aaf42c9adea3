"""The record's format, the checksums of a sequence's files, and a film's history."""

import json
import shutil
import subprocess
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import films
from support.mishaps import record_of, scan, sha256, zero

from ofr_sdk import MediaError
from ofr_sdk.jobs import record
from ofr_sdk.jobs.checksums import Checksums
from ofr_sdk.jobs.holdings import holding_of


@pytest.fixture(scope="module")
def copy():
    return films.copier().restore_file


@pytest.mark.parametrize("label", ["out", "out/f_%04d.png"])
@pytest.mark.parametrize("name", ["s_{}.png", "a b\\c\né\udcff_{}.png"])
def test_sha256sum_checks_a_sequence(copy, tmp_path, label, name):
    made = copy(scan(tmp_path / "in", 1, 3, name=name), tmp_path / label)
    sums = Path(f"{tmp_path / label}.ofr.sha256")

    def check():
        return subprocess.run(["sha256sum", "-c", sums.name], cwd=sums.parent, capture_output=True)

    assert (check().returncode, check().stdout.count(b": OK\n")) == (0, 3)
    assert holding_of(tmp_path / label).record == made
    zero(tmp_path / "out" / made["frames"][1]["file"])
    assert check().stdout.count(b": FAILED\n") == 1


def test_checksums_do_not_depend_on_the_threads(tmp_path):
    files = sorted(scan(tmp_path, 0, 40).iterdir())
    assert Checksums(1).of_each(files) == Checksums(4).of_each(files) == list(map(sha256, files))


def test_an_access_copy_leads_back_to_the_scan(copy, tmp_path):
    names = "master", "prores.mov", "access.mp4"
    master = copy(scan(tmp_path / "scan", 1, 3), tmp_path / names[0], codec="tiff")
    for old in tmp_path.glob("master*"):  # the chain outlives a move
        old.rename(tmp_path / f"moved-{old.name}")
    prores = copy(tmp_path / "moved-master", tmp_path / names[1])
    access = copy(tmp_path / names[1], tmp_path / names[2])
    assert master["history"] == []
    chain = [*access["history"], access]
    assert [Path(link["output"]["path"]).name for link in chain] == list(names)
    assert [link["source"] for link in chain[:2]] == [master["source"], prores["source"]]
    assert [a["output"]["sha256"] for a in chain[:2]] == [b["source"]["sha256"] for b in chain[1:]]
    assert record_of(tmp_path / names[2]) == access


def test_a_record_that_does_not_match_its_film_is_not_carried(copy, tmp_path):
    copy(scan(tmp_path / "scan", 1, 3), tmp_path / "master")
    scan(tmp_path / "master", 2, 1, seed=1)
    made = copy(tmp_path / "master", tmp_path / "access.mkv")
    assert made["history"] == []
    assert "not as master.ofr.json describes it" in made["notes"][-1]


def test_the_head_is_read_without_the_rows(unbroken, tmp_path):
    path, made = Path(shutil.copy(f"{unbroken[0]}.ofr.json", tmp_path)), dict(unbroken[1])
    del made["frames"]
    path.write_bytes(path.read_bytes()[:-500])
    assert record.head(path) == made
    with pytest.raises(MediaError, match="damaged"):
        record.read(path)
    path.write_text(json.dumps(unbroken[1]))  # as another program may have saved it
    assert record.head(path) == made
    path.write_text('{"format_version": 3}')
    with pytest.raises(MediaError, match="newer"):
        record.head(path)


def places(value, way=()):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield (*way, key)
            yield from places(value[key], (*way, key))


@pytest.fixture(scope="module")
def patched(copy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("patched")
    copy(scan(folder / "in", 0, 3), folder / "out", masks=True)
    copy(folder / "in", folder / "out", frames=(0, 1), fps=18, overwrite=True)
    return folder


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.data(), st.sampled_from([None, -1, 1, 10**30, "", "\0", [], {}, [[]], ...]))
def test_no_record_gives_a_traceback(copy, patched, tmp_path_factory, data, junk):
    folder = shutil.copytree(patched, tmp_path_factory.mktemp("junk"), dirs_exist_ok=True)
    made = record_of(folder / "out")
    *way, key = data.draw(st.sampled_from(list(places(made))))
    if junk is ...:
        del reduce(getitem, way, made)[key]
    else:
        reduce(getitem, way, made)[key] = junk
    (folder / "out.ofr.json").write_text(json.dumps(made))
    with pytest.raises(MediaError, match="it exists"):
        copy(folder / "in", folder / "out", masks=True)
    copy(folder / "out", folder / "access.mkv")
    try:
        copy(folder / "in", folder / "out", frames=(1, 2), overwrite=True)
    except MediaError as error:
        assert str(folder) in str(error)
    assert len(list(folder.glob("out/*.png"))) == 3


def test_a_record_with_damaged_decisions_is_named_and_can_be_replaced(tmp_path):
    source, output, copy = (
        scan(tmp_path / "in", 0, 2),
        tmp_path / "out",
        films.copier().restore_file,
    )
    damaged = copy(source, output) | {"decisions": {"cuts": 3}}
    (tmp_path / "out.ofr.json").write_text(json.dumps(damaged))
    with pytest.raises(MediaError, match=r"out\.ofr\.json: the record is damaged"):
        copy(source, output)
    assert copy(source, output, overwrite=True)["decisions"] is None
