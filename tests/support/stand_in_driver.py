"""A stand-in for the CUDA driver. It is not a GPU: memory is the host's, and so is all arithmetic.

It holds our code to the driver's rules. Queued work runs only when something waits for it, fresh
memory holds NaNs, and calls need a current context. Where there is no driver, each call also goes
through cuda-python's real function, which rejects arguments of the wrong number or type.
"""

import ctypes
import itertools
import threading
import weakref
from collections import Counter, deque
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
from cuda.bindings import driver as cu
from support import host_kernels

from ofr_sdk.backends import diagnosis, requirements
from ofr_sdk.backends.cuda import context
from ofr_sdk.plugins import compiler

PRIMARY = 0x7000
HANDLES = itertools.count(0x10000, 16)
NEED_NO_CONTEXT = ("cuInit", "cuDevice", "cuDriver", "cuCtxGetCurrent", "cuCtxPush", "cuPointer")


class Refused(Exception):
    """Becomes a call's status, such as OUT_OF_MEMORY."""


@dataclass(eq=False)
class Stream:
    context: int
    queue: deque = field(default_factory=deque)
    done: int = 0
    capture: list | None = None

    def mark(self):
        return self, self.done + len(self.queue)

    def run_to(self, position):
        while self.done < position:
            self.queue.popleft()()
            self.done += 1


def array_at(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_byte * size).from_address(address), dtype).reshape(shape)


