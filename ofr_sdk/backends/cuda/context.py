"""The CUDA context that we work in, and the lifetime of what we create there."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from cuda.bindings import driver as cu

from ofr_sdk.errors import BackendError
from ofr_sdk.plugins.driver import CudaError, call, compute_capability

MIN_DRIVER = 13000  # the CUDA release of the packages in our extras
MIN_ARCHITECTURE = 75


@dataclass(frozen=True)
class Gpu:
    ordinal: int
    name: str
    architecture: int
    """89 for sm_89."""
    driver: int
    """The newest CUDA that the driver runs: 13020 for 13.2."""


def find_gpu(ordinal: int) -> Gpu:
    """Describe a GPU without creating a context on it. Raises BackendError if it cannot serve."""
    with _reported(f"GPU {ordinal}"):
        call("cuInit", 0)
        count = call("cuDeviceGetCount")
        if ordinal not in range(count):
            raise BackendError(f"there is no GPU {ordinal!r}: found {count}, counted from 0")
        device = call("cuDeviceGet", ordinal)
        name = call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        gpu = Gpu(ordinal, name, compute_capability(device), call("cuDriverGetVersion"))
    if gpu.architecture < MIN_ARCHITECTURE:
        raise BackendError(f"{name} is sm_{gpu.architecture}; the oldest GPUs that serve are sm_75")
    if gpu.driver < MIN_DRIVER:
        raise BackendError("the NVIDIA driver is too old for CUDA 13; install release 580 or later")
    return gpu


class Context:
    """The calling thread's context if it has one on this GPU, and otherwise the primary one.

    torch and CuPy use the primary context, and pycuda makes its own.
    """

    def __init__(self, ordinal: int, primary: bool = False) -> None:
        self.gpu = find_gpu(ordinal)
        with _reported(self.gpu.name):
            device = call("cuDeviceGet", ordinal)
            self.handle = int(call("cuCtxGetCurrent"))
            if primary or not self.handle or int(call("cuCtxGetDevice")) != int(device):
                # Never released, as in the CUDA runtime: others in the process share it.
                self.handle = int(call("cuDevicePrimaryCtxRetain", device))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Work in this context, from any thread, and leave the thread's own as it was."""
        with _reported(self.gpu.name):
            call("cuCtxPushCurrent", self.handle)
            try:
                yield
            finally:
                call("cuCtxPopCurrent")

    def when_dropped(self, owner: object, release: Callable[..., Any], *arguments: Any) -> None:
        """Call `release` in this context once `owner` is gone, unless the process is ending."""
        weakref.finalize(owner, self._release, release, *arguments).atexit = False

    def _release(self, release: Callable[..., Any], *arguments: Any) -> None:
        with suppress(BackendError), self.current():  # a broken context has freed it already
            release(*arguments)

    def buffer(self, size: int) -> Resource:
        return Resource(self, call("cuMemAlloc", max(size, 1)), "cuMemFree")

    def pinned(self, size: int) -> Resource:
        return Resource(self, call("cuMemHostAlloc", size, 0), "cuMemFreeHost")

    def stream(self) -> Resource:
        flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
        return Resource(self, call("cuStreamCreate", flags), "cuStreamDestroy")

    def event(self) -> Resource:
        # A thread that waits should sleep: the optical flow needs the cores.
        flags = cu.CUevent_flags.CU_EVENT_DISABLE_TIMING | cu.CUevent_flags.CU_EVENT_BLOCKING_SYNC
        return Resource(self, call("cuEventCreate", flags), "cuEventDestroy")


class Resource:
    """A driver object that is destroyed with its last reference. Create it in a current context."""

    def __init__(self, context: Context, handle: Any, destructor: str) -> None:
        self.handle = int(handle)
        context.when_dropped(self, call, destructor, self.handle)


@contextmanager
def _reported(subject: str) -> Iterator[None]:
    try:
        yield
    except CudaError as error:
        advice = "; free some GPU memory or restore a smaller size" * ("OF_MEMORY" in str(error))
        raise BackendError(f"{subject}: {error}{advice}") from error
