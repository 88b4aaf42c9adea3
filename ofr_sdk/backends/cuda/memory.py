"""Pooled device tensors, and transfers through pinned memory that overlap with compute.

Only the compute stream ever writes a pooled buffer. So a buffer can go back to the pool while work
on it is still queued: whoever takes it next is queued behind that work.
"""

from __future__ import annotations

import ctypes
import math
import threading
from collections import defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ofr_sdk.backends.cuda.context import Context, Resource
from ofr_sdk.plugins.driver import call

UPLOADS_IN_FLIGHT = 4  # of each size; then the host waits, which bounds the pinned memory

Block = tuple[Resource, Resource]
"""A device buffer, and an event that marks its last write."""


class DeviceTensor:
    """A contiguous tensor that holds its buffer until its last reference goes."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, block: Block, pool: list[Block]
    ) -> None:
        self.shape, self.dtype, self.nbytes = shape, dtype, math.prod(shape) * dtype.itemsize
        self.address, self.written = (resource.handle for resource in block)
        self._block, self._pool = block, pool

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """A view for other libraries, valid for work on the compute stream."""
        data = self.address, False
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 2}

    def __del__(self) -> None:
        self._pool.append(self._block)


class _Lane:
    """One transfer's way between host and device: pinned memory and a stream of its own."""

    def __init__(self, context: Context, size: int) -> None:
        self.pinned, self.stream, self.done = (
            context.pinned(size),
            context.stream(),
            context.event(),
        )
        self._bytes = memoryview((ctypes.c_byte * size).from_address(self.pinned.handle))

    def view(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.frombuffer(self._bytes, dtype).reshape(shape)


class DeviceMemory:
    """The pool and the compute stream. Call it in a current context, from any thread."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._stream = context.stream()
        self.stream = self._stream.handle
        self.lock = threading.RLock()
        """Held to queue anything on the compute stream."""
        self._uploading = threading.Lock()
        self._free: defaultdict[int, list[Block]] = defaultdict(list)
        self._uploads: defaultdict[int, deque[tuple[_Lane, Resource]]] = defaultdict(deque)
        self._downloads: defaultdict[int, list[_Lane]] = defaultdict(list)

    def release(self) -> None:
        """Wait for all queued work, then free whatever is not in use."""
        call("cuStreamSynchronize", self.stream)
        for store in (self._free, self._uploads, self._downloads):
            store.clear()

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceTensor:
        with self.lock:
            tensor = self._take(shape, np.dtype(dtype))
            call("cuMemsetD8Async", tensor.address, 0, tensor.nbytes, self.stream)
            call("cuEventRecord", tensor.written, self.stream)
        return tensor

    def copy(self, address: int, shape: tuple[int, ...], dtype: np.dtype) -> DeviceTensor:
        """A pooled copy of what will be at `address` when the queued work is done."""
        with self.lock:
            tensor = self._take(shape, dtype)
            call("cuMemcpyDtoDAsync", tensor.address, address, tensor.nbytes, self.stream)
            call("cuEventRecord", tensor.written, self.stream)
        return tensor

    def upload(self, array: np.ndarray) -> DeviceTensor:
        """Returns as soon as the array is in pinned memory."""
        size = array.nbytes
        with self._uploading:
            ring = self._uploads[size]
            if len(ring) < UPLOADS_IN_FLIGHT:
                ring.appendleft((_Lane(self.context, size), self.context.buffer(size)))
            lane, landing = ring[0]
            ring.rotate(-1)
            call("cuEventSynchronize", lane.done.handle)
            lane.view(array.shape, array.dtype)[...] = array
            # It lands outside the pool: a pooled buffer may still be read by queued work, and
            # waiting for that work would end the overlap.
            call("cuMemcpyHtoDAsync", landing.handle, lane.pinned.handle, size, lane.stream.handle)
            call("cuEventRecord", lane.done.handle, lane.stream.handle)
            with self.lock:
                call("cuStreamWaitEvent", self.stream, lane.done.handle, 0)
                tensor = self.copy(landing.handle, array.shape, array.dtype)
                call("cuEventRecord", lane.done.handle, self.stream)
        return tensor

    def download(self, tensor: DeviceTensor) -> np.ndarray:
        """Waits for this tensor alone: work that was queued after it goes on meanwhile."""
        with self.lock:
            idle = self._downloads[tensor.nbytes]
            lane = idle.pop() if idle else _Lane(self.context, tensor.nbytes)
        stream = lane.stream.handle
        call("cuStreamWaitEvent", stream, tensor.written, 0)
        call("cuMemcpyDtoHAsync", lane.pinned.handle, tensor.address, tensor.nbytes, stream)
        call("cuEventRecord", lane.done.handle, stream)
        call("cuEventSynchronize", lane.done.handle)
        array = lane.view(tensor.shape, tensor.dtype).copy()
        idle.append(lane)
        return array

    def _take(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceTensor:
        size = math.prod(shape) * dtype.itemsize
        pool = self._free[size]
        block = pool.pop() if pool else (self.context.buffer(size), self.context.event())
        return DeviceTensor(shape, dtype, block, pool)
