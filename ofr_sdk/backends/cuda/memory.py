"""Pooled device tensors, and transfers through pinned memory that overlap with compute.

All compute goes on one stream. So a buffer can go back to the pool while work on it is still
queued: whoever writes it next is queued behind that work. Uploads come by streams of their own, and
so have a pool of their own, in which each buffer remembers the work that may still be reading it.
"""

from __future__ import annotations

import ctypes
import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ofr_sdk.backends.cuda.context import Context, Resource
from ofr_sdk.plugins.driver import call

UPLOADS_IN_FLIGHT = 4
"""Of each size. Then the host waits, which bounds the pinned memory."""
SIZES_PER_OCTAVE = 16
"""Buffers come in a few sizes, so that tensors whose sizes vary do not make the pools grow."""

Shape = tuple[int, ...]


class Mark:
    """A point in a stream's work. Its event is used again once nothing refers to it."""

    def __init__(self, event: Resource, spare: list[Resource]) -> None:
        self.handle, self._event, self._spare = event.handle, event, spare

    def __del__(self) -> None:
        self._spare.append(self._event)


class DeviceTensor:
    """A contiguous tensor that holds its buffer until its last reference goes."""

    def __init__(
        self, shape: Shape, dtype: np.dtype, address: int, ready: Mark, drop: Callable[[], None]
    ) -> None:
        self.shape, self.dtype, self.nbytes = shape, dtype, math.prod(shape) * dtype.itemsize
        self.address, self.ready, self._drop = address, ready, drop

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """A view for other libraries, valid for work on the compute stream."""
        data = self.address, False
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 2}

    def __del__(self) -> None:
        self._drop()


class _Lane:
    """One transfer's way between host and device: pinned memory and a stream of its own."""

    def __init__(self, context: Context, size: int) -> None:
        self.pinned = context.pinned(size)
        self.stream, self.done = context.stream(), context.event()
        self._bytes = memoryview((ctypes.c_byte * size).from_address(self.pinned.handle))

    def view(self, shape: Shape, dtype: np.dtype) -> np.ndarray:
        return np.frombuffer(self._bytes, dtype, math.prod(shape)).reshape(shape)


