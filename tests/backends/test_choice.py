"""Which back end opens, and what is said when one cannot."""

import logging
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from support.conformance import SIZE, film

from ofr_sdk import Restorer
from ofr_sdk.backends import GPU_BACKENDS, open_runner
from ofr_sdk.backends.cuda import provider
from ofr_sdk.backends.requirements import has_driver
from ofr_sdk.cli import main
from ofr_sdk.engine.file import SHIPPED, Engine, shipped_names
from ofr_sdk.errors import BackendError

without_gpu = pytest.mark.skipif(has_driver(), reason="needs a machine with no NVIDIA driver")


def test_an_unknown_back_end_lists_the_choices(engine):
    with pytest.raises(BackendError, match="'trt'; choose from auto, cpu, tensorrt, tensorrt-rtx"):
        open_runner(engine, "trt")


@without_gpu
@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_no_gpu_gives_one_line_and_no_output_file(engine_file, backend, tmp_path):
    source = tmp_path / "film.mkv"
    make = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc2=s=64x48:d=0.2", "-c:v", "ffv1"]
    subprocess.run([*make, source], check=True)
    command = [
        "restore",
        source,
        tmp_path / "out.mkv",
        "--engine",
        engine_file,
        "--backend",
        backend,
    ]
    done = subprocess.run(
        [sys.executable, "-m", "ofr_sdk", *command], capture_output=True, text=True
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"ofr: the {backend} back end needs an NVIDIA GPU")
    assert list(tmp_path.iterdir()) == [source]


