"""The CUDA sources, compiled for the host. It checks arithmetic and indexing, not the GPU."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from ofr_sdk.plugins.compiler import SOURCES

ARGUMENT_OF = {
    "flow_warp.cu": "Warp",
    "layer_norm.cu": "Norm",
    "selective_scan.cu": "Scan",
    "pixels.cu": "Frame",
}
Triple = ctypes.c_uint * 3


@cache
def library(variant):
    macros = [
        f'SOURCE="{SOURCES / variant.source}"',
        f"ARGUMENT={ARGUMENT_OF[variant.source]}",
        *variant.macros,
    ]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "kernels.so"
        command = ["g++", "-xc++", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-o", output]
        shim = Path(__file__).with_name("cuda_on_host.h")
        subprocess.run([*command, *(f"-D{macro}" for macro in macros), shim], check=True)
        return ctypes.CDLL(output)


def queued(variant, name, grid, block, parameters, first_z=0):
    """A function that runs the kernel. Its argument is copied now, as the driver does."""
    built = library(variant)
    size = ctypes.c_uint.in_dll(built, "argument_size").value
    argument = ctypes.string_at(ctypes.c_void_p.from_address(parameters).value, size)
    return lambda: built.launch(built[name], argument, Triple(*grid), Triple(*block), first_z)
