"""Compiling the CUDA sources with NVRTC, and launching their kernels."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import nvrtc

from ofr_sdk.plugins.driver import CudaError, call, checked, compute_capability

SOURCES = Path(__file__).parent


class Variant(NamedTuple):
    """A source file, and the macros that specialise it."""

    source: str
    macros: tuple[str, ...]


def sources_digest() -> str:
    """A hash of everything that decides what a plugin does inside a plan."""
    paths = sorted(path for path in SOURCES.iterdir() if path.suffix in (".cu", ".cuh", ".py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def compile_cubin(variant: Variant, architecture: int, *extra: str) -> tuple[bytes, str]:
    """Machine code for one architecture, and the compiler's log. It needs no GPU."""
    source, header = ((SOURCES / name).read_bytes() for name in (variant.source, "storage.cuh"))
    options = [f"--gpu-architecture=sm_{architecture}", *(f"-D{m}" for m in variant.macros), *extra]
    program = _nvrtc(
        "CreateProgram", source, variant.source.encode(), 1, [header], [b"storage.cuh"]
    )
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = bytearray(_nvrtc("GetProgramLogSize", program))
        _nvrtc("GetProgramLog", program, log)
        text = log.rstrip(b"\0").decode()
        if status:
            raise CudaError(f"{variant.source} does not compile for sm_{architecture}: {text}")
        cubin = bytearray(_nvrtc("GetCUBINSize", program))
        _nvrtc("GetCUBIN", program, cubin)
        return bytes(cubin), text
    finally:
        _nvrtc("DestroyProgram", program)


def launch(
    variant: Variant,
    name: str,
    threads: tuple[int, int, int],
    block: tuple[int, int, int],
    argument: Sequence[int],
    stream: int,
) -> None:
    """Queue a kernel over at least `threads`, in the current context.

    Every kernel takes one struct of 64-bit pointers and sizes, whose fields are `argument`.
    """
    kernel = _kernel(variant, name, compute_capability(call("cuCtxGetDevice")))
    grid = (-(-count // size) for count, size in zip(threads, block, strict=True))
    struct = np.array(argument, np.uint64)
    parameters = np.array([struct.ctypes.data], np.uint64)
    call("cuLaunchKernel", kernel, *grid, *block, 0, stream, parameters.ctypes.data, 0)


@cache
def _kernel(variant: Variant, name: str, architecture: int) -> Any:
    return call("cuLibraryGetKernel", _library(variant, architecture), name.encode())


@cache
def _library(variant: Variant, architecture: int) -> Any:
    """A library belongs to no context, so it serves torch's, pycuda's and ours alike."""
    cubin, _ = compile_cubin(variant, architecture)
    return call("cuLibraryLoadData", cubin, None, None, 0, None, None, 0)


def _nvrtc(name: str, *arguments: Any) -> Any:
    try:
        returned = getattr(nvrtc, f"nvrtc{name}")(*arguments)
    except RuntimeError as error:  # cuda-python looks for the library only at the first call
        raise CudaError("NVRTC does not load; run: pip install nvidia-cuda-nvrtc") from error
    return checked(f"nvrtc{name}", returned)
