"""The check that every export passes: ONNX Runtime against torch, at a size that was not traced."""

from __future__ import annotations

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.cpu.runner import CpuRunner
from ofr_sdk.engine import Engine
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.errors import EngineError
from ofr_sdk.export.checks.literal_runner import LiteralRunner
from ofr_sdk.export.graphs.describe import Recorder, restore_pair
from ofr_sdk.training.networks.base import Network

# Decibels, against the picture's range. Rounding in float32 alone leaves more than 100.
PICTURE_FLOOR = {"fp32": 70.0, "fp16": 50.0}
# The largest RMS error of one stage's output, relative to that output's RMS or to 1. In float32
# it leaves room for DART's nearest-neighbour warp, which can pick another pixel on a tie.
STAGE_TOLERANCE = {"fp32": 2e-3, "fp16": 2e-2}


def compare(engine: Engine, network: Network) -> float:
    """The lowest PSNR of the engine's pictures against torch's. Raises EngineError on a mismatch.

    Each graph is first given torch's own inputs, so that a fault is blamed on the right stage.
    """
    traits, precision = network.traits, engine.manifest.precision
    black, white = traits.value_range
    frames, flows = _probe(traits)
    recorder, literal = Recorder(network), LiteralRunner(engine)
    with torch.no_grad():
        expected = np.stack([r["picture"].numpy() for r in restore_pair(recorder, frames, flows)])
    for stage, calls in recorder.calls.items():
        given = {name: tensor.numpy() for name, tensor in calls.inputs.items()}
        for name, value in literal.run(stage, given).items():
            wanted = calls.outputs[name].numpy()
            error = _rms(value - wanted) / max(_rms(wanted), 1)
            if not error <= STAGE_TOLERANCE[precision]:
                raise _mismatch(engine, f"{name} of stage {stage} is off by {error:.2g}")

    def pictures(runner: Runner, first: Tensor, second: Tensor) -> np.ndarray:
        runner.prepare(*first.shape[2:])
        motion = flows and (flows[0].numpy(), flows[1].numpy())
        results = restore_pair(runner, (first.numpy(), second.numpy()), motion)
        return np.stack([result["picture"] for result in results])

    errors = [_rms(pictures(runner, *frames) - expected) for runner in (literal, CpuRunner(engine))]
    decibels = -20 * math.log10(np.max(errors) / (white - black) + 1e-10)
    if not decibels >= PICTURE_FLOOR[precision]:
        raise _mismatch(engine, f"its pictures agree to only {decibels:.0f} dB")
    flash = (torch.full_like(frames[0], level) for level in (black, white))
    if precision == "fp16" and not np.isfinite(pictures(literal, *flash)).all():
        raise _mismatch(engine, "it overflows on a flash from black to white")
    return decibels


def _probe(traits: Traits) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor] | None]:
    """Two frames of a moving texture with a speck, and flows unless the network makes its own."""
    generator = torch.Generator().manual_seed(0)
    width = max(traits.min_size // 2, 48)  # the least that leaves RAFT's coarsest level a cell
    height = width + traits.multiple

    def smooth(channels: int, rows: int, columns: int) -> Tensor:
        coarse = torch.rand(1, channels, rows // 4, columns // 4, generator=generator)
        return F.interpolate(coarse, (rows, columns), mode="bicubic")

    scene = smooth(traits.channels, height + 1, width + 2).clamp(0, 1)
    first, second = scene[..., 1:, 2:].clone(), scene[..., :-1, :-2].clone()
    first[..., 20:24, 12:17] = 0
    black, white = traits.value_range
    frames = black + first * (white - black), black + second * (white - black)
    if traits.motion == "graphs":
        return frames, None
    flow = torch.tensor([2.0, 1.0]).view(2, 1, 1) + smooth(2, height // CELL, width // CELL) - 0.5
    return frames, (flow, -flow)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def _mismatch(engine: Engine, fault: str) -> EngineError:
    advice = "; try without --fp16" if engine.manifest.precision == "fp16" else ""
    return EngineError(f"the export of {engine.name} does not match torch: {fault}{advice}")
