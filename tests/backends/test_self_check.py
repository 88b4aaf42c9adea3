import numpy as np
import pytest
from support.conformance import SIZE, film

from ofr_sdk import Restorer
from ofr_sdk.backends import GPU_BACKENDS, agreement, open_runner, probe
from ofr_sdk.backends.agreement import disagreement
from ofr_sdk.backends.self_check import self_check
from ofr_sdk.cli import main
from ofr_sdk.engine.file import Engine, shipped_names
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.errors import BackendError
from ofr_sdk.export.checks.literal_runner import LiteralRunner
from ofr_sdk.plugins import pixels

pytestmark = pytest.mark.usefixtures("libraries")
FAULTS = {
    "shifted": (lambda result: np.roll(result, 1, -1), "off the CPU's result"),
    "too strong": (lambda result: result * 1.1, "off the CPU's result"),
    "one NaN": (lambda result: np.where(result == result.max(), np.nan, result), "is not finite"),
}


@pytest.mark.parametrize("stage", ["warp", "encode", "forward", "backward", "fuse"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_stage_is_named(engine, libraries, stage, fault):
    libraries.faults[stage], symptom = FAULTS[fault]
    with pytest.raises(BackendError, match=f"self-check in stage {stage}: .*{symptom}"):
        open_runner(engine, "tensorrt").prepare(*SIZE)


def block(picture, gain):
    picture = picture.copy()
    picture[..., 40:56, 72:88] *= gain
    return picture


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        (lambda picture: block(picture, 0), "off the CPU"),
        (lambda picture: block(picture, 0.8), "in one place"),
        (lambda picture: np.round(picture * 63) / 63, "off the CPU"),
        (lambda picture: np.round(picture * 255) / 255, "lost bits"),
        (lambda picture: np.round(picture * 1023) / 1023, "lost bits"),
        (lambda picture: picture.astype(np.float16), "lost bits"),
    ],
    ids=["a black block", "a dim block", "6 bits", "8 bits", "10 bits", "float16"],
)
def test_local_faults_and_lost_bits_are_caught_at_2k(fault, symptom):
    picture = probe.clip(Traits(), (1560, 2048))[0]
    assert symptom in disagreement("picture", fault(picture), picture, "fp16")


@pytest.mark.parametrize("name", shipped_names())
def test_it_leaves_room_for_an_engine_that_really_rounds_to_float16(name, monkeypatch):
    for limits in (agreement.TOLERANCE, agreement.LOCAL_TOLERANCE):
        monkeypatch.setitem(limits, "fp16", limits["fp16"] / 2)
    runner = LiteralRunner(Engine.load(name).for_gpu())
    runner.prepare(96, 128)
    assert max(self_check(runner, (96, 128)).values()) > 1e-5


@pytest.mark.parametrize(
    ("field", "value", "symptom"),
    [("red", 0.3, "unpacks 10-bit RGB"), ("peak", 200, "blends 8-bit")],
)
def test_a_wrong_pixel_operation_is_named(engine, monkeypatch, field, value, symptom):
    run = pixels.run
    monkeypatch.setattr(
        pixels, "run", lambda name, frame, *rest: run(name, frame._replace(**{field: value}), *rest)
    )
    with pytest.raises(BackendError, match=f"self-check in the pixel operations: .*{symptom}"):
        open_runner(engine, "cuda").prepare(*SIZE)


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_a_refused_engine_never_touches_film(engine, libraries, backend):
    libraries.faults["fuse"] = np.zeros_like
    restorer = Restorer(engine, backend=backend)
    for _ in range(2):
        with pytest.raises(BackendError, match="stage fuse"):
            list(restorer.process(film(3, *SIZE)))


def test_the_check_runs_once_for_a_plan_and_a_driver(engine, driver):
    def checks_on_loading():
        driver.calls.clear()
        open_runner(engine, "tensorrt-rtx").prepare(*SIZE)
        return driver.calls["cuMemcpyDtoHAsync"] > 0

    assert [checks_on_loading(), checks_on_loading()] == [True, False]
    driver.version += 10
    assert checks_on_loading()


def test_doctor_reports_each_back_end(engine_file, capsys):
    assert main(["doctor", "--engine", engine_file, "--size", "56x40"]) == 0
    report = capsys.readouterr().out
    assert "GPU 0: Stand-in, sm_89, with a driver for CUDA 13.2" in report
    assert report.count("usable: self-check passed") == 3
    assert "auto chooses: tensorrt\n" in report


def test_doctor_checks_anew_and_fails_on_a_mismatch(engine, engine_file, libraries, capsys):
    open_runner(engine, "tensorrt").prepare(*SIZE)
    libraries.faults["encode"] = np.negative
    assert main(["doctor", "--engine", engine_file, "--size", "56x40"]) == 1
    lines = [line for line in capsys.readouterr().out.splitlines() if "FAILED" in line]
    assert len(lines) == 3 and all("stage encode" in line for line in lines)
