"""Comparing a GPU's results with the CPU's on a probe clip, stage by stage."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

import cv2
import numpy as np

from ofr_sdk.backends import open_runner
from ofr_sdk.backends.base import Runner
from ofr_sdk.engine import graph_motion, recurrence
from ofr_sdk.engine.manifest import Manifest
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.errors import BackendError

# The RMS error allowed in a stage's output, as a share of that output's spread. The CPU computes
# an FP16 graph in float32, so the first has to leave room for real half-precision arithmetic.
TOLERANCE = {"fp16": 0.03, "fp32": 0.005}
MIN_SPREAD = 0.1
PAPER_PROBE_SIDE = 128
FRAMES = 3
DRIFT = (2, 1)  # pixels a frame, in x and y


def probe_size(manifest: Manifest, size: tuple[int, int]) -> tuple[int, int]:
    """The film's own size, unless a CPU would take minutes over it."""
    if manifest.size == "compact":
        return size
    return manifest.traits.padded(min(size[0], PAPER_PROBE_SIDE), min(size[1], PAPER_PROBE_SIDE))


def self_check(runner: Runner, size: tuple[int, int]) -> dict[str, float]:
    """Each stage's worst error, as `TOLERANCE` counts it. `runner` must be ready for this size.

    Raises BackendError, naming the first stage that is too far from the CPU's result.
    """
    reference = open_runner(runner.engine, "cpu", threads=cv2.getNumberOfCPUs())
    reference.prepare(*size)
    pair = _Pair(runner, reference)
    pair.prepare(*size)
    frames = _probe_clip(runner.engine.manifest, size)
    before: list[tuple[Tensor, Tensor] | None] = [None]
    after: list[tuple[Tensor, Tensor] | None] = []
    for early, late in pairwise(frames):
        flow = _flow(pair, early, late)
        after.append((late, flow))
        before.append((early, -flow))
    recurrence.unroll(pair, list(map(recurrence.neighbourhood, frames, before, [*after, None])))
    return pair.errors


class _Pair(Runner):
    """Runs each stage on both, and goes on with the reference's result, so errors do not spread."""

    def __init__(self, runner: Runner, reference: Runner) -> None:
        super().__init__(runner.engine)
        self.runner, self.reference = runner, reference
        self.errors: dict[str, float] = {}

    def upload(self, array: np.ndarray) -> Tensor:
        return array

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor)

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        found, expected = (
            _run_on_host_arrays(runner, stage, tensors) for runner in (self.runner, self.reference)
        )
        allowed = TOLERANCE[self.engine.manifest.precision]
        for name in found:
            truth = expected[name].astype(np.float32)
            with np.errstate(all="ignore"):
                error = np.sqrt(np.mean(np.square(found[name] - truth)))
            error = float(error / max(truth.std(), MIN_SPREAD))
            if not error <= allowed:
                fault = f"is {error:.1%} off the CPU's result, where {allowed:.1%} is allowed"
                raise BackendError(
                    f"{self.engine.name}: the {self.runner.name} back end failed its self-check in "
                    f"stage {stage}: {name} {fault if np.isfinite(error) else 'is not finite'}; "
                    "use another back end"
                )
            self.errors[stage] = max(error, self.errors.get(stage, 0.0))
        return expected


def _run_on_host_arrays(runner: Runner, stage: str, arrays: Mapping[str, np.ndarray]) -> Tensors:
    specs = runner.engine.manifest.stages[stage].inputs
    given = {name: runner.upload(arrays[name].astype(s.dtype)) for name, s in specs.items()}
    return {name: runner.download(tensor) for name, tensor in runner.run(stage, given).items()}


def _probe_clip(manifest: Manifest, size: tuple[int, int]) -> list[np.ndarray]:
    """A drifting texture with grain, and in each frame a blotch and a scratch."""
    height, width = size
    random = np.random.default_rng(0)
    coarse = random.uniform(0.1, 0.9, (height // 8 + 2, width // 8 + 2)).astype(np.float32)
    scene = cv2.resize(coarse, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    black, white = manifest.traits.value_range
    frames = []
    for index in range(FRAMES):
        left, top = ((FRAMES - index) * step for step in DRIFT)
        frame = scene[top : top + height, left : left + width].astype(np.float32)
        frame += 0.02 * random.standard_normal(size, np.float32)
        x, y = (int(random.integers(side)) for side in (width, height))
        cv2.circle(frame, (x, y), 1 + min(size) // 16, float(index % 2), cv2.FILLED)
        frame[:, width - 1 - x] += 0.3
        frame = black + (white - black) * frame.clip(0, 1)
        frames.append(np.tile(frame, (1, manifest.traits.channels, 1, 1)))
    return frames


def _flow(pair: _Pair, early: np.ndarray, late: np.ndarray) -> np.ndarray:
    manifest = pair.engine.manifest
    if manifest.traits.motion == "graphs":
        source, target = (graph_motion.describe(pair, frame) for frame in (early, late))
        return np.asarray(graph_motion.flow(pair, source, target, iterations=2))
    specs = (spec for stage in manifest.stages.values() for spec in stage.inputs.items())
    shape = next(spec for name, spec in specs if name.startswith("flow")).shape_at(*pair.size)
    # Off by fractions of a pixel, as real flow is, so that the interpolation counts.
    ripple = 0.4 * np.sin(np.arange(shape[2])[:, None] / 3 + np.arange(shape[3]) / 5)
    return (np.reshape(DRIFT, (1, 2, 1, 1)) + ripple).astype(np.float32)
