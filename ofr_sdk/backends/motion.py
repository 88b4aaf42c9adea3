"""Finding flows with an engine's own motion graphs, on a runner."""

from __future__ import annotations

import math
from contextlib import nullcontext

from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.tiles import TiledRunner
from ofr_sdk.engine import graph_motion
from ofr_sdk.engine.recurrence import Tensor, Tensors

SMALL_VOLUMES = 2**25
"""Elements. On the host, flows whose correlation volumes are no larger are found side by side."""


class GraphMotion:
    """Flows from an engine whose `traits.motion` is "graphs". Everything stays on the device."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._iterations = runner.engine.manifest.traits.flow_iterations

    def describe(self, frame: Tensor) -> Tensors:
        return graph_motion.describe(self._runner, frame)

    def flows(self, first: Tensors, second: Tensors) -> tuple[Tensor, Tensor]:
        """The flow from the first described frame to the second, and the flow back.

        The two correlation volumes are transposes. Multiplying again costs a thousandth of a flow,
        and spares holding both of the largest tensors at once. For the same reason, threads take
        turns: `footprint` counts one flow's volumes, and a GPU's one stream gains nothing by more.
        """
        with nullcontext() if self._side_by_side() else self._runner.finding_flow:
            return self._flow(first, second), self._flow(second, first)

    def _side_by_side(self) -> bool:
        runner, manifest = self._runner, self._runner.engine.manifest
        size = manifest.traits.stage_size(*runner.size)
        volumes = manifest.stages["correlate"].outputs.values()
        elements = sum(math.prod(spec.shape_at(*size)) for spec in volumes)
        return runner.free_memory() is None and elements <= SMALL_VOLUMES

    def _flow(self, source: Tensors, target: Tensors) -> Tensor:
        runner = self._runner
        if not isinstance(runner, TiledRunner):
            return graph_motion.flow(runner, source, target, self._iterations)
        # Tile by tile, so that only one tile's volumes exist at a time.
        pairs = zip(runner.apart(source), runner.apart(target), strict=True)
        return [graph_motion.flow(runner.inner, *pair, self._iterations) for pair in pairs]
