"""The record, and the mask and comparison videos."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from support import films
from support.ffmpeg import Probe, pictures


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def details(restorer, film):
    return list(restorer.process(films.load(film), details=True))


def test_the_record_tells_what_was_done(restorer, film, unbroken, details):
    output, record = unbroken
    assert json.loads(output.with_name("out.mkv.ofr.json").read_text()) == record
    assert (record["source"]["sha256"], record["output"]["sha256"]) == (
        sha256(film),
        sha256(output),
    )
    assert (record["engine"]["sha256"], record["engine"]["backend"]) == (
        restorer.engine.sha256,
        "cpu",
    )
    assert {"ofr-sdk", "av", "ffmpeg", "onnxruntime"} <= record["versions"].keys()
    assert (record["format_version"], record["settings"]["grain"]) == (2, restorer.strengths.grain)
    assert record["cuts"] == [10, 20, 30]
    assert np.array_equal(films.load(output), [item.frame for item in details])
    for name in "repaired_area", "flicker_gain", "flicker_offset":
        values = [row[name] for row in record["frames"]]
        assert values == pytest.approx([getattr(item, name) for item in details], abs=1e-5)
        assert np.ptp(values) > 0


def test_the_mask_video_holds_the_masks_exactly(unbroken, details):
    video = pictures(unbroken[0].with_name("out.mkv.ofr-masks.mkv"), "rgb24", (48, 64, 3))
    assert video.any()
    assert np.array_equal(video[..., :2], [item.masks.transpose(1, 2, 0) for item in details])


def test_the_comparison_has_the_source_on_the_left(film, unbroken):
    path = unbroken[0].with_name("out.mkv.ofr-compare.mp4")
    halves = np.split(pictures(path, shape=(48, 128)).astype(int), 2, axis=2)
    errors = [[np.abs(half - films.load(p)).mean() for p in (film, unbroken[0])] for half in halves]
    assert np.argmin(errors, axis=1).tolist() == [0, 1]
    assert Probe(path).times == pytest.approx(Probe(film).times, abs=0.001)


def test_evidence_of_a_replaced_output_goes_with_it(film, unbroken, tmp_path):
    shutil.copytree(unbroken[0].parent, tmp_path / "out")
    films.copier().restore_file(film, tmp_path / "out/out.mkv", overwrite=True)
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == ["out.mkv", "out.mkv.ofr.json"]
