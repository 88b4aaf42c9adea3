"""Every container that the authors write, and ours."""

import argparse
import collections
import json
import os
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import reference

from ofr_sdk.errors import CheckpointError, SettingError
from ofr_sdk.training import checkpoint
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig
from ofr_sdk.training.networks.anchor.judge import Judge, JudgeConfig
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig
from ofr_sdk.training.networks.recurrent.mgfrofr import Mgfrofr, MgfrofrConfig

_tensors = cache(reference.tensors)


def tensors(name, prefix=""):
    return {prefix + key: value for key, value in _tensors(name).items()}


def saved(content, folder, name="weights.pth", **options):
    torch.save(content, folder / name, **options)
    return folder / name


def same(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


@pytest.fixture(scope="module")
def raft(tmp_path_factory):
    return reference.write_checkpoint("raft", tmp_path_factory.mktemp("raft"))


@pytest.fixture(scope="module")
def dart(tmp_path_factory):
    path = tmp_path_factory.mktemp("dart") / "dart.safetensors"
    save_file(tensors("dart"), path)
    return path


class Settings(dict):
    """Like Lightning's AttributeDict."""


class Metrics(list):
    pass


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_dart_in_each_container(dart, tmp_path):
    lightning = {
        "state_dict": tensors("dart", "net.") | {"discriminator.conv.0.weight": torch.ones(1)},
        "hyper_parameters": Settings(
            data=Path("reds"), more=argparse.Namespace(rate=np.float64(1))
        ),
        "callbacks": [Metrics([1, 2]), collections.defaultdict(list, best=[np.arange(3)])],
        "hook": Touch(tmp_path / "ran"),
    }
    expected = checkpoint.load(dart)
    assert expected.config == PaperConfig.of("dart")
    same(checkpoint.load(saved(tensors("dart"), tmp_path)), expected)
    same(checkpoint.load(saved(lightning, tmp_path, "last.ckpt")), expected)
    assert not (tmp_path / "ran").exists()


def test_mgfrofr_says_what_it_needs(raft, tmp_path):
    path = saved({"params": tensors("mgfrofr")}, tmp_path)
    with pytest.raises(SettingError, match=r"--flow-checkpoint.*--fusion"):
        checkpoint.load(path)
    with pytest.raises(SettingError, match="--fusion"):
        checkpoint.load(path, raft)
    with pytest.raises(CheckpointError, match="give it as --flow-checkpoint"):
        checkpoint.load(raft)
    with pytest.raises(CheckpointError, match=r"does not fit RAFT; missing: fnet\.conv1\.weight"):
        checkpoint.load(path, path, "max")


def test_mgfrofr_takes_its_average_and_either_raft(raft, dart, tmp_path):
    averaged = tensors("mgfrofr", "module.")
    stale = {key: value + 1 for key, value in averaged.items()}
    path = saved({"params": stale, "params_ema": averaged}, tmp_path)
    network = checkpoint.load(path, raft, "max")
    assert network.config == PaperConfig.of("mgfrofr", fusion="max")
    assert network.head[0].weight.equal(averaged["module.concate.weight"])
    same(checkpoint.load(path, dart, "max"), network)


def test_mambaofr_from_the_mgfrofr_repository_gets_its_raft_variant(raft, tmp_path):
    content = {key: t for key, t in tensors("mgfrofr").items() if not key.startswith("mgfe.")}
    network = checkpoint.load(saved({"params": content}, tmp_path), raft)
    assert (network.model, network.mgfe) == ("mambaofr", None)
    later = tensors("raft")["cnet.layer3.0.downsample.1.running_var"]
    assert network.raft.cnet.layer3[0].norm1.running_var.equal(later)


@pytest.mark.parametrize("name", ["mambaofr", "rtn"])
def test_a_file_keeps_its_own_raft(name, raft, tmp_path):
    moved = {"spynet.cnet.norm1.running_mean": torch.full((64,), 7.0)}
    network = checkpoint.load(saved({"netG": tensors(name) | moved}, tmp_path), raft)
    assert network.config == PaperConfig.of(name)
    assert (network.raft.cnet.norm1.running_mean == 7).all()


def test_darts_ablations_are_detected(tmp_path):
    def detected(drop, added):
        kept = {key: t for key, t in tensors("dart").items() if not re.search(drop, key)}
        return checkpoint.load(saved(kept | added, tmp_path)).config

    def gate(layers):
        return {
            f"{side}_Aggregation.masknet.net.{name}.{part}": torch.ones(shape[:size])
            for side in ("Forward", "Backward")
            for name, shape in layers.items()
            for part, size in (("weight", 4), ("bias", 1))
        }

    norms = {key: t for key, t in tensors("rtn").items() if re.search(r"blocks\.\d\.norm", key)}
    assert detected("adaLN|condition_encoder", norms) == PaperConfig.of("dart", conditioning=False)
    narrow = {"stem.0": (16, 33, 3, 3), "fuse.0": (16, 48, 1, 1), "fuse.2": (1, 16, 3, 3)}
    narrow |= {f"branch_d{rate}.0": (16, 16, 3, 3) for rate in (1, 2, 3)}
    assert detected("masknet", gate(narrow)) == PaperConfig.of("dart", mask_feedback=False)
    plain = gate({"0": (17, 34, 3, 3), "2": (1, 17, 3, 3)})
    assert detected("masknet", plain) == PaperConfig.of("dart", gate="two-layer", gate_hidden=17)


@pytest.mark.parametrize(
    ("name", "key", "value", "fault"),
    [
        ("mgfrofr", "mgfe.restoration_tokens", None, "missing"),
        ("dart", "Forward_Aggregation.masknet.net.stem.0.weight", None, "missing"),
        ("rtn", "spynet.update_block.mask.2.bias", None, "missing"),
        ("mgfrofr", "mgfe.branch_blocks.7.0.norm1.bias", torch.ones(16), "extra"),
        ("rtn", "up3.weight", torch.ones(1), "extra"),
        ("rtn", "conv_hr.bias", torch.ones(1), "misshapen"),
        ("rtn", "conv_hr.bias", torch.full((16,), torch.nan), "not finite"),
    ],
)
def test_a_key_that_does_not_fit_is_named(name, key, value, fault, raft, tmp_path):
    content = {k: t for k, t in (tensors(name) | {key: value}).items() if t is not None}
    with pytest.raises(CheckpointError, match=rf"weights\.pth does not fit {name}; {fault}: {key}"):
        checkpoint.load(saved(content, tmp_path), raft, "max")


def test_files_that_are_no_checkpoints(dart, raft, tmp_path):
    contents = [b"", b"<html>Not found</html>", dart.read_bytes()[:99999], raft.read_bytes()[:9999]]
    for content in contents:
        (tmp_path / "bad.pth").write_bytes(content)
        with pytest.raises(CheckpointError, match=r"bad\.pth: damaged") as caught:
            checkpoint.load(tmp_path / "bad.pth")
        assert "\n" not in str(caught.value)
    with pytest.raises(CheckpointError, match=r"before 1\.6"):
        checkpoint.load(saved({}, tmp_path, _use_new_zipfile_serialization=False))
    with pytest.raises(CheckpointError, match="no such"):
        checkpoint.load(tmp_path / "absent.pth")
    with pytest.raises(CheckpointError, match="holds no state dict"):
        checkpoint.load(saved(torch.nn.Linear(1, 1), tmp_path))
    with pytest.raises(CheckpointError, match="not a checkpoint of MgfrOFR"):
        checkpoint.load(saved(torch.nn.Linear(1, 1).state_dict(), tmp_path))
    with pytest.raises(CheckpointError, match="blocked"):
        checkpoint.load(saved({"hook": os.getcwd}, tmp_path))


def test_ours_come_back_whole(tmp_path):
    compact = Mgfrofr(MgfrofrConfig())
    compact.judge = Judge(JudgeConfig(caution=0.5))
    compact.corrector = Anchor(AnchorConfig("guide"))
    path = tmp_path / "ours.safetensors"
    for network in (Paper(PaperConfig.of("dart", width=8, groups=1)), compact):
        checkpoint.save(network, path, {"steps": 3})
        loaded = checkpoint.load(path)
        same(loaded, network)
        assert (loaded.config, checkpoint.provenance(path)) == (network.config, {"steps": 3})
    assert loaded.corrector.config.variant == "guide"
    assert loaded.judge.config.caution == 0.5
    with pytest.raises(SettingError, match="trained with average fusion"):
        checkpoint.load(path, fusion="max")
    save_file(load_file(path), tmp_path / "new", {"ofr": json.dumps({"format_version": 99})})
    with pytest.raises(CheckpointError, match="newer"):
        checkpoint.load(tmp_path / "new")
