import json
import shlex
import sys

import cv2
import numpy as np

from ofr_sdk.cli import main


def test_the_demo_shows_a_smoother_picture_and_keeps_an_earlier_one(tmp_path, capsys):
    assert main(["demo", str(tmp_path), "--engine", "fast"]) == 0
    before, kept, after = np.hsplit(cv2.imread(str(tmp_path / "before-after.png"), 0), 3)
    assert cv2.norm(kept, before) < cv2.norm(after, before)
    assert cv2.Laplacian(after, cv2.CV_32F).std() < 0.8 * cv2.Laplacian(before, cv2.CV_32F).std()
    assert main(["demo", str(tmp_path)]) == 1
    assert "damaged.mkv exists" in capsys.readouterr().err


def test_the_benchmark_runs_each_interface_beside_a_peer(tmp_path):
    copy = shlex.join([sys.executable, "-c", "import shutil, sys; shutil.copy(*sys.argv[1:])"])
    options = ["--film=64x48x6", "--engine=fast", "--compare", copy + " {in} {out}"]
    suites = ["cli", "api", "stages", "batch", "length", "transcode"]
    assert main(["bench", *suites, *options, "--json", str(tmp_path / "rows.json")]) == 0
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert {row["suite"] for row in rows} == set(suites)
    assert [row["what"] for row in rows[:2]] == ["peer", "fast"]
    assert np.isclose(rows[1]["x peer"], rows[1]["fps"] / rows[0]["fps"])
    assert {"warp", "fuse", "flow", "flicker"} < rows[4].keys()


def test_a_peer_that_fails_is_reported(capsys):
    assert main(["bench", "cli", "--film=32x32x2", "--compare", "false {in} {out}"]) == 1
    assert "failed" in capsys.readouterr().err
