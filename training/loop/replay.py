"""A training step as a CUDA graph. A compact network's kernels take less time than their launch."""

from __future__ import annotations

from collections.abc import Callable

import torch

from ofr_sdk.engine.recurrence import Tensors

_WARM_UP = 3  # calls, in which libraries and optimisers make their state


class Replayed:
    """For batches of one shape. `step` must not read a device tensor on the host."""

    def __init__(self, step: Callable[[Tensors], Tensors]) -> None:
        self._step, self._calls = step, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, batch: Tensors) -> Tensors:
        self._calls += 1
        if self._calls <= _WARM_UP:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                terms = self._step(batch)
            torch.cuda.synchronize()
            return terms
        if self._calls == _WARM_UP + 1:
            self._batch = {name: tensor.clone() for name, tensor in batch.items()}
            # The loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(self._graph, None, self._stream, "thread_local"):
                self._terms = self._step(self._batch)
        for name, tensor in batch.items():
            self._batch[name].copy_(tensor)
        self._graph.replay()
        return {name: term.clone() for name, term in self._terms.items()}
