"""Back ends, which run an engine's stages on one kind of device."""

from __future__ import annotations

from ofr_sdk.backends.auto import open_auto
from ofr_sdk.backends.base import LiveEngine, Runner
from ofr_sdk.backends.requirements import require_gpu
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError

GPU_BACKENDS = ("tensorrt", "tensorrt-rtx", "cuda")
"""In the order that `auto` tries them."""
BACKENDS = ("auto", "cpu", *GPU_BACKENDS)


def open_runner(engine: Engine, backend: str = "auto", device: int = 0, threads: int = 1) -> Runner:
    """Load an engine on a back end. `device` counts GPUs, and `threads` serves the CPU.

    A GPU runs `engine.for_gpu()`. Raises BackendError if the back end cannot load. Only `auto` ever
    moves on to another one.
    """
    if backend not in BACKENDS:
        raise BackendError(f"unknown back end {backend!r}; choose from {', '.join(BACKENDS)}")
    if isinstance(engine, LiveEngine):
        return engine.open(backend, device)
    if backend == "auto":
        return open_auto(GPU_BACKENDS, lambda each: open_runner(engine, each, device, threads))
    if backend == "cpu":
        from ofr_sdk.backends.cpu.runner import CpuRunner

        return CpuRunner(engine, threads)
    require_gpu(f"the {backend} back end")
    if backend == "cuda":
        from ofr_sdk.backends.cuda.provider import CudaRunner

        return CudaRunner(engine.for_gpu(), device)
    from ofr_sdk.backends.tensorrt.runner import TensorRtRunner

    return TensorRtRunner(engine.for_gpu(), backend, device)
