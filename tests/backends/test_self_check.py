import numpy as np
import pytest
from support.conformance import SIZE, film

from ofr_sdk import Restorer
from ofr_sdk.backends import GPU_BACKENDS, open_runner
from ofr_sdk.cli import main
from ofr_sdk.errors import BackendError

pytestmark = pytest.mark.usefixtures("libraries")
FAULTS = {
    "shifted": (lambda result: np.roll(result, 1, -1), "off the CPU's result"),
    "too strong": (lambda result: result * 1.1, "off the CPU's result"),
    "one NaN": (lambda result: np.where(result == result.max(), np.nan, result), "is not finite"),
}


@pytest.mark.parametrize("stage", ["warp", "encode", "forward", "backward", "fuse"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_stage_is_named(engine, libraries, stage, fault):
    libraries.faults[engine.graphs[stage]], symptom = FAULTS[fault]
    with pytest.raises(BackendError, match=f"self-check in stage {stage}: .*{symptom}"):
        open_runner(engine, "tensorrt").prepare(*SIZE)


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_a_refused_engine_never_touches_film(engine, libraries, backend):
    libraries.faults[engine.graphs["fuse"]] = np.zeros_like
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
    libraries.faults[engine.graphs["encode"]] = np.negative
    assert main(["doctor", "--engine", engine_file, "--size", "56x40"]) == 1
    lines = [line for line in capsys.readouterr().out.splitlines() if "FAILED" in line]
    assert len(lines) == 3 and all("stage encode" in line for line in lines)