class DeviceMemory:
    """The pools and the compute stream. Make it in a current context; then any thread may call."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._stream = context.stream()
        self.stream = self._stream.handle
        self._lock = threading.RLock()
        self._events: list[Resource] = []
        self._latest = Mark(context.event(), self._events)
        self._depth = 0
        self._free: defaultdict[int, list[Resource]] = defaultdict(list)
        self._landings: defaultdict[int, deque[tuple[Resource, Mark]]] = defaultdict(deque)
        self._uploads: defaultdict[int, deque[_Lane]] = defaultdict(deque)
        self._downloads: defaultdict[int, list[_Lane]] = defaultdict(list)

    @contextmanager
    def queueing(self) -> Iterator[Mark]:
        """Inside, one thread takes `empty` tensors and queues work. The mark is that work's end."""
        with self.context.current(), self._lock:
            if not self._depth:
                event = self._events.pop() if self._events else self.context.event()
                self._latest = Mark(event, self._events)
            self._depth += 1
            try:
                yield self._latest
            finally:
                self._depth -= 1
                if not self._depth:
                    call("cuEventRecord", self._latest.handle, self.stream)

    def empty(self, shape: Shape, dtype: DTypeLike) -> DeviceTensor:
        """A tensor for the work that is now being queued to write."""
        assert self._depth
        size = _capacity(math.prod(shape) * np.dtype(dtype).itemsize)
        pool = self._free[size]
        buffer = pool.pop() if pool else self.context.buffer(size)
        return DeviceTensor(
            shape, np.dtype(dtype), buffer.handle, self._latest, lambda: pool.append(buffer)
        )

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceTensor:
        with self.queueing():
            tensor = self.empty(shape, dtype)
            call("cuMemsetD8Async", tensor.address, 0, tensor.nbytes, self.stream)
        return tensor

    def upload(self, array: np.ndarray) -> DeviceTensor:
        """Returns as soon as the array is in pinned memory."""
        return self.upload_joined([array], array.dtype, array.shape)

    def upload_joined(
        self, arrays: Sequence[np.ndarray], dtype: np.dtype, shape: Shape | None = None
    ) -> DeviceTensor:
        """Arrays laid end to end as one tensor, flat unless given a shape, in one transfer."""
        count = sum(array.size for array in arrays)
        shape, size = (count,) if shape is None else shape, _capacity(count * dtype.itemsize)
        with self.context.current():
            with self._lock:
                lanes = self._uploads[size]
                full = len(lanes) >= UPLOADS_IN_FLIGHT
                lane = lanes.popleft() if full else _Lane(self.context, size)
            call("cuEventSynchronize", lane.done.handle)
            joined = lane.view((count,), dtype)
            for part, array in zip(
                laid_out(joined, [a.shape for a in arrays]), arrays, strict=True
            ):
                part[...] = array
            with self._lock:
                buffer, pool = self._landing(size, lane), self._landings[size]
                source, stream = lane.pinned.handle, lane.stream.handle
                call("cuMemcpyHtoDAsync", buffer.handle, source, joined.nbytes, stream)
                call("cuEventRecord", lane.done.handle, stream)
                with self.queueing():
                    call("cuStreamWaitEvent", self.stream, lane.done.handle, 0)
                lanes.append(lane)

                def drop() -> None:
                    pool.append((buffer, self._latest))

                return DeviceTensor(shape, dtype, buffer.handle, self._latest, drop)

    def download(self, tensor: DeviceTensor) -> np.ndarray:
        """A new host array."""
        with self.downloaded(tensor) as array:
            return array.copy()

    @contextmanager
    def downloaded(self, tensor: DeviceTensor) -> Iterator[np.ndarray]:
        """The tensor in pinned memory, which is valid only inside.

        It waits for this tensor alone: work that was queued after it goes on meanwhile.
        """
        size = _capacity(tensor.nbytes)
        with self.context.current():
            with self._lock:
                idle = self._downloads[size]
                lane = idle.pop() if idle else _Lane(self.context, size)
            stream = lane.stream.handle
            call("cuStreamWaitEvent", stream, tensor.ready.handle, 0)
            call("cuMemcpyDtoHAsync", lane.pinned.handle, tensor.address, tensor.nbytes, stream)
            call("cuEventRecord", lane.done.handle, stream)
            call("cuEventSynchronize", lane.done.handle)
        yield lane.view(tensor.shape, tensor.dtype)
        idle.append(lane)

    def wait(self, mark: Mark) -> None:
        with self.context.current():
            call("cuEventSynchronize", mark.handle)

    def release(self) -> None:
        """Wait for all queued work, then free whatever is not in use."""
        with self.context.current(), self._lock:
            call("cuStreamSynchronize", self.stream)
            for store in (self._free, self._landings, self._uploads, self._downloads):
                for pool in store.values():
                    pool.clear()
                store.clear()

    def _landing(self, size: int, lane: _Lane) -> Resource:
        """A buffer for an upload: the longest unused, so that its readers have likely finished."""
        pool = self._landings[size]
        if len(pool) < UPLOADS_IN_FLIGHT:
            return self.context.buffer(size)
        buffer, last_read = pool.popleft()
        call("cuStreamWaitEvent", lane.stream.handle, last_read.handle, 0)
        return buffer


def laid_out(flat: np.ndarray, shapes: Sequence[Shape]) -> list[np.ndarray]:
    """Views of the arrays that lie end to end in `flat`."""
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _capacity(size: int) -> int:
    """The size of buffer that holds this many bytes."""
    step = max(1 << size.bit_length() >> SIZES_PER_OCTAVE.bit_length(), 16)
    return max(-(-size // step), 1) * step
