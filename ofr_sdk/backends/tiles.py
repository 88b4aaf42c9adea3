"""Running large frames as overlapping tiles, each a film of its own.

This is never exact: the scan, the networks' whole-frame means and RAFT all span the frame.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product

import numpy as np

from ofr_sdk.backends.base import Runner, Wrapper
from ofr_sdk.engine.recurrence import Tensor, Tensors


def tiled(runner: Runner) -> Runner:
    """The runner itself, unless its engine was exported with tiles."""
    return TiledRunner(runner) if runner.engine.manifest.traits.tile else runner


class TiledRunner(Wrapper):
    """A tensor is a list of the inner runner's. Only `download` blends the tiles."""

    def prepare(self, height: int, width: int) -> None:
        traits = self.engine.manifest.traits
        self.inner.prepare(*traits.stage_size(height, width))
        if self.inner.name != self.name:  # `auto` has moved on to another back end
            self.wrap(self.inner)
        self.size = (height, width)
        self._tiles = list(product(traits.tile_spans(height), traits.tile_spans(width)))
        # A tile knows least at its rim, so its weight rises from there.
        self._weight = np.outer(*map(_ramp, self.inner.size))
        self._total = np.zeros(self.size, np.float32)
        for tile in self._tiles:
            self._total[tile] += self._weight

    def another(self) -> Runner:
        return TiledRunner(self.inner.another())

    def upload(self, array: np.ndarray) -> Tensor:
        return [self.inner.upload(np.ascontiguousarray(array[..., *t])) for t in self._tiles]

    def download(self, tensor: Tensor) -> np.ndarray:
        parts = [self.inner.download(part) for part in tensor]
        if len(parts) == 1:
            return parts[0]
        whole = np.zeros(parts[0].shape[:2] + self.size, np.float32)
        for tile, part in zip(self._tiles, parts, strict=True):
            whole[..., *tile] += part * self._weight
        return whole / self._total

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        taken = self.apart(self.taken(stage, tensors))
        results = [self.inner.run(stage, tile) for tile in taken]
        return {name: [result[name] for result in results] for name in results[0]}

    def apart(self, tensors: Tensors) -> list[Tensors]:
        """The inner runner's tensors for each tile."""
        return [{n: t[index] for n, t in tensors.items()} for index in range(len(self._tiles))]

    def start(self, direction: str, frame: Tensor) -> Tensors:
        state = self.inner.start(direction, frame[0])
        return {name: [tensor] * len(frame) for name, tensor in state.items()}

    def keep(self, frame: Tensor) -> Tensor:
        return [self.inner.keep(frame[0])] * len(frame)


def _ramp(length: int) -> np.ndarray:
    rising = np.arange(1, length + 1, dtype=np.float32)
    return np.minimum(rising, rising[::-1]) ** 2
