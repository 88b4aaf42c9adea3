import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from skimage.metrics import structural_similarity
from support.training import panning, write_frames, write_video

from ofr_sdk.cli import main
from ofr_sdk.training.evaluation.metrics import ssim


def scores(capsys, *arguments):
    assert main(["evaluate", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("noise", [0, 0.02, 0.3])
def test_ssim_agrees_with_scikit_image(noise):
    truth = panning()[0, ..., 0] / 255
    picture = truth + np.random.default_rng(0).normal(0, noise, truth.shape)
    expected = structural_similarity(
        picture, truth, data_range=1, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(picture, truth) == pytest.approx(expected, abs=1e-9)


def test_known_errors_give_known_scores(tmp_path, capsys):
    clean = panning(5).clip(20, 235)
    for name, offsets in {
        "steady": [5] * 5,
        "flickers": [5, -5, 5, -5, 5],
        "same": [0] * 5,
    }.items():
        write_frames(tmp_path / "truth" / name, clean)
        changed = (clean + np.reshape(offsets, (5, 1, 1, 1))).astype(np.uint8)
        write_video(tmp_path / "out" / f"{name}.mkv", changed)
    found = scores(capsys, tmp_path / "out", tmp_path / "truth")
    rows = {row.pop("name"): row for row in found["clips"]}
    assert rows["same"] == pytest.approx({"psnr": 100, "ssim": 1, "flicker": 0})
    assert rows["steady"]["psnr"] == pytest.approx(20 * np.log10(255 / 5), abs=1e-3)
    assert rows["steady"]["flicker"] == pytest.approx(0, abs=1e-3)
    assert rows["flickers"]["flicker"] == pytest.approx(10, abs=1e-3)
    assert found["mean"]["flicker"] == pytest.approx(10 / 3, abs=1e-3)
    assert main(["evaluate", str(tmp_path / "out"), str(tmp_path / "truth")]) == 0
    assert capsys.readouterr().out.splitlines()[2].split() == [
        "100.0000",
        "1.0000",
        "0.0000",
        "same",
    ]


def test_depth_and_range_do_not_count_as_error(tmp_path, capsys):
    deep = write_frames(tmp_path / "deep", panning().astype(np.uint16) * 257, "{}.tif")
    limited = write_video(tmp_path / "limited.mkv", panning(), pixels="yuv444p")
    assert scores(capsys, limited, deep)["mean"]["psnr"] > 54


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a short", "its truth ends after 3 frames"),
        ("short a", "it ends after 3 frames"),
        ("a small", "80x72 and its truth 80x40"),
        ("a", "psnr needs the clean films"),
        ("a a --metrics pnsr", "unknown metric 'pnsr'"),
        ("a a --metrics lpips", "pip install pyiqa"),
        ("a gone", "gone: no such"),
    ],
)
def test_bad_input_is_explained(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pyiqa", None)
    for name, clip in {"a": panning(4), "short": panning(3), "small": panning(4, 40)}.items():
        write_frames(tmp_path / name, clip)
    assert main(["evaluate", *arguments.split()]) == 1
    assert message in capsys.readouterr().err


def test_pyiqa_gets_rgb_in_unit_range_and_the_truth_only_where_it_takes_one(
    tmp_path, monkeypatch, capsys
):
    """pyiqa's licence keeps it out of the test environment, so its one call is stood in for."""
    metrics = {"lpips": lambda x, truth: (x - truth).mean(), "niqe": lambda x: x[0, 0].mean()}
    monkeypatch.setitem(sys.modules, "pyiqa", SimpleNamespace(create_metric=metrics.get))
    red = write_frames(tmp_path / "red", np.full((2, 16, 16, 3), (255, 0, 0), np.uint8))
    black = write_frames(tmp_path / "black", np.zeros((2, 16, 16), np.uint8))
    found = scores(capsys, red, black, "--metrics", "LPIPS, niqe")["mean"]
    assert found == pytest.approx({"lpips": 1 / 3, "niqe": 1})
    assert scores(capsys, black, "--metrics", "niqe")["mean"] == {"niqe": 0}
