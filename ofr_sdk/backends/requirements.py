"""Whether the driver and NVIDIA's packages are there, and what to install if not."""

from __future__ import annotations

import ctypes
import re
import sys
from importlib import import_module
from typing import Any

from ofr_sdk.errors import BackendError

EXTRA_OF = {"cuda.bindings": "cuda", "tensorrt": "tensorrt", "tensorrt_rtx": "rtx"}
OLDEST = {"tensorrt": (10, 16), "tensorrt_rtx": (1, 7)}
"""As in the extras. A machine may well have an earlier release, installed for something else."""


def loads(library: str) -> bool:
    """Whether a shared library can be loaded by its file name."""
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed. It imports nothing, so start-up does not pay for it."""
    return loads("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def install_advice(extra: str) -> str:
    return f"in the source folder, run: pip install '.[{extra}]'"


def require(module: str, user: str) -> Any:
    """Import one of NVIDIA's packages on behalf of `user`, such as "the cuda back end"."""
    advice = install_advice(EXTRA_OF[module])
    try:
        found = import_module(module)
    except (ImportError, OSError) as error:
        raise BackendError(
            f"{user} needs {module}, which does not load ({error}); {advice}"
        ) from error
    if oldest := OLDEST.get(module):
        version = getattr(found, "__version__", "none")
        if tuple(map(int, re.findall(r"\d+", version))) < oldest:
            raise BackendError(
                f"{user} needs {module} {oldest[0]}.{oldest[1]} or later, found {version}; {advice}"
            )
    return found


def require_gpu(user: str) -> None:
    """Call this before importing any module that talks to the driver."""
    if not has_driver():
        raise BackendError(
            f"{user} needs an NVIDIA GPU, and this machine has no NVIDIA driver; "
            "install one, or use the cpu back end"
        )
    require("cuda.bindings", user)
