"""Frames that live on a GPU: arrays of torch, CuPy or pycuda, by `__cuda_array_interface__`."""

from __future__ import annotations

from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.errors import FrameError
from ofr_sdk.pictures.arrays import ArrayPicture
from ofr_sdk.pictures.samples import Edit
from ofr_sdk.plugins.driver import CudaError, call

LEGACY_STREAM = 1  # the driver's handle of the default stream, and the interface's too


class CudaPicture(ArrayPicture):
    """A GPU array's frame, which comes back as a new array of the same library.

    The samples visit the host, where motion, cuts and flicker are found.
    """

    def __init__(self, frame: Any) -> None:
        duplicate = getattr(frame, "clone", None) or getattr(frame, "copy", None)
        if duplicate is None:
            raise FrameError(
                f"a {type(frame).__name__} has no clone() or copy() to hold the result"
            )
        address = frame.__cuda_array_interface__["data"][0]
        if not address:
            raise FrameError("it holds no pixels")
        ordinal = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        try:
            self._context = Context(call("cuPointerGetAttribute", ordinal, address))
        except CudaError as error:
            raise FrameError(f"its samples are on no GPU of this process ({error})") from error
        # Made now, since the caller's library may work only in the caller's thread. A copy is also
        # dense whatever the frame's strides are, though torch keeps the order of the axes.
        self._result = duplicate()
        interface = self._result.__cuda_array_interface__
        self._address = interface["data"][0]
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        self._layout = shape, dtype, interface.get("strides")
        samples = self._host_array()
        with self._context.current():
            if interface.get("stream"):
                call("cuStreamSynchronize", interface["stream"])
            else:  # torch names no stream, so the copy may be queued on any
                call("cuCtxSynchronize")
            call("cuMemcpyDtoH", samples.ctypes.data, self._address, samples.nbytes)
        super().__init__(samples)

    def edited(self, edit: Edit | None = None) -> Any:
        return self._on_device(super().edited(edit))

    def _host_array(self) -> np.ndarray:
        shape, dtype, strides = self._layout
        return np.ndarray(shape, dtype, np.empty(shape, dtype), strides=strides)

    def _on_device(self, frame: np.ndarray) -> Any:
        samples = self._host_array()
        samples[...] = frame
        with self._context.current():
            call("cuMemcpyHtoD", self._address, samples.ctypes.data, samples.nbytes)
            call("cuStreamSynchronize", LEGACY_STREAM)  # it may return before the samples land
        return self._result
