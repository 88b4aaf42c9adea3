"""The authors' networks run as the authors run them, to compare engines with.

It is eager torch on their windows, with none of the shortcuts: each window estimates its own flows,
each flow encodes both frames, and each of RAFT's iterations reads the context and enlarges its
flow. It needs torch, but not ONNX.
"""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor

from ofr_sdk.engine import recurrence
from ofr_sdk.training.networks.paper.network import Paper
from ofr_sdk.training.networks.paper.raft import HIDDEN, LEVELS, Raft


@torch.no_grad()
def as_authors(network: Paper, clip: Tensor) -> Tensor:
    """Restore a (T, 3, H, W) clip in -1..1, of two frames or more and of a padded size."""
    assert network.traits.window
    length, stride = network.traits.window
    written: list[Tensor] = []
    start = 0
    while len(written) < len(clip):
        lone = length == stride and start + length + 1 == len(clip)
        window = _window(network, clip[start : start + length + lone])
        written += window[len(written) - start :]
        start += stride
    return torch.cat(written)


def plain_flow(raft: Raft, source: Tensor, target: Tensor, iterations: int) -> Tensor:
    """RAFT as it was published."""
    found = raft.correlate(raft.fnet(source), raft.fnet(target))
    volumes, shift = [found[f"volume{level}"] for level in range(LEVELS)], found["shift"]
    hidden, context = raft.cnet(source).split(HIDDEN, 1)
    hidden, context = hidden.tanh(), context.relu()
    convolutions = raft.gru.convolutions()
    for _ in range(iterations):
        seen = torch.cat([context, raft.encoder(raft.look_up(volumes, shift), shift)], 1)
        for z, r, q in (convolutions[:3], convolutions[3:]):
            both = torch.cat([hidden, seen], 1)
            candidate = q(torch.cat([r(both).sigmoid() * hidden, seen], 1)).tanh()
            hidden = torch.lerp(hidden, candidate, z(both).sigmoid())
        shift = shift + raft.flow_head(hidden)
        flow = raft.enlarge(hidden, shift)["flow"]
    return flow


def _window(network: Paper, clip: Tensor) -> list[Tensor]:
    frames, iterations = clip.split(1), network.config.flow_iterations
    pairs = list(pairwise(frames))
    before = [(a, plain_flow(network.raft, b, a, iterations)) for a, b in pairs]
    after = [(b, plain_flow(network.raft, a, b, iterations)) for a, b in pairs]
    around = list(map(recurrence.neighbourhood, frames, [None, *before], [*after, None]))
    return [result["picture"] for result in recurrence.unroll(network, around)[0]]
