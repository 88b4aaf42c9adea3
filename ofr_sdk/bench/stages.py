"""Where one thread's time goes."""

from __future__ import annotations

import cProfile
import pstats
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ofr_sdk.analysis import candidates, cuts, flicker, flow, repairs, repeats, uprights
from ofr_sdk.backends.cpu.runner import CpuRunner
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.repair import change, grain, level
from ofr_sdk.repair.pixels import Pixels
from ofr_sdk.restorer import Restorer

_HOST: dict[str, list[Callable[..., Any]]] = {
    "unpack": [Pixels.unpack],
    "cuts and repeats": [cuts.judge, repeats.change],
    "flow": [flow.flows, flow.without_blotches],
    "flicker": [flicker.measure, flicker.correction, level.levelled],
    "second opinion": [candidates.find, repairs.second_opinion, uprights.put_back],
    "grain": [grain.measure],
    "blend": [change.plane_change, Pixels.blend],
}


def breakdown(engine: str, frames: Sequence[Any]) -> dict[str, float]:
    """Milliseconds a frame in each stage of the engine and in each part of the host's work."""
    restorer = Restorer(engine, backend="cpu", threads=1)
    seconds: dict[str, float] = defaultdict(float)
    run = CpuRunner.run

    def timed(runner: CpuRunner, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        began = time.perf_counter()
        outputs = run(runner, stage, tensors)
        seconds[stage] += time.perf_counter() - began
        return outputs

    # A class of its own, so that the runner for chroma, which is a copy, is timed too.
    restorer.runner.__class__ = type("Timed", (CpuRunner,), {"run": timed})
    with cProfile.Profile() as profile:
        for _ in restorer.process(frames):
            pass
    stats: Any = pstats.Stats(profile)
    for name, functions in _HOST.items():
        places = [
            (c.co_filename, c.co_firstlineno, c.co_name) for c in (f.__code__ for f in functions)
        ]
        seconds[name] = sum(stats.stats[place][3] for place in places if place in stats.stats)
    seconds["other"] = stats.total_tt - sum(seconds.values())
    return {name: 1000 * total / len(frames) for name, total in seconds.items()}
