"""What `ofr doctor` finds out."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple

from ofr_sdk.backends import GPU_BACKENDS, open_runner
from ofr_sdk.backends.requirements import has_driver, require_gpu
from ofr_sdk.backends.self_check import self_check
from ofr_sdk.backends.sizes import probe_size, stage_sizes
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError, OfrError

# The distributions that may provide each library, and what to install if none does.
LIBRARIES = {
    "ONNX Runtime": (("onnxruntime-gpu", "onnxruntime"), "."),
    "cuda-python": (("cuda-bindings",), "'.[cuda]'"),
    "NVRTC": (("nvidia-cuda-nvrtc",), "'.[cuda]'"),
    "cuDNN": (("nvidia-cudnn-cu13",), "'.[cuda]'"),
    "cuBLAS": (("nvidia-cublas",), "'.[cuda]'"),
    "TensorRT": (("tensorrt-cu13", "tensorrt"), "'.[tensorrt]'"),
    "TensorRT-RTX": (("tensorrt-rtx", "tensorrt-rtx-cu13"), "'.[rtx]'"),
}


class Finding(NamedTuple):
    backend: str
    loads: bool
    works: bool
    report: str


def describe_gpu(device: int) -> str:
    if not has_driver():
        return "no NVIDIA driver; for a GPU back end, install release 580 or later"
    try:
        require_gpu("the GPU")
        from ofr_sdk.backends.cuda.context import find_gpu

        gpu = find_gpu(device)
    except BackendError as error:
        return str(error)
    cuda = f"{gpu.driver // 1000}.{gpu.driver % 1000 // 10}"
    return f"GPU {device}: {gpu.name}, sm_{gpu.architecture}, with a driver for CUDA {cuda}"


def libraries() -> dict[str, str]:
    """Each library's package and version, or how to install it."""
    states = {}
    for library, (names, target) in LIBRARIES.items():
        found = [f"{name} {d.version}" for name in names for d in metadata.distributions(name=name)]
        states[library] = found[0] if found else f"not installed: pip install {target}"
    return states


def examine(engine: Engine, device: int, size: tuple[int, int]) -> Iterator[Finding]:
    """Load each back end, in the order that `auto` tries them, and run its self-check anew."""
    size = probe_size(engine.manifest, stage_sizes(engine.manifest.traits, size)[0])
    for backend in (*GPU_BACKENDS, "cpu"):
        loads = False
        try:
            runner = open_runner(engine, backend, device)
            loads = True
            runner.prepare(*size)
            errors = self_check(runner, size)
        except OfrError as error:
            yield Finding(backend, loads, False, f"{'FAILED' if loads else 'unusable'}: {error}")
            continue
        stage = max(errors, key=errors.__getitem__)
        check = f"self-check passed, at worst {errors[stage]:.2%} off the CPU (stage {stage})"
        result = "the probe clip ran" if backend == "cpu" else check
        yield Finding(backend, True, True, f"usable: {result}")
