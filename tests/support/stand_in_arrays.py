"""A stand-in for a torch, CuPy or pycuda array on the stand-in driver."""

import numpy as np
from support.stand_in_driver import array_at

from ofr_sdk.plugins.driver import call


class GpuArray:
    """Like those libraries, it fills itself by queued work, in the calling thread's context.

    One that names no stream works on the default stream, as pycuda does.
    """

    def __init__(self, driver, array, names_stream=True, stream=None):
        self.driver, self.names_stream = driver, names_stream
        self.shape, self.dtype = array.shape, array.dtype
        content = array if stream else array.copy("K")  # a copy reads its source only when it runs
        self.address = int(call("cuMemAlloc", array.nbytes))
        self.stream = stream or (int(call("cuStreamCreate", 0)) if names_stream else 1)
        memory = array_at(self.address, array.size, array.dtype)
        self.view = np.ndarray(array.shape, array.dtype, memory, strides=content.strides)
        driver.enqueue(self.stream, lambda: np.copyto(self.view, content))

    @property
    def __cuda_array_interface__(self):
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address, False),
            "strides": None if self.view.flags.c_contiguous else self.view.strides,
            "version": 3,
            "stream": self.stream if self.names_stream else None,
        }

    def copy(self):
        return GpuArray(self.driver, self.view, self.names_stream, self.stream)

    def get(self):
        call("cuStreamSynchronize", self.stream)
        return self.view.copy("K")
