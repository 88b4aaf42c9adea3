"""RAFT's loop, over the stages of a network that estimates its own motion.

    describe   frame                                        -> matching, hidden, context
    correlate  matching_from, matching_to                   -> volume0..3, shift (zeros)
    refine     volume0..3, context, last_hidden, last_shift -> hidden, shift
    enlarge    hidden, shift                                -> flow

Like the recurrence, it is written once for torch modules and for every back end.
"""

from __future__ import annotations

from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.tiles import TiledRunner
from ofr_sdk.engine.recurrence import Stages, Tensor, Tensors

STAGES = ("describe", "correlate", "refine", "enlarge")


def describe(stages: Stages, frame: Tensor) -> Tensors:
    """All that depends on one frame only, so that it is computed once for the frame's two pairs."""
    return stages.run("describe", {"frame": frame})


def flow(stages: Stages, source: Tensors, target: Tensors, iterations: int) -> Tensor:
    """The full-size flow from one described frame to another, as (x, y) in pixels."""
    pair = {"matching_from": source["matching"], "matching_to": target["matching"]}
    tensors = source | stages.run("correlate", pair)
    for _ in range(iterations):
        last = {"last_hidden": tensors["hidden"], "last_shift": tensors["shift"]}
        tensors |= stages.run("refine", tensors | last)
    return stages.run("enlarge", tensors)["flow"]


class GraphMotion:
    """Flows from an engine whose `traits.motion` is "graphs". Everything stays on the device."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._iterations = runner.engine.manifest.traits.flow_iterations

    def describe(self, frame: Tensor) -> Tensors:
        return describe(self._runner, frame)

    def flows(self, first: Tensors, second: Tensors) -> tuple[Tensor, Tensor]:
        """The flow from the first described frame to the second, and the flow back.

        The two correlation volumes are transposes. Multiplying again costs a thousandth of a flow,
        and spares holding both of the largest tensors at once.
        """
        return self._flow(first, second), self._flow(second, first)

    def _flow(self, source: Tensors, target: Tensors) -> Tensor:
        runner = self._runner
        if not isinstance(runner, TiledRunner):
            return flow(runner, source, target, self._iterations)
        # Tile by tile, so that only one tile's volumes exist at a time.
        pairs = zip(runner.apart(source), runner.apart(target), strict=True)
        return [flow(runner.inner, *pair, self._iterations) for pair in pairs]
