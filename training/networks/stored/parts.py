"""Layers, steps and heads that only stored checkpoints have."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.training.networks.layers.cells import PIXELS, Layers, Residual, conv, evidence, mixed
from ofr_sdk.training.networks.layers.warp import flow_warp
from ofr_sdk.training.networks.recurrent.head import Finisher, Head
from ofr_sdk.training.networks.recurrent.step import MEMORY, GatedStep


class DenseLayers(Layers):
    """Full 3x3 convolutions, with a leaky activation."""

    def act(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, 0.1)

    def spatial(self, inputs: int, outputs: int) -> nn.Module:
        return conv(inputs, outputs, 3)


class CellStep(GatedStep):
    """A step whose memory has a place for every cell."""

    def __init__(self, width: int, layers: Layers, backbone: nn.Module) -> None:
        super().__init__(width, width, layers, backbone)
        self.observe = conv(width + MEMORY + 2 * PIXELS, width, 1)

    def _observe(
        self, features: Tensor, residual: Tensor, size: Tensor, last_memory: Tensor, flow: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        memory = flow_warp(last_memory, flow / CELL).to(features.dtype)
        seen = self.act(mixed(self.observe, features, memory, residual, size))
        return self._update(seen, memory, size)


class DeepHead(Finisher):
    """A head that has `near` blocks before its survey, and with no filters takes no second look."""

    def _add_filters(self, width: int, filters: int) -> None:
        if filters:
            super()._add_filters(width, filters)
        else:
            self.synthesis = conv(width, PIXELS, 1, zero=True)

    def deepen(self, blocks: int, layers: Layers) -> None:
        width = self.down.in_channels
        self.near = nn.Sequential(*(Residual(width, layers) for _ in range(blocks)))

    def _survey(self, x: Tensor, recalled: Tensor | None = None) -> Tensor:
        return super()._survey(self.near(x), recalled)

    def _finish(
        self, x: Tensor, cells: Tensor, change: Tensor, *others: Tensor
    ) -> dict[str, Tensor]:
        if hasattr(self, "detail"):
            return super()._finish(x, cells, change)
        return self._result(x, cells + change + 0.1 * self.synthesis(x).to(cells.dtype), cells)


class SquareHead(DeepHead, Head):
    """The head for a memory of squares."""


class CellHead(SquareHead):
    """The head for a memory of cells, which it takes in beside the features."""

    def __init__(
        self, features: int, width: int, context: int, blocks: int, filters: int, layers: Layers
    ) -> None:
        super().__init__(features, width, context, blocks, filters, layers)
        del self.recall
        self.gather = conv(features + 2 * MEMORY + 4 * PIXELS, width, 1)

    def _gather(
        self, features: Tensor, memories: tuple[Tensor, ...], changes: tuple[Tensor, ...]
    ) -> Tensor:
        return self._survey(self.act(mixed(self.gather, features, *memories, *changes)))


class ThreeFrameHead(DeepHead):
    """The head with no recurrence, which blends the two neighbours alone."""

    def __init__(
        self, features: int, width: int, context: int, blocks: int, filters: int, layers: Layers
    ) -> None:
        super().__init__(width, context, blocks, filters, layers)
        self.gather = conv(features + 2 * PIXELS, width, 1)
        self.weights = nn.ModuleList(conv(width, PIXELS, 1, zero=True) for _ in range(2))

    def forward(
        self, features: Tensor, cells: Tensor, before: Tensor, after: Tensor
    ) -> dict[str, Tensor]:
        sizes = evidence(before).abs(), evidence(after).abs()
        x = self._survey(self.act(mixed(self.gather, features, *sizes)))
        side, amount = (layer(x).sigmoid() for layer in self.weights)
        return self._finish(x, cells, amount * (before + side * (after - before)))
