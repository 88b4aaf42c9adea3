"""Putting other implementations in place of the torch scan and warp.

Export uses this to emit single ONNX nodes, and the torch runner to launch its CUDA kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from torch import Tensor


class Replacements(NamedTuple):
    scan: Callable[..., Tensor] | None = None
    """Takes the arguments of `selective_scan`."""
    warp: Callable[..., Tensor] | None = None
    """Takes the arguments of `flow_warp`."""


_ACTIVE: ContextVar[Replacements | None] = ContextVar("replacements", default=None)


def active() -> Replacements:
    return _ACTIVE.get() or Replacements()


@contextmanager
def replaced(
    scan: Callable[..., Tensor] | None = None, warp: Callable[..., Tensor] | None = None
) -> Iterator[None]:
    """Use these for the calls that this thread makes within the block."""
    token = _ACTIVE.set(Replacements(scan, warp))
    try:
        yield
    finally:
        _ACTIVE.reset(token)
