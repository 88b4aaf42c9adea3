"""Calling the CUDA driver through cuda-python, with its status codes as exceptions."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver as cu


class CudaError(RuntimeError):
    """The driver or NVRTC refused a call."""


def call(name: str, *arguments: Any) -> Any:
    """The result of the driver function with this name: nothing, one value or a tuple."""
    return checked(name, getattr(cu, name)(*arguments))


def checked(name: str, returned: tuple[Any, ...]) -> Any:
    """What follows the status in one of cuda-python's results."""
    status, *results = returned
    if status:
        raise CudaError(f"{name} failed with {status.name}")
    return results[0] if len(results) == 1 else tuple(results) or None


def compute_capability(device: Any) -> int:
    """The number in the name of a GPU's architecture, such as 89 for sm_89."""
    names = cu.CUdevice_attribute
    major = call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return int(10 * major + minor)
