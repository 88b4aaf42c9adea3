"""Checkpoints that would cost far more than their size, or whose settings make no sense."""

import json
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from ofr_sdk.errors import CheckpointError
from ofr_sdk.training import checkpoint
from ofr_sdk.training.weights import limits

GOOD = Path(__file__).parents[1] / "support" / "stored" / "dart-0.3.0.safetensors"


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize(
    "change",
    [
        {"config": {"width": 10**5}},
        {"config": {"width": 10**12}},
        {"config": {"width": 10**30}},
        {"config": {"width": -4}},
        {"config": {"width": 0}},
        {"config": {"width": "16"}},
        {"config": {"head_blocks": 10**9}},
        {"config": {"separable": "no"}},
        {"config": [1]},
        {"corrector": {"width": 10**6}},
        {"provenance": 7},
        {"size": "paper", "config": {"model": "rtn", "groups": 10**7}},
        {"size": "paper", "config": {"model": "rtn", "flow_iterations": 10**9}},
    ],
    ids=str,
)
def test_absurd_settings_are_refused_in_one_line(tmp_path, change):
    with safe_open(GOOD, "pt") as file:
        header = json.loads(file.metadata()["ofr"])
    if change.keys() == {"config"} and isinstance(change["config"], dict):
        change = {"config": header["config"] | change["config"]}
    save_file(load_file(GOOD), tmp_path / "odd", {"ofr": json.dumps(header | change)})
    with pytest.raises(CheckpointError, match=r"^\S*odd[^\n]*$"):
        checkpoint.load(tmp_path / "odd")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: {"w": torch.zeros(2**22)}, "it holds 16 MiB"),
        (lambda: {"w": torch.zeros(1).expand(2**40)}, "it holds 4194304 MiB"),
        (lambda: {"note": " " * 9 * limits.MIB}, "its pickle is over"),
    ],
)
def test_a_small_pth_that_stands_for_much_is_refused(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(limits, "MAX_BYTES", 10 * limits.MIB)
    torch.save(content(), tmp_path / "plain.pth")
    with (
        zipfile.ZipFile(tmp_path / "plain.pth") as plain,
        zipfile.ZipFile(tmp_path / "small.pth", "w", zipfile.ZIP_DEFLATED) as small,
    ):
        for name in plain.namelist():
            small.writestr(name, plain.read(name))
    assert (tmp_path / "small.pth").stat().st_size < 50_000
    with pytest.raises(CheckpointError, match=rf"small\.pth: {message}"):
        checkpoint.load(tmp_path / "small.pth")