@without_gpu
def test_auto_without_a_gpu_imports_nothing_of_nvidias(engine_file):
    script = f"""
import logging, sys
from ofr_sdk import Restorer
logging.basicConfig(level=logging.INFO, format="%(message)s")
Restorer({engine_file!r})
print([name for name in sys.modules if name.startswith(("cuda", "tensorrt", "ofr_sdk.plugins"))])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "back end: cpu\n")


@without_gpu
def test_doctor_without_a_gpu_says_what_to_install(engine_file, capsys):
    assert main(["doctor", "--engine", engine_file, "--size", "56x40"]) == 0
    report = capsys.readouterr().out
    assert "no NVIDIA driver; for a GPU back end, install" in report
    assert report.count("unusable") == 3 and "auto chooses: cpu" in report


def test_auto_takes_the_first_that_loads_and_says_so(engine, driver, libraries, caplog):
    def chosen():
        name = Restorer(engine).runner.name
        assert [m for m in caplog.messages if m.startswith("back end")][-1].split()[2] == name
        return name

    caplog.set_level(logging.INFO, "ofr_sdk")
    assert chosen() == "tensorrt"
    sys.modules["tensorrt"] = None  # the stand-in puts it back
    assert chosen() == "tensorrt-rtx"
    driver.architecture = 90
    assert chosen() == "cuda"
    driver.architecture = 61
    assert chosen() == "cpu"
    assert "the oldest GPUs that serve" in caplog.records[-2].message


def test_auto_moves_on_from_a_tensorrt_that_is_too_old_or_does_not_start(libraries, caplog):
    def null_runtime(logger):
        logger.log(logger.ERROR, "CUDA initialization failure")
        raise TypeError("pybind11::init(): factory function returned nullptr")

    caplog.set_level(logging.INFO, "ofr_sdk")
    sys.modules["tensorrt"].__version__ = "8.6.1.post1"
    sys.modules["tensorrt_rtx"].Runtime = null_runtime
    assert Restorer("fast").runner.name == "cuda"
    assert "needs tensorrt 10.16 or later, found 8.6.1.post1; in the source" in caplog.text
    assert "does not start: CUDA initialization failure" in caplog.text


def test_a_gpu_that_goes_unused_is_a_warning_with_the_command(libraries, caplog):
    sys.modules["tensorrt"] = sys.modules["tensorrt_rtx"] = None
    libraries.has_cudnn = False
    assert Restorer().runner.name == "cpu"
    (warning,) = [r.message for r in caplog.records if r.levelno >= logging.WARNING]
    assert "restoring on the CPU" in warning and "pip install '.[cuda]'" in warning


def test_auto_moves_on_when_a_build_or_a_self_check_fails(libraries, caplog):
    frames = film(3, *SIZE)
    libraries.refuses = ["tensorrt"]
    restorer = Restorer("fast")
    assert len(list(restorer.process(frames))) == 3
    runner = restorer.runner
    assert (runner.name, runner.engine.manifest.precision) == ("tensorrt-rtx", "fp16")
    assert re.search("leaving the tensorrt back end: .*no tactic fits", caplog.text)

    libraries.faults["fuse"] = np.negative
    frames = film(3, 24, 32)
    found = list(restorer.process(frames))
    assert (runner.name, runner.engine.manifest.precision) == ("cpu", "fp32")
    assert re.search("leaving the cuda back end: .*self-check in stage fuse", caplog.text)
    assert np.array_equal(found, list(Restorer("fast", backend="cpu").process(frames)))


@pytest.mark.parametrize("name", shipped_names())
def test_a_gpu_takes_the_fp16_form_unless_a_form_is_named(libraries, name):
    def precision(source, backend):
        return open_runner(Engine.load(source), backend).engine.manifest.precision

    assert (precision(name, "cuda"), precision(name, "cpu")) == ("fp16", "fp32")
    assert precision(f"{name}.fp32", "cuda") == precision(SHIPPED / f"{name}.ofr", "cuda") == "fp32"
    full, half = (Engine.load(name + form).manifest for form in ("", ".fp16"))
    assert (full.traits, full.provenance["checkpoint"]) == (
        half.traits,
        half.provenance["checkpoint"],
    )


@pytest.mark.parametrize(
    ("backend", "device", "machine", "message"),
    [
        ("tensorrt", 1, {}, "there is no GPU 1: found 1"),
        ("cuda", -1, {}, "there is no GPU -1"),
        ("tensorrt", 0, {"architecture": 70}, "is sm_70; the oldest"),
        ("cuda", 0, {"version": 12080}, "install release 580 or later"),
        ("tensorrt-rtx", 0, {"architecture": 90}, r"no target for Stand-in \(sm_90\)"),
    ],
)
def test_an_unfit_gpu_is_refused(engine, driver, libraries, backend, device, machine, message):
    vars(driver).update(machine)
    with pytest.raises(BackendError, match=message):
        open_runner(engine, backend, device)


def test_a_missing_package_names_its_extra(engine, libraries):
    sys.modules["tensorrt_rtx"] = None
    with pytest.raises(BackendError, match=r"needs tensorrt_rtx.*pip install '\.\[rtx\]'"):
        open_runner(engine, "tensorrt-rtx")


@without_gpu
def test_the_real_onnx_runtime_is_not_let_fall_back_to_the_cpu(engine, driver, capfd):
    """With a driver that seems to be there, it still cannot load its CUDA provider."""
    with pytest.raises(BackendError, match=r"needs libcuda.so.1.*pip install '\.\[cuda\]'"):
        open_runner(engine, "cuda")
    assert capfd.readouterr() == ("", "")


def test_a_missing_cudnn_shows_on_opening(engine, libraries):
    libraries.has_cudnn = False
    with pytest.raises(BackendError, match=r"needs libcudnn.*pip install"):
        open_runner(engine, "cuda")


def test_the_cuda_back_end_leaves_onnx_runtimes_log_level_alone(engine, libraries):
    provider.ort.set_default_logger_severity = changed = mock.Mock()
    open_runner(engine, "cuda").prepare(*SIZE)
    assert not changed.called


def test_image_operators_left_on_the_cpu_are_reported(engine, libraries, caplog):
    open_runner(engine, "cuda").prepare(*SIZE)  # the stand-in provider takes no node at all
    assert "ONNX Runtime runs GridSample, Resize of stage warp on the CPU" in caplog.text
