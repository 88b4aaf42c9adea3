"""Back ends, and the choice between them."""

from __future__ import annotations

import logging

from ofr_sdk.backends.base import LiveEngine, Runner
from ofr_sdk.backends.requirements import has_driver, require_gpu
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError

GPU_BACKENDS = ("tensorrt", "tensorrt-rtx", "cuda")
"""In the order that `auto` tries them."""
BACKENDS = ("auto", "cpu", *GPU_BACKENDS)

log = logging.getLogger(__name__)


def open_runner(engine: Engine, backend: str = "auto", device: int = 0, threads: int = 1) -> Runner:
    """Load an engine on a back end. `device` counts GPUs, and `threads` serves the CPU.

    Raises BackendError if the back end cannot load. Only `auto` ever moves on to another one.
    """
    if backend not in BACKENDS:
        raise BackendError(f"unknown back end {backend!r}; choose from {', '.join(BACKENDS)}")
    if isinstance(engine, LiveEngine):
        return engine.open(backend, device)
    if backend != "auto":
        return _open(engine, backend, device, threads)
    advice = ""
    for candidate in GPU_BACKENDS if has_driver() else ():
        try:
            runner = _open(engine, candidate, device, threads)
        except BackendError as error:
            log.debug("%s", error)
            advice = " (no GPU back end loads; `ofr doctor` says why)"
        else:
            log.info("back end: %s", candidate)
            return runner
    log.info("back end: cpu%s", advice)
    return _open(engine, "cpu", device, threads)


def _open(engine: Engine, backend: str, device: int, threads: int) -> Runner:
    if backend == "cpu":
        from ofr_sdk.backends.cpu.runner import CpuRunner

        return CpuRunner(engine, threads)
    require_gpu(f"the {backend} back end")
    if backend == "cuda":
        from ofr_sdk.backends.cuda.provider import CudaRunner

        return CudaRunner(engine, device)
    from ofr_sdk.backends.tensorrt.runner import TensorRtRunner

    return TensorRtRunner(engine, backend, device)
