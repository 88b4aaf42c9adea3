"""Comparing a GPU's results with the CPU's: the pixel operations, then each stage."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

import cv2
import numpy as np

from ofr_sdk.backends import open_runner, probe
from ofr_sdk.backends.agreement import disagreement, overall_error
from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.pixel_check import pixel_fault
from ofr_sdk.engine import graph_motion, recurrence
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.errors import BackendError
from ofr_sdk.repair.pixels import Pixels

REVISION = 2
"""Raise it when the check grows stricter, so that earlier passes no longer count."""


def self_check(runner: Runner, size: tuple[int, int]) -> dict[str, float]:
    """Each stage's worst `overall_error`. `runner` must be ready for this size.

    Raises BackendError, naming the first stage that is too far from the CPU's result.
    """
    if type(runner.pixels) is not Pixels and (fault := pixel_fault(runner.pixels)):
        raise _refusal(runner, "the pixel operations", fault)
    reference = open_runner(runner.engine, "cpu", threads=cv2.getNumberOfCPUs())
    reference.prepare(*size)
    pair = _Pair(runner, reference)
    pair.prepare(*size)
    manifest = runner.engine.manifest
    frames = probe.clip(manifest.traits, size)
    before: list[tuple[Tensor, Tensor] | None] = [None]
    after: list[tuple[Tensor, Tensor] | None] = []
    for early, late in pairwise(frames):
        flow = _flow(pair, early, late)
        after.append((late, flow))
        before.append((early, -flow))
    recurrence.unroll(pair, list(map(recurrence.neighbourhood, frames, before, [*after, None])))
    for stage in manifest.stages.keys() - pair.errors.keys():  # those beside the recurrence
        pair.run(stage, {})
    return pair.errors


def _refusal(runner: Runner, place: str, fault: str) -> BackendError:
    return BackendError(
        f"{runner.engine.name}: the {runner.name} back end failed its self-check in {place}: "
        f"{fault}; use another back end"
    )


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
        given = {
            name: np.asarray(tensors[name], spec.dtype)
            if name in tensors
            else probe.made_up(name, spec, self.size)
            for name, spec in self.engine.manifest.stages[stage].inputs.items()
        }
        found, expected = (_run_on_arrays(r, stage, given) for r in (self.runner, self.reference))
        for name in found:
            precision = self.engine.manifest.precision
            if fault := disagreement(name, found[name], expected[name], precision):
                raise _refusal(self.runner, f"stage {stage}", f"{name} {fault}")
            error = overall_error(found[name], expected[name])
            self.errors[stage] = max(error, self.errors.get(stage, 0.0))
        return expected


def _run_on_arrays(runner: Runner, stage: str, arrays: Mapping[str, np.ndarray]) -> Tensors:
    given = {name: runner.upload(array) for name, array in arrays.items()}
    return {name: runner.download(tensor) for name, tensor in runner.run(stage, given).items()}


def _flow(pair: _Pair, early: np.ndarray, late: np.ndarray) -> np.ndarray:
    manifest = pair.engine.manifest
    if manifest.traits.motion == "graphs":
        source, target = (graph_motion.describe(pair, frame) for frame in (early, late))
        return np.asarray(graph_motion.flow(pair, source, target, iterations=2))
    specs = (spec for stage in manifest.stages.values() for spec in stage.inputs.items())
    shapes = (spec.shape_at(*pair.size) for name, spec in specs if name.startswith("flow"))
    return probe.flow(*next(shapes, pair.size)[-2:])
