"""This process's place among those that torchrun started, its device and its precision."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cv2
import torch
import torch.distributed as dist
from torch import Tensor

from ofr_sdk.errors import SettingError
from ofr_sdk.training.recipes.recipe import Run


@dataclass(frozen=True)
class Process:
    device: torch.device
    dtype: torch.dtype
    rank: int = 0
    count: int = 1

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange.

        DistributedDataParallel needs a single `forward`, and a network is many stages.
        """
        if self.count == 1:
            return
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors]) / self.count
        dist.all_reduce(flat)
        for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))

    def from_first(self, value: Any) -> Any:
        """The first process's value, so that only its machine needs the run's folder."""
        held = [value]
        if self.count > 1:
            dist.broadcast_object_list(held)
        return held[0]


@contextmanager
def joined(run: Run) -> Iterator[Process]:
    if run.threads:
        torch.set_num_threads(run.threads)
        cv2.setNumThreads(run.threads)
    device = torch.device("cpu")
    if run.device == "cuda" or (run.device == "auto" and torch.cuda.is_available()):
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        if device.index >= (found := torch.cuda.device_count()):
            raise SettingError(f"this process needs CUDA device {device.index}; torch sees {found}")
        torch.cuda.set_device(device)
    dtype = _mixed(device) if run.precision == "mixed" else getattr(torch, run.precision)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Process(device, dtype)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Process(device, dtype, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()


def _mixed(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    native = any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)
    return torch.bfloat16 if native else torch.float32
