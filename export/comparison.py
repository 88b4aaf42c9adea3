"""The check that every export passes: ONNX Runtime against torch, at a size that was not traced."""

from __future__ import annotations

import math

import numpy as np
import onnxruntime as ort
import torch
import torch.nn.functional as F
from torch import Tensor

from ofr_sdk.backends.cpu import CpuRunner
from ofr_sdk.engine import Engine
from ofr_sdk.errors import EngineError
from ofr_sdk.export.describe import Recorder, restore_pair
from ofr_sdk.flow import CELL
from ofr_sdk.manifest import Traits
from ofr_sdk.training.networks.base import Network

# Decibels, against the picture's range. Rounding in float32 alone leaves more than 100.
PICTURE_FLOOR = {"fp32": 70.0, "fp16": 50.0}
# The largest RMS error of one stage's output, relative to that output's RMS or to 1.
STAGE_TOLERANCE = {"fp32": 1e-4, "fp16": 2e-2}


def compare(engine: Engine, network: Network) -> float:
    """The PSNR of the engine's pictures against torch's. Raises EngineError on a mismatch.

    Each graph is first given torch's own inputs, so that a fault is blamed on the right stage.
    """
    traits, precision = network.traits, engine.manifest.precision
    frames, flows = _probe(traits)
    recorder = Recorder(network)
    with torch.no_grad():
        expected = restore_pair(recorder, frames, flows)
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    for stage, calls in recorder.calls.items():
        spec = engine.manifest.stages[stage]
        feed = {name: calls.inputs[name].numpy().astype(s.dtype) for name, s in spec.inputs.items()}
        # The graph as it stands, as other runtimes read it. The CPU runner has ways of its own.
        session = ort.InferenceSession(engine.graphs[stage], options, ["CPUExecutionProvider"])
        for name, value in zip(spec.outputs, session.run(None, feed), strict=True):
            wanted = calls.outputs[name].numpy()
            error = _rms(value - wanted) / max(_rms(wanted), 1)
            if not error <= STAGE_TOLERANCE[precision]:
                raise _mismatch(engine, f"{name} of stage {stage} is off by {error:.2g}")
    runner = CpuRunner(engine)
    runner.prepare(*frames[0].shape[2:])
    uploaded = [None if p is None else (p[0].numpy(), p[1].numpy()) for p in (frames, flows)]
    assert uploaded[0]
    results = restore_pair(runner, uploaded[0], uploaded[1])
    errors = [r["picture"] - e["picture"].numpy() for r, e in zip(results, expected, strict=True)]
    black, white = traits.value_range
    decibels = -20 * math.log10(_rms(np.stack(errors)) / (white - black) + 1e-10)
    if not decibels >= PICTURE_FLOOR[precision]:
        raise _mismatch(engine, f"its pictures agree to only {decibels:.0f} dB")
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
