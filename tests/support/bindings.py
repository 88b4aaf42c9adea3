"""The TensorRT bindings that the plugins are tested on: TensorRT-RTX's, or full TensorRT's.

Full TensorRT's libraries have no wheel. Its bindings load all the same on stubs that lead to the
lean runtime, which has the real plugin registry but no builder or parser. One process cannot hold
both sets of bindings.
"""

import os
import subprocess
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

VARIABLE = "OFR_TEST_BINDINGS"
NOT_IN_LEAN = [
    "createInferBuilder_INTERNAL",
    "createNvOnnxParser_INTERNAL",
    "createNvOnnxParserRefitter_INTERNAL",
    "getBuilderPluginRegistry",
    "getNvOnnxParserVersion",
    "initLibNvInferPlugins",
]

trt = import_module(os.environ.get(VARIABLE, "tensorrt_rtx"))


def environment_for_full_bindings(folder):
    """The environment of a process in which `trt` is full TensorRT's bindings."""
    (lean,) = Path(find_spec("tensorrt_lean_libs").origin).parent.glob("libnvinfer_lean.so.*")
    (folder / "stub.c").write_text("".join(f"void* {n}() {{ return 0; }}\n" for n in NOT_IN_LEAN))
    command = ["gcc", "-shared", "-fPIC", "-o", "stub.so", "stub.c", "-Wl,--no-as-needed", lean]
    subprocess.run(command, cwd=folder, check=True)
    for name in ("libnvinfer", "libnvinfer_plugin", "libnvonnxparser"):
        (folder / f"{name}.so{lean.suffix}").symlink_to("stub.so")
    libraries = f"{folder}:{lean.parent}"
    return os.environ | {VARIABLE: "tensorrt_bindings", "LD_LIBRARY_PATH": libraries}
