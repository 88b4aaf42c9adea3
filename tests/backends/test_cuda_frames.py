"""Frames given as GPU arrays, on the stand-in."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.conformance import SIZE, film
from support.stand_in_arrays import GpuArray

from ofr_sdk import FrameError, Restorer

FORMS = {
    "grey uint8": lambda frame: np.uint8(frame * 255),
    "rgb uint16": lambda frame: np.uint16(np.dstack([frame, frame**2, frame]) * 65535),
    "grey float64": np.float64,
    "planar rgb": lambda frame: np.stack([frame, frame**2, frame]).transpose(1, 2, 0),
}


@pytest.fixture(autouse=True)
def callers_context(driver):
    driver.contexts.append(0x9000)


@pytest.mark.parametrize("names_stream", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_gpu_frames_give_what_host_frames_give(engine, driver, form, names_stream):
    frames = [FORMS[form](frame) for frame in film(3, *SIZE)]
    restorer = Restorer(engine, backend="cpu", threads=2)
    given = [GpuArray(driver, frame, names_stream) for frame in frames]
    results = [done for frame in given for done in restorer.push(frame)] + restorer.flush()
    for result, expected, frame in zip(results, restorer.process(frames), frames, strict=True):
        assert isinstance(result, GpuArray)
        assert np.array_equal(result.get(), expected) and not np.array_equal(expected, frame)
    assert all(np.array_equal(a.get(), b) for a, b in zip(given, frames, strict=True))


def test_a_bad_gpu_frame_is_a_frame_error(engine, driver):
    restorer = Restorer(engine, backend="cpu")
    with pytest.raises(FrameError, match="reaches 255"):
        restorer.push(GpuArray(driver, np.float32([[[0, 1, np.inf]], [[np.nan, -255, 0]]])))
    with pytest.raises(FrameError, match="not finite"):
        restorer.push(GpuArray(driver, np.full(SIZE, np.nan, np.float16)))
    with pytest.raises(FrameError, match="found int32"):
        restorer.push(GpuArray(driver, np.zeros(SIZE, np.int32)))
    interface = {"shape": SIZE, "typestr": "|u1", "data": (64, False), "version": 3}
    bare = SimpleNamespace(shape=SIZE, __cuda_array_interface__=interface)
    with pytest.raises(FrameError, match="no clone"):
        restorer.push(bare)
    bare.copy = lambda: bare
    with pytest.raises(FrameError, match="on no GPU"):
        restorer.push(bare)


def test_the_pycuda_example(engine_file, driver, libraries, monkeypatch, capsys):
    gpuarray = SimpleNamespace(to_gpu=lambda array: GpuArray(driver, array))
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(gpuarray=gpuarray))
    monkeypatch.setitem(sys.modules, "pycuda.autoprimaryctx", SimpleNamespace())
    monkeypatch.setattr(sys, "argv", ["pycuda_frames.py", engine_file])
    runpy.run_path(Path(__file__).parents[2] / "examples/pycuda_frames.py", run_name="__main__")
    assert capsys.readouterr().out.startswith("tensorrt restored 12 frames")