class StandInDriver:
    def __init__(self, architecture=89, version=13020, eager_transfers=False):
        self.architecture, self.version = architecture, version
        self.eager_transfers = eager_transfers
        """Host transfers run as early as they may, rather than as late."""
        self.memory_limit = 2**62
        self.first_z = 0
        """Kernels skip the samples of a batch before this one."""
        self.calls = Counter()
        self.launches = []
        self.copies = []
        """Each copy's kind, such as "HtoD", and its bytes."""
        self.device_memory, self.pinned_memory, self.streams, self.objects = {}, {}, {}, {}
        self.code = {}
        """Libraries and kernels, which stay loaded for the life of the process."""
        self.lock = threading.RLock()
        self._freed = []
        self._thread = threading.local()

    @contextmanager
    def installed(self):
        has_driver = requirements.has_driver()
        with ExitStack() as stack:
            for name in (name for name in dir(self) if name.startswith("cu")):
                call = partial(self._call, name, None if has_driver else getattr(cu, name))
                stack.enter_context(mock.patch.object(cu, name, call))
            for module in (requirements, diagnosis):
                stack.enter_context(mock.patch.object(module, "has_driver", lambda: True))
            stack.enter_context(mock.patch.object(compiler, "compile_cubin", self._compile))
            stack.enter_context(mock.patch.object(context, "weakref", self._weakref(stack)))
            stack.callback(compiler._kernel.cache_clear)
            stack.callback(compiler._library.cache_clear)
            yield self

    def _weakref(self, stack):
        """What outlives the stand-in must not be handed to the real driver."""

        def finalize(*arguments):
            finalizer = weakref.finalize(*arguments)
            stack.callback(finalizer.detach)
            return finalizer

        return SimpleNamespace(finalize=finalize)

    @property
    def contexts(self):
        """The calling thread's stack."""
        return vars(self._thread).setdefault("stack", [])

    def enqueue(self, stream, work):
        """The default stream runs its work at once."""
        with self.lock:
            if stream in (0, 1):
                work()
                return
            stream = self._stream(stream)
            (stream.queue if stream.capture is None else stream.capture).append(work)

    def check_extent(self, address, size, blocks=None):
        blocks = self.device_memory if blocks is None else blocks
        with self.lock:
            inside = any(0 <= address - start <= len(b) - size for start, b in list(blocks.items()))
        assert inside, "outside every live allocation"

    def _call(self, name, real, *arguments):
        if real:
            with suppress(RuntimeError):  # it converts the arguments, and then finds no driver
                real(*arguments)
        with self.lock:
            self.calls[name] += 1
            if name.startswith("cuMemcpy"):
                self.copies.append((name[8:12], arguments[2]))
            try:
                if not (self.contexts or name.startswith(NEED_NO_CONTEXT)):
                    raise Refused("INVALID_CONTEXT")
                result = getattr(self, name)(*arguments)
            except Refused as refusal:
                return getattr(cu.CUresult, f"CUDA_ERROR_{refusal}"), None
        results = result if isinstance(result, tuple) else () if result is None else (result,)
        return cu.CUresult.CUDA_SUCCESS, *results

    def _compile(self, variant, architecture):
        assert architecture == self.architecture
        return self._new(variant, self.code).to_bytes(8), ""

    def _new(self, value, store):
        store[handle := next(HANDLES)] = value
        return handle

    def _stream(self, handle):
        if handle not in self.streams or self.streams[handle].context != self.contexts[-1]:
            raise Refused("INVALID_HANDLE")
        return self.streams[handle]

    def _allocate(self, blocks, size):
        if not size:
            raise Refused("INVALID_VALUE")
        if size + sum(map(len, blocks.values())) > self.memory_limit:
            raise Refused("OUT_OF_MEMORY")
        block = np.full(size, 0xFF, np.uint8)
        blocks[block.ctypes.data] = block
        return block.ctypes.data

    def _free(self, blocks, address):
        self._freed.append(blocks.pop(address))
        self._freed[-1][:] = 0xFF  # work that is still queued on it reads NaNs

    def _transfer(self, target, source, size, stream):
        self.enqueue(stream, partial(ctypes.memmove, target, source, size))
        if self.eager_transfers:
            self.cuStreamSynchronize(stream)

    def cuInit(self, flags):
        assert flags == 0

    def cuDriverGetVersion(self):
        return self.version

    def cuDeviceGetCount(self):
        return 1

    def cuDeviceGet(self, ordinal):
        return cu.CUdevice(ordinal)

    def cuDeviceGetName(self, length, device):
        return b"Stand-in\0".ljust(length)

    def cuDeviceGetAttribute(self, attribute, device):
        major, minor = divmod(self.architecture, 10)
        return {"MAJOR": major, "MINOR": minor}[attribute.name.rpartition("_")[2]]

    def cuDevicePrimaryCtxRetain(self, device):
        return cu.CUcontext(PRIMARY)

    def cuCtxGetCurrent(self):
        return cu.CUcontext(self.contexts[-1] if self.contexts else 0)

    def cuCtxGetDevice(self):
        return cu.CUdevice(0)

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self):
        return cu.CUcontext(self.contexts.pop())

    def cuCtxSynchronize(self):
        for stream in list(self.streams.values()):
            stream.run_to(stream.mark()[1])

    def cuPointerGetAttribute(self, attribute, address):
        assert attribute.name.endswith("DEVICE_ORDINAL")
        if address not in self.device_memory:
            raise Refused("INVALID_VALUE")
        return 0

    def cuMemGetInfo(self):
        return self.memory_limit - sum(map(len, self.device_memory.values())), self.memory_limit

    def cuMemAlloc(self, size):
        return cu.CUdeviceptr(self._allocate(self.device_memory, size))

    def cuMemHostAlloc(self, size, flags):
        return self._allocate(self.pinned_memory, size)

    def cuMemFree(self, address):
        self._free(self.device_memory, address)

    def cuMemAllocAsync(self, size, stream):
        return self.cuMemAlloc(size)

    def cuMemFreeAsync(self, address, stream):
        self.enqueue(stream, partial(self.cuMemFree, address))

    def cuMemFreeHost(self, address):
        self._free(self.pinned_memory, address)

    def cuMemsetD8Async(self, address, value, size, stream):
        self.check_extent(address, size)
        self.enqueue(stream, partial(ctypes.memset, address, value, size))

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        self.check_extent(target, size)
        self.check_extent(source, size)
        self.enqueue(stream, partial(ctypes.memmove, target, source, size))

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.check_extent(target, size)
        self.check_extent(source, size, self.pinned_memory)
        self._transfer(target, source, size, stream)

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.check_extent(target, size, self.pinned_memory)
        self.check_extent(source, size)
        self._transfer(target, source, size, stream)

    def cuMemcpyHtoD(self, target, source, size):
        self.check_extent(target, size)
        ctypes.memmove(target, source, size)

    def cuMemcpyDtoH(self, target, source, size):
        self.check_extent(source, size)
        ctypes.memmove(target, source, size)

    def cuStreamCreate(self, flags):
        self.streams[handle := next(HANDLES)] = Stream(self.contexts[-1])
        return cu.CUstream(handle)

    def cuStreamDestroy(self, stream):
        del self.streams[stream]

    def cuStreamSynchronize(self, stream):
        if stream not in (0, 1):
            stream = self._stream(stream)
            assert stream.capture is None
            stream.run_to(stream.mark()[1])

    def cuEventCreate(self, flags):
        return cu.CUevent(self._new(Stream(0).mark(), self.objects))

    def cuEventRecord(self, event, stream):
        self.objects[event] = (Stream(0) if stream in (0, 1) else self._stream(stream)).mark()

    def cuEventSynchronize(self, event):
        Stream.run_to(*self.objects[event])

    def cuStreamWaitEvent(self, stream, event, flags):
        self.enqueue(stream, partial(Stream.run_to, *self.objects[event]))

    def cuEventDestroy(self, handle):
        del self.objects[handle]

    def cuLibraryLoadData(self, code, *options):
        return cu.CUlibrary(int.from_bytes(code))

    def cuLibraryGetKernel(self, library, name):
        return cu.CUkernel(self._new((self.code[int(library)], name.decode()), self.code))

    def cuLaunchKernel(self, kernel, *arguments):
        *sizes, shared, stream, parameters, extra = arguments
        grid, block = tuple(sizes[:3]), tuple(sizes[3:])
        assert np.prod(block) <= 1024 and 0 < grid[0] < 2**31 and 0 < max(grid[1:]) < 2**16
        assert shared == extra == 0
        variant, name = self.code[int(kernel)]
        self.launches.append((variant, name, stream))
        work = host_kernels.queued(variant, name, grid, block, parameters, self.first_z)
        self.enqueue(stream, work)
