"""Timing a paper-size engine on ONNX Runtime against eager torch run the authors' way."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ofr_sdk.export.exporter import export
from ofr_sdk.export.timing.baseline import as_authors
from ofr_sdk.restorer import Restorer, usable_cores
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig


@dataclass(frozen=True)
class Speeds:
    """Frames a second."""

    engine: float
    authors: float

    @property
    def gain(self) -> float:
        return self.engine / self.authors


def time_against_authors(
    model: str,
    size: tuple[int, int] = (128, 128),
    frames: int = 30,
    threads: int | None = None,
    clock: Callable[[], float] = time.perf_counter,
    **settings: int,
) -> Speeds:
    """Both rates on one shot, with the same threads. The engine runs the default schedule.

    Time does not depend on the weights, so they are random and the pictures are thrown away.
    `settings` are fields of `PaperConfig`.
    """
    threads = threads or usable_cores()
    network = Paper(PaperConfig.of(model, **settings)).eval()
    restorer = Restorer(export(network), backend="cpu", threads=threads)
    shot = _pan(network.traits.padded(*size), frames)
    clip = torch.from_numpy(shot * 2 - 1)[:, None].repeat(1, 3, 1, 1)

    def rate(run: Callable[[int], object]) -> float:
        run(2)  # both sides choose their kernels and claim their memory on first use
        start = clock()
        run(frames)
        return frames / (clock() - start)

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return Speeds(
            engine=rate(lambda count: list(restorer.process(shot[:count]))),
            authors=rate(lambda count: as_authors(network, clip[:count])),
        )
    finally:
        torch.set_num_threads(before)


def _pan(size: tuple[int, int], frames: int) -> np.ndarray:
    """A steady pan with grain, so that the scheduler finds no repeats to skip and no cuts."""
    height, width = size
    random = np.random.default_rng(0)
    coarse = random.uniform(0.2, 0.8, (height // 8, (width + 2 * frames) // 8 + 1))
    scene = cv2.resize(coarse, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    shot = np.stack([scene[:, 2 * index : 2 * index + width] for index in range(frames)])
    return (shot + random.normal(0, 0.02, shot.shape)).clip(0, 1).astype(np.float32)
