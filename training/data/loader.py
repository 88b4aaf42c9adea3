"""Making numbered items of training data ahead of time, in other processes."""

from __future__ import annotations

import signal
from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.errors import OfrError

Arrays = dict[str, np.ndarray]
_GRACE = 30  # seconds


@dataclass(frozen=True)
class Loader:
    device: torch.device
    workers: int = 0

    def items(self, make: Callable[[int], Arrays], first: int) -> Generator[Tensors, None, None]:
        """`make` of each number from `first` on, as tensors on the host."""
        if self.workers:  # a forked worker would wait for ever on OpenCV's threads, which it lacks
            cv2.setNumThreads(1)
        for item in DataLoader(
            _Items(make),
            batch_size=None,
            sampler=count(first),
            num_workers=self.workers,
            pin_memory=self.device.type == "cuda",
            worker_init_fn=_settle,
            generator=torch.Generator(),  # or it would draw from the run's own
        ):
            if isinstance(item, OfrError):
                raise item
            yield item


@dataclass
class _Items(Dataset):
    make: Callable[[int], Arrays]

    def __getitem__(self, index: int) -> Arrays | OfrError:
        try:
            return self.make(index)
        except OfrError as error:  # raised in a worker, its message would become a traceback
            return error


def _settle(worker: int) -> None:
    cv2.setNumThreads(1)
    # A terminal or a cluster signals every process. The trainer needs us until it has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE))
