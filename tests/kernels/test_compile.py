import re
from unittest import mock

import pytest
from cuda.bindings import nvrtc
from cuda.pathfinder import DynamicLibNotFoundError

from ofr_sdk.plugins import kernels, pixels
from ofr_sdk.plugins.compiler import Variant, compile_cubin
from ofr_sdk.plugins.driver import CudaError

VARIANTS = [
    pixels.VARIANT,
    kernels.scan_variant(True, 4, 16),
    kernels.scan_variant(False, 4, 16),
    kernels.scan_variant(True, 1, 4),
    kernels.norm_variant(True, 76, 1e-5),
    kernels.norm_variant(False, 76, 1e-5),
    *(
        kernels.warp_variant(half, mode, padding)
        for half in (True, False)
        for mode in kernels.TAPS
        for padding in kernels.PADDINGS
    ),
]
KERNELS = {"selective_scan.cu": 3, "pixels.cu": 6}


@pytest.mark.parametrize("architecture", [75, 80, 86, 89, 90, 100, 120])
def test_kernels_compile_with_everything_in_registers(architecture):
    for variant in VARIANTS:
        # A cached compilation would leave the log empty.
        cubin, log = compile_cubin(variant, architecture, "--ptxas-options=-v", "--no-cache")
        assert cubin.startswith(b"\x7fELF")
        assert "warning" not in log
        usage = re.findall(
            r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", log
        )
        assert usage == [("0", "0", "0")] * KERNELS.get(variant.source, 1), (variant, log)


def test_a_missing_nvrtc_is_an_error_that_a_back_end_reports(monkeypatch):
    monkeypatch.setattr(nvrtc, "nvrtcCreateProgram", mock.Mock(side_effect=DynamicLibNotFoundError))
    with pytest.raises(CudaError, match="pip install nvidia-cuda-nvrtc"):
        compile_cubin(pixels.VARIANT, 89)


def test_a_failure_carries_the_compilers_message():
    with pytest.raises(CudaError, match=r"(?s)flow_warp.cu does not compile for sm_89.*TAPS"):
        compile_cubin(Variant("flow_warp.cu", ()), 89)
