"""Frames that live on a GPU: arrays of torch, CuPy or pycuda, by `__cuda_array_interface__`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.samples import DeviceSamples, Place
from ofr_sdk.errors import FrameError
from ofr_sdk.pictures.arrays import ArrayPicture
from ofr_sdk.pictures.samples import Edit, SamplePicture, check_size
from ofr_sdk.pictures.view import View
from ofr_sdk.plugins import pixels as kernels
from ofr_sdk.plugins.driver import CudaError, call

LEGACY_STREAM = 1  # the driver's handle of the default stream, and the interface's too


class CudaPicture(SamplePicture):
    """A GPU array's frame, which comes back as a new array of the same library.

    Its samples visit the host only if something there asks for `components`, which a GPU back end
    in the same context does not.
    """

    def __init__(self, frame: Any) -> None:
        duplicate = getattr(frame, "clone", None) or getattr(frame, "copy", None)
        if duplicate is None:
            raise FrameError(
                f"a {type(frame).__name__} has no clone() or copy() to hold the result"
            )
        given = frame.__cuda_array_interface__
        shape, self._dtype = tuple(given["shape"]), np.dtype(given["typestr"])
        # A host array is held to the same rules, so one pixel of the same kind is tried as one.
        alike = np.broadcast_to(np.zeros((), self._dtype), shape)
        pixel = ArrayPicture(alike[:1, :1] if len(shape) == 2 or shape[2:] == (3,) else alike)
        self.coding, self.format, self.size = pixel.coding, pixel.format, shape[:2]
        check_size(*self.size)
        ordinal = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        try:
            self._context = Context(call("cuPointerGetAttribute", ordinal, given["data"][0]))
        except CudaError as error:
            raise FrameError(f"its samples are on no GPU of this process ({error})") from error
        # Both are made now, since the caller's library may work only in the caller's thread. A copy
        # is dense whatever the frame's strides are, though torch keeps the order of the axes.
        self._source, self.result = duplicate(), duplicate()
        self._address = self._source.__cuda_array_interface__["data"][0]
        interface = self.result.__cuda_array_interface__
        self.result_address: int = interface["data"][0]
        self._layout = shape, self._dtype, interface.get("strides")
        with self._context.current():
            stream = _stream_of(self.result)
            self.copied = self._context.event()
            call("cuEventRecord", self.copied.handle, stream)
            if not self.coding.bits:
                ArrayPicture(np.full((1, 1), self._reach(stream)))

    def is_within_reach(self, context: Context) -> bool:
        """Whether our kernels can work on it where it lies, from this context."""
        return context.handle == self._context.handle and self._dtype.name in kernels.KINDS

    def samples(self) -> DeviceSamples:
        """The private copy, for work that is queued behind `copied`."""
        shape, dtype, strides = self._layout
        dense = np.cumprod([1, *shape[:0:-1]])[::-1].tolist()
        row, step, *across = [s // dtype.itemsize for s in strides] if strides else dense
        firsts = [index * across[0] for index in range(3)] if across else [0]
        places = [Place(self.size, first, row, step) for first in firsts]
        return DeviceSamples(self, dtype, places, self._address)

    @property
    def components(self) -> Sequence[np.ndarray]:  # type: ignore[override]
        return _components(self._on_host)

    def edited(self, edit: Edit | None = None) -> Any:
        if edit:
            samples = super().edited(edit)
            with self._context.current():
                call("cuMemcpyHtoD", self.result_address, samples.ctypes.data, samples.nbytes)
                call("cuStreamSynchronize", LEGACY_STREAM)  # it may return before the samples land
        return self.result

    def _copy(self) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        samples = self._on_host.copy("K")
        return samples, _components(samples)

    @cached_property
    def _on_host(self) -> np.ndarray:
        shape, dtype, strides = self._layout
        samples = np.ndarray(shape, dtype, np.empty(shape, dtype), strides=strides)
        with self._context.current():
            call("cuEventSynchronize", self.copied.handle)
            call("cuMemcpyDtoH", samples.ctypes.data, self._address, samples.nbytes)
        return samples

    def _reach(self, stream: int) -> float:
        """The largest finite magnitude among float samples; NaN if none is finite."""
        if self._dtype.name not in kernels.KINDS:
            finite = np.abs(self._on_host[np.isfinite(self._on_host)])
            return float(finite.max()) if finite.size else np.nan
        frame, rows = self.samples().described(View.of(self.size)), self.size[0]
        found = np.empty((len(frame.parts), rows), np.float32)
        # Freeing in the stream's order, unlike cuMemFree, waits for nothing else on the GPU.
        address = int(call("cuMemAllocAsync", found.nbytes, stream))
        try:
            for index, part in enumerate(frame.parts):
                alone = (part._replace(result=address + index * found.strides[0]),)
                kernels.run("reach", frame._replace(parts=alone), rows, 1, stream)
            call("cuStreamSynchronize", stream)
            call("cuMemcpyDtoH", found.ctypes.data, address, found.nbytes)
        finally:
            call("cuMemFreeAsync", address, stream)
        return float(found.max()) if found.max() >= 0 else np.nan


def _components(frame: np.ndarray) -> list[np.ndarray]:
    return list(np.moveaxis(np.atleast_3d(frame), 2, 0))


def _stream_of(array: Any) -> int:
    """The stream on which an array's library has just queued its work."""
    if stream := array.__cuda_array_interface__.get("stream"):
        return int(stream)
    torch = sys.modules.get("torch")  # its tensors name none
    if torch and isinstance(array, torch.Tensor):
        return int(torch.cuda.current_stream(array.device).cuda_stream) or LEGACY_STREAM
    return LEGACY_STREAM
