"""How many of RAFT's correlation volumes exist at once, when several threads ask for flows."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.motion import GraphMotion
from ofr_sdk.engine import Engine
from ofr_sdk.engine.manifest import StageSpec, TensorSpec


class Watched(Runner):
    """Each flow waits a little for another to begin beside it."""

    upload = download = None

    def __init__(self, engine, free, patience):
        volume = {"volume0": TensorSpec(("H/8*W/8", 1, "H/8", "W/8"))}
        manifest = replace(engine.manifest, stages={"correlate": StageSpec({}, volume)})
        super().__init__(Engine(manifest, {}))
        self.free, self.meeting, self.met = free, threading.Barrier(2, timeout=patience), False

    def free_memory(self):
        return self.free

    def run(self, stage, tensors):
        with suppress(threading.BrokenBarrierError):
            self.meeting.wait()
            self.met = True
        return {"flow": None}


@pytest.mark.parametrize(
    ("free", "size", "side_by_side"),
    [(None, (256, 256), True), (None, (720, 1280), False), (2**33, (256, 256), False)],
    ids=["small on the host", "large on the host", "on a GPU"],
)
def test_threads_take_turns_unless_volumes_are_small(engine, free, size, side_by_side):
    runner, described = Watched(engine, free, 60 if side_by_side else 0.1), {"matching": None}
    runner.prepare(*size)
    with ThreadPoolExecutor(2) as pool:  # as for two shots, each with its own `GraphMotion`
        list(pool.map(lambda _: GraphMotion(runner).flows(described, described), range(2)))
    assert runner.met == side_by_side
