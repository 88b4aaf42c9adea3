"""When plans are built and when they are reused, on the stand-in."""

import logging
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.conformance import SIZE, film, restore

from ofr_sdk import Restorer
from ofr_sdk.backends import open_runner
from ofr_sdk.backends.cache import PlanCache
from ofr_sdk.backends.tensorrt.plans import run_builder
from ofr_sdk.cli import main
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError
from ofr_sdk.pictures import view


@pytest.fixture
def builds(engine, libraries):
    """How many plans have to be built to load an engine."""

    def count(backend="tensorrt", engine=engine, size=SIZE):
        before = len(libraries.builds)
        open_runner(engine, backend).prepare(*size)
        return len(libraries.builds) - before

    return count


def test_first_use_builds_with_progress_and_the_second_does_not(builds, caplog):
    caplog.set_level(logging.INFO, "ofr_sdk")
    assert builds() == 5
    assert "building the tensorrt plan for stage fuse at 56x40 (5 of 5)" in caplog.text
    assert builds() == 0


@pytest.mark.parametrize("backend", ["tensorrt", "tensorrt-rtx"])
def test_restoring_finds_what_ofr_build_made(libraries, backend, monkeypatch):
    monkeypatch.setattr(view, "MAX_SMALL_SIDE", 40)  # so that these frames are reduced, as 2K is
    assert main(["build", "fast", "--backend", backend, "--size", "106x70"]) == 0
    built = len(libraries.builds)
    frames = [np.dstack([frame, frame**2, 1 - frame]) for frame in film(2, 70, 106)]
    assert len(list(Restorer("fast", backend=backend).process(frames))) == 2
    assert len(libraries.builds) == built == 2 * len(Engine.load("fast").manifest.stages)


def test_whatever_a_plan_depends_on_makes_it_stale(engine, driver, builds):
    assert (builds(), builds("tensorrt-rtx")) == (5, 5)
    assert builds(size=(16, 16)) == 5
    model = onnx.load_from_string(engine.graphs["fuse"])
    model.graph.node[0].doc_string = "changed"
    assert (
        builds(engine=Engine(engine.manifest, engine.graphs | {"fuse": model.SerializeToString()}))
        == 1
    )
    driver.architecture = 86
    assert (builds(), builds("tensorrt-rtx")) == (5, 0)
    driver.architecture = 75
    assert builds("tensorrt-rtx") == 5
    sys.modules["tensorrt_rtx"].__version__ = "99"
    assert builds("tensorrt-rtx") == 5


def test_tensorrt_rtx_compiles_its_kernels_once_for_a_driver(driver, libraries, builds):
    def compilations():
        libraries.compilations = 0
        builds("tensorrt-rtx")
        return libraries.compilations

    assert [compilations(), compilations()] == [5, 0]
    driver.version += 10
    assert compilations() == 5


def test_a_failed_build_keeps_the_exception_of_a_plugin(monkeypatch):
    said = (
        b"[ERROR] Exception caught in enqueue(): CudaError: no NVRTC\n\nAt:\n  x.py(3)\nno plan\n"
    )
    monkeypatch.setattr(
        subprocess, "run", lambda *a, **k: SimpleNamespace(returncode=1, stderr=said)
    )
    with pytest.raises(BackendError, match=r"^[^\n]*CudaError: no NVRTC; no plan$"):
        run_builder(b"", {})


def test_damaged_and_foreign_files_are_rebuilt(builds, cache_folder):
    builds()
    empty, cut, foreign, good, _ = sorted(cache_folder.glob("*.plan"))
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-100])
    foreign.write_bytes(good.read_bytes())
    assert (builds(), builds()) == (3, 0)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(plan=st.binary(min_size=1, max_size=200), place=st.integers(0, 2**20))
def test_no_flipped_bit_goes_unnoticed(tmp_path_factory, plan, place):
    cache = PlanCache(tmp_path_factory.mktemp("plans"))
    cache.write("stage", {"key": 1}, plan)
    assert cache.read("stage", {"key": 1}) == plan
    content = bytearray(cache.path("stage", {"key": 1}).read_bytes())
    content[place // 8 % len(content)] ^= 1 << place % 8
    cache.path("stage", {"key": 1}).write_bytes(content)
    assert cache.read("stage", {"key": 1}) is None


def test_a_plan_that_tensorrt_refuses_is_rebuilt_once(libraries, builds):
    builds()
    libraries.refused_builds = 2
    assert builds() == 2
    libraries.refused_builds = 100
    with pytest.raises(BackendError, match="stage warp does not load: made for another device"):
        builds()


def test_an_interrupted_write_leaves_the_old_plan(cache_folder, monkeypatch):
    cache = PlanCache()
    cache.write("stage", 1, b"old")

    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cache.write("stage", 1, b"new")
    assert cache.read("stage", 1) == b"old"
    assert len(list(cache_folder.iterdir())) == 1


def test_an_unwritable_cache_fails_ofr_build_but_stops_no_film(
    engine, engine_file, libraries, cache_folder, caplog
):
    cache_folder.write_text("a file where the folder should be")
    assert len(restore(open_runner(engine, "tensorrt"), film(2, *SIZE))) == 2
    assert "set OFR_CACHE_DIR" in caplog.text
    assert main(["build", engine_file, "--backend", "tensorrt", "--size", "56x40"]) == 1
