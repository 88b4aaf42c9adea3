"""A device that does nothing, so that only the host's work is timed. It restores nothing."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from ofr_sdk.backends.base import HostStage, LiveEngine, Runner
from ofr_sdk.backends.cpu.host import load_host_stage
from ofr_sdk.engine import Engine
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.pictures.view import View
from ofr_sdk.repair.pixels import Pixels, PlaneChange, Planes, Samples
from ofr_sdk.restorer import Restorer

SPECKS = 100
"""The repairs that it claims in each frame, besides one scratch, for the host to judge."""
_CONTRAST = 0.2  # of each
_FINGERPRINT = np.s_[::97, ::89]  # the samples by which a frame is known again


class IdleEngine(LiveEngine):
    """An engine's traits and its judge, on the device that does nothing."""

    def __init__(self, name: str) -> None:
        real = Engine.load(name)
        super().__init__(real.manifest, real.graphs, f"{name} on an idle device")

    def open(self, backend: str, device: int) -> Runner:
        return _IdleRunner(self)

    def host_stage(self, stage: str) -> HostStage:
        return load_host_stage(self, stage)


class _IdlePixels(Pixels):
    """The host needs true small copies. Each is made once, so time a second pass over the film."""

    def __init__(self) -> None:
        self._known: dict[tuple[bytes, View], Planes] = {}

    def unpack(self, samples: Samples, view: View) -> Planes:
        key = samples.components[0][_FINGERPRINT].tobytes(), view
        if key not in self._known:
            self._known[key] = super().unpack(samples, view)
        return self._known[key]

    def blend(self, samples: Samples, view: View, changes: Sequence[PlaneChange]) -> Any:
        return samples.edited()  # the frame that a download would fill


class _IdleRunner(Runner):
    """Every stage hands the frame on, and `fuse` marks the same places in each."""

    name = "idle"
    concurrent = True

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.pixels = _IdlePixels()

    def upload(self, array: np.ndarray) -> Tensor:
        return array

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor)

    def start(self, direction: str, frame: Tensor) -> Tensors:
        return dict.fromkeys([*self.engine.manifest.stages[direction].outputs, "keep"])

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        if stage != "fuse":
            return dict.fromkeys(self.engine.manifest.stages[stage].outputs)
        masks, change = _repairs(self.size)
        return {"picture": tensors["frame"] + change, "masks": masks}


@lru_cache(maxsize=2)
def _repairs(size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Masks, and the change within them, in the same places at every size."""
    masks, (height, width) = np.zeros((1, 2, *size), np.float32), size
    for x, y in np.random.default_rng(0).random((SPECKS, 2)) * (width, height):
        cv2.circle(masks[0, 0], (int(x), int(y)), height // 300, 1, cv2.FILLED)
    masks[0, 1, :, width // 3 : width // 3 + 2] = 1
    return masks, masks.max(1) * np.float32(_CONTRAST)


def host_time(engine: str, frames: Sequence[Any]) -> dict[str, float]:
    """Milliseconds of CPU time a frame, in all threads and in the caller's. The best of three."""
    restorer, runs = Restorer(IdleEngine(engine), threads=2), []
    for _ in range(4):
        began = np.array([time.process_time(), time.thread_time()])
        for _ in restorer.process(frames, details=True):
            pass
        runs.append(np.array([time.process_time(), time.thread_time()]) - began)
    whole, callers = np.min(runs[1:], 0) * 1000 / len(frames)
    return {"host ms": whole, "caller's ms": callers}
