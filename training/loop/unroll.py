"""A network run over a batch, with `encode` and `fuse` on all its frames at once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from ofr_sdk.engine import recurrence
from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.paper.network import Paper


@dataclass(frozen=True)
class Unrolled:
    """Every tensor is (T, clips, ...)."""

    result: Tensors
    forward: Tensors
    backward: Tensors


def unroll(network: Network, batch: Tensors) -> Unrolled:
    """`batch` is one of `data.feeds.batches`."""
    count = len(batch["frame"])
    if isinstance(network, Paper):
        stacked = _join(network.neighbourhoods(batch["frame"].transpose(0, 1)))
    else:
        stacked = {name: tensor.flatten(0, 1) for name, tensor in batch.items()}
    encoded = recurrence.encode(network, stacked)
    parts = {name: tensor.chunk(count) for name, tensor in encoded.items()}
    frames = [{name: part[t] for name, part in parts.items()} for t in range(count)]
    backward = _join(list(recurrence.sweep(network, "backward", frames[::-1]))[::-1])
    forward = _join(recurrence.sweep(network, "forward", frames))
    result = recurrence.fuse(network, encoded, forward, backward)
    return Unrolled(
        *(
            {name: tensor.unflatten(0, (count, -1)) for name, tensor in tensors.items()}
            for tensors in (result, forward, backward)
        )
    )


def _join(frames: Iterable[Tensors]) -> Tensors:
    frames = list(frames)
    return {name: torch.cat([frame[name] for frame in frames]) for name in frames[0]}
