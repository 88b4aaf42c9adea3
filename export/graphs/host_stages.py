"""Describing a network's host stages, which take a batch of K items rather than a frame.

A network offers them as `host_stages()`, a dict of modules. Each module has `item_shapes`, the
shape of one item of each input by name, and its `forward` takes those names and returns a dict.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ofr_sdk.engine.manifest import ITEMS, StageSpec, TensorSpec
from ofr_sdk.training.networks.base import Network


def examples(module: Any, count: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(count)
    shapes = module.item_shapes.items()
    return {name: random.standard_normal((count, *shape), np.float32) for name, shape in shapes}


def call(module: Any, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Run a host stage through torch."""
    with torch.inference_mode():
        results = module(**{name: torch.tensor(arrays[name]) for name in module.item_shapes})
    return {name: tensor.numpy() for name, tensor in results.items()}


def host_specs(network: Network) -> dict[str, StageSpec]:
    """The manifest's `host_stages`."""

    def specs(arrays: dict[str, np.ndarray]) -> dict[str, TensorSpec]:
        return {n: TensorSpec((ITEMS, *a.shape[1:]), a.dtype.name) for n, a in arrays.items()}

    return {
        stage: StageSpec(specs(examples(module, 2)), specs(call(module, examples(module, 2))))
        for stage, module in network.host_stages().items()
    }
