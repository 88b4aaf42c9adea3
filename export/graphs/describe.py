"""What a network's stages take and give, learnt by watching the recurrence drive them.

This needs torch, but not ONNX.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.engine import graph_motion, recurrence
from ofr_sdk.engine.manifest import Manifest, StageSpec, TensorSpec
from ofr_sdk.engine.recurrence import Stages, Tensors
from ofr_sdk.errors import EngineError
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.layers import operators

# The outputs that the runtime itself reads. Of the others, an engine keeps what a stage reads.
HOST_READS = {"fuse": ("picture", "masks"), "correct": ("corrected",), "enlarge": ("flow",)}
# Each side has a prime factor of its own, so that a dimension shows which of them it follows.
_PRIME_OF = {"H": 127, "W": 113}
_UNIT = 1024
_HEIGHT, _WIDTH = (prime * _UNIT for prime in _PRIME_OF.values())


@dataclass
class Calls:
    """What one stage took and gave when it last ran."""

    inputs: Tensors
    outputs: Tensors
    sources: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each input that a stage made, that stage and its name for it."""


class Recorder:
    """Stages that remember their calls, in the order of each stage's first."""

    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        self.calls: dict[str, Calls] = {}
        self.read: set[tuple[str, str]] = set()
        self._made: list[tuple[Tensor, tuple[str, str]]] = []

    def inputs(self, stage: str) -> Collection[str]:
        return self.stages.inputs(stage)

    def start(self, direction: str, frame: Tensor) -> Tensors:
        return self.stages.start(direction, frame)

    def keep(self, frame: Tensor) -> Tensor:
        return self.stages.keep(frame)

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        taken = {name: tensors[name] for name in self.inputs(stage)}
        sources = {n: s for n, t in taken.items() for made, s in self._made if made is t}
        given = self.stages.run(stage, taken)
        self.read |= {*sources.values(), *((stage, name) for name in HOST_READS.get(stage, ()))}
        self._made += [(tensor, (stage, name)) for name, tensor in given.items()]
        self.calls[stage] = Calls(taken, dict(given), sources)
        return given


def restore_pair(
    stages: Stages, frames: tuple[Any, Any], flows: tuple[Any, Any] | None
) -> list[Tensors]:
    """The results for a shot of two frames, which runs every stage and hands over each state.

    Without `flows`, the stages estimate them, in two iterations.
    """
    first, second = frames
    if flows is None:
        a, b = (graph_motion.describe(stages, frame) for frame in frames)
        flows = graph_motion.flow(stages, a, b, 2), graph_motion.flow(stages, b, a, 2)
    clip = [
        recurrence.neighbourhood(first, None, (second, flows[0])),
        recurrence.neighbourhood(second, (first, flows[1]), None),
    ]
    return recurrence.unroll(stages, clip)[0]


def survey(network: Network) -> dict[str, Calls]:
    """Each stage's tensors, as shapes without data, less the outputs that nothing reads."""
    traits, device = network.traits, next(network.parameters()).device
    recorder = Recorder(network)
    with (
        torch.no_grad(),
        FakeTensorMode(allow_non_fake_inputs=True),
        operators.replaced(scan=_like_first, warp=_like_first),
    ):
        frame = torch.empty(1, traits.channels, _HEIGHT, _WIDTH, device=device)
        flow = torch.empty(1, 2, _HEIGHT // CELL, _WIDTH // CELL, device=device)
        restore_pair(recorder, (frame, frame), None if traits.motion == "graphs" else (flow, flow))
    for stage, calls in recorder.calls.items():
        calls.outputs = {n: t for n, t in calls.outputs.items() if (stage, n) in recorder.read}
    return recorder.calls


def describe(network: Network, fp16: bool = False) -> Manifest:
    """The manifest for running the network in torch, where no stage's types are fixed."""
    stages = {
        stage: StageSpec(specs(calls.inputs), specs(calls.outputs))
        for stage, calls in survey(network).items()
    }
    return manifest_of(network, fp16, stages)


def manifest_of(
    network: Network, fp16: bool, stages: dict[str, StageSpec], **about: Any
) -> Manifest:
    """The manifest of a network with these stages. `about` is its licence and provenance."""
    precision = "fp16" if fp16 else "fp32"
    return Manifest(
        network.model, network.design, network.size, precision, network.traits, stages, **about
    )


def specs(surveyed: Tensors) -> dict[str, TensorSpec]:
    """Each tensor's shape, in terms of the frame's sides, and its type."""
    return {
        name: TensorSpec(
            tuple(_dimension(name, length) for length in tensor.shape),
            str(tensor.dtype).removeprefix("torch."),
        )
        for name, tensor in surveyed.items()
    }


def _dimension(name: str, length: int) -> int | str:
    sides = [side for side, prime in _PRIME_OF.items() if length % prime == 0]
    if not sides:
        return length
    share = Fraction(length, math.prod(_PRIME_OF[side] * _UNIT for side in sides))
    divisor = round(share.denominator ** (1 / len(sides)))
    if divisor ** len(sides) != share.denominator or divisor > _UNIT:
        raise EngineError(f"cannot export {name}: its size is not a fraction of the frame's")
    factors = [f"{side}/{divisor}" if divisor > 1 else side for side in sides]
    return "*".join([str(share.numerator)] * (share.numerator > 1) + factors)


def _like_first(tensor: Tensor, *others: object) -> Tensor:
    return torch.empty_like(tensor)
