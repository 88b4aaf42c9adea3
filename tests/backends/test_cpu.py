"""The CPU back end's own promises."""

from pathlib import Path

import numpy as np
import pytest

from ofr_sdk import Engine, EngineError
from ofr_sdk.backends import open_runner
from ofr_sdk.backends.cpu import runner as cpu
from ofr_sdk.backends.probe import made_up

MGFROFR = Path(__file__).parents[1] / "support" / "stored" / "mgfrofr-0.3.0.ofr"


def forward(threads, size):
    runner = open_runner(Engine.load(MGFROFR), "cpu", threads=threads)
    runner.prepare(*size)
    specs = runner.engine.manifest.stages["forward"].inputs
    given = {name: made_up(f"other {name}", spec, size) for name, spec in specs.items()}
    return b"".join(array.tobytes() for array in runner.run("forward", given).values())


@pytest.mark.parametrize("split", [False, True], ids=["operators whole", "operators split"])
def test_any_number_of_threads_gives_the_same_bytes(monkeypatch, split):
    """At this size, ONNX Runtime on its own gives other bytes once it splits an operator."""
    if split:
        monkeypatch.setattr(cpu, "SMALL_PIXELS", 0)
    assert len({forward(threads, (96, 128)) for threads in (1, 4, 8, 16)}) == 1


def test_a_stage_that_cannot_be_served_is_one_line():
    runner = open_runner(Engine.load(MGFROFR), "cpu")
    with pytest.raises(EngineError, match="stage encode takes 'frame', which nothing gives it"):
        runner.run("encode", {})
    with pytest.raises(EngineError, match=r"^[^\n]*stage encode fails: [^\n]*$"):
        runner.run("encode", dict.fromkeys(runner.inputs("encode"), np.zeros(3, np.float32)))
