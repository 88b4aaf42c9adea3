"""The GPU command, rehearsed, so that no time on a GPU goes to typos."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

COMMAND = Path(__file__).parent
ABSENT = [
    "OpenEXR",
    "av",
    "flask",
    "imagecodecs",
    "onnx",
    "onnxruntime",
    "onnxscript",
    "psutil",
    "pytest",
    "tensorrt_rtx",
    "tifffile",
    "tqdm",
]
# As on a machine with a bare checkout and six packages.
BARE = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({ABSENT}))
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in str(finder).lower()]
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def rehearse(folder, *options, bare=True):
    command = [sys.executable, *["-c", BARE] * bare, COMMAND, "--rehearse"]
    command += ["--json", "results.json", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((folder / "results.json").read_text())
    assert "Stand-in" in results["device"]
    return [name for name, result in results.items() if result == "rehearsed"]


def test_the_scans_steps(tmp_path):
    assert len(rehearse(tmp_path, "-k", "scan")) == 3


def test_the_whole_path_on_a_bare_machine(tmp_path):
    assert rehearse(tmp_path, "-k", "whole path") == ["test whole path on torch"]


@pytest.mark.slow
def test_every_step_on_a_bare_machine(tmp_path):
    assert len(rehearse(tmp_path)) == 17


@pytest.mark.slow
def test_the_steps_of_each_back_end(tmp_path):
    """Five for each of four. No other step uses what a bare machine lacks."""
    assert len(rehearse(tmp_path, "-k", " on ", bare=False)) == 20


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["fp16", "fp32"])
def test_the_triton_baseline_compiles_for_a_gpu(stored, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.syspath_prepend(COMMAND)
    from triton_scan import _scan

    types = [f"*{stored}"] * 2 + ["*fp32"] + [f"*{stored}"] * 3 + ["i32"] * 2 + ["constexpr"] * 2
    signature = dict(zip(_scan.arg_names, types, strict=True))
    source = triton.compiler.ASTSource(_scan, signature, {"STATES": 16, "BLOCK": 256})
    assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"].startswith(b"\x7fELF")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
@pytest.mark.slow
def test_without_a_gpu_it_says_so():
    done = subprocess.run([sys.executable, COMMAND], capture_output=True, text=True)
    assert (done.returncode, done.stderr[:18]) == (1, "torch finds no GPU")
