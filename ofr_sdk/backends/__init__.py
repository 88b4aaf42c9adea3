"""Back ends, and the choice between them."""

from __future__ import annotations

from ofr_sdk.backends.base import Runner
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError


def open_runner(engine: Engine, backend: str = "auto", device: int = 0, threads: int = 1) -> Runner:
    if backend not in ("auto", "cpu"):
        raise BackendError(f"unknown back end {backend!r}")
    from ofr_sdk.backends.cpu import CpuRunner

    return CpuRunner(engine, threads)
