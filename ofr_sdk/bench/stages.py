"""Where one thread's time goes."""

from __future__ import annotations

import cProfile
import pstats
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ofr_sdk.analysis import cuts as shots
from ofr_sdk.analysis import flicker, flow
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.pipeline import finish
from ofr_sdk.restorer import Restorer

_HOST = {
    "cuts": [shots.ShotDetector.push],
    "flow": [flow.flows, flow.without_blotches],
    "flicker": [flicker.measure, flicker.correction],
    "colour and blend": [finish.finish],
}


def breakdown(engine: str, frames: Sequence[Any]) -> dict[str, float]:
    """Milliseconds a frame in each stage of the engine and in each part of the host's work."""
    restorer = Restorer(engine, backend="cpu", threads=1)
    seconds: dict[str, float] = defaultdict(float)
    run = restorer.runner.run

    def timed(stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        began = time.perf_counter()
        outputs = run(stage, tensors)
        seconds[stage] += time.perf_counter() - began
        return outputs

    restorer.runner.run = timed  # type: ignore[method-assign]
    with cProfile.Profile() as profile:
        for _ in restorer.process(frames):
            pass
    stats: Any = pstats.Stats(profile)
    for name, functions in _HOST.items():
        codes = [function.__code__ for function in functions]  # type: ignore[attr-defined]
        seconds[name] = sum(
            stats.stats[c.co_filename, c.co_firstlineno, c.co_name][3] for c in codes
        )
    seconds["other"] = stats.total_tt - sum(seconds.values())
    return {name: 1000 * total / len(frames) for name, total in seconds.items()}
