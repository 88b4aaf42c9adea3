"""Restore frames that pycuda holds on the GPU: python pycuda_frames.py [ENGINE]

It needs an NVIDIA GPU, pycuda and the `cuda` extra. CuPy and torch arrays work the same way.
"""

import sys

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401  (the restorer finds this context, and works in it)
from pycuda import gpuarray

from ofr_sdk import Restorer


def scanner(count):
    """Stands for your own pipeline: a drifting pattern, with a speck of dust on each frame."""
    rows, columns = np.mgrid[:120, :160]
    for index in range(count):
        frame = np.uint8(128 + 60 * np.sin((columns + index) / 9) * np.cos(rows / 7))
        frame[50:54, 12 * index : 12 * index + 4] = 0
        yield gpuarray.to_gpu(frame)


if __name__ == "__main__":
    restorer = Restorer(sys.argv[1] if sys.argv[1:] else None)
    restored = list(restorer.process(scanner(12)))  # new GPUArrays, ready for your next kernel
    darkest = min(frame.get().min() for frame in restored)
    print(f"{restorer.runner.name} restored {len(restored)} frames; the darkest pixel is {darkest}")
