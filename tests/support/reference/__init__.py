"""Outputs of the authors' code on seeded random weights, and checkpoints in their containers."""

from functools import cache
from pathlib import Path

import numpy as np
import torch

from .weights import state_dict

CONTAINER = {"mgfrofr": "params", "mambaofr": "netG", "rtn": "netG"}


@cache
def golden(name):
    return dict(np.load(Path(__file__).with_name(f"{name}.npz")))


def golden_clip(name):
    """The golden input as (1, T, 3, H, W) in -1..1."""
    frames = golden(name)["input"].transpose(0, 3, 1, 2).astype("float32")
    return torch.from_numpy((frames / 255 - 0.5) / 0.5)[None]


def tensors(name, seed=0, prefix=""):
    return {prefix + key: torch.from_numpy(value) for key, value in state_dict(name, seed).items()}


def write_checkpoint(name, folder, seed=0):
    """The file that the authors' code would have written for this model, or for "raft"."""
    content = tensors(name, seed, "module." if name == "raft" else "")
    path = folder / f"{name}.pth"
    torch.save({CONTAINER[name]: content} if name in CONTAINER else content, path)
    return path


def load_network(name, folder, fusion="average", seed=0):
    from ofr_sdk.training import checkpoint

    flow = write_checkpoint("raft", folder, seed) if name == "mgfrofr" else None
    return checkpoint.load(write_checkpoint(name, folder, seed), flow, fusion)


def assert_golden(name, pictures, key="output"):
    """(T, 3, H, W) in -1..1. DART's nearest-neighbour warp can flip a pixel on a rounding error."""
    error = np.abs(np.asarray(pictures) - golden(name)[key])
    assert error.max() <= (1e-3 if name == "dart" else 1e-4)
    assert error.mean() <= 1e-5
