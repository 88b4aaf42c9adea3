"""The compact models' last stage: blend real pixels, filter the blend, and mark the damage."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.training.networks.layers.cells import (
    PIXELS,
    Detail,
    Layers,
    Marks,
    Residual,
    conv,
    evidence,
    mixed,
    resized,
    to_cells,
    to_pixels,
)
from ofr_sdk.training.networks.stored.config import CompactConfig
from ofr_sdk.training.networks.stored.step import MEMORY


class Head(nn.Module):
    """`before` and `after` are the aligned neighbours, less the frame itself (`cells`)."""

    def __init__(self, config: CompactConfig, extra_inputs: int, blends: int) -> None:
        super().__init__()
        layers = Layers(config.separable)
        features, width, context = config.width, config.head_width, config.context_width
        self.act, self.config = layers.act, config
        self.gather = conv(features + extra_inputs, width, 1)
        self.near = nn.Sequential(*(Residual(width, layers) for _ in range(config.head_blocks - 1)))
        self.down = nn.Conv2d(width, context, 2, 2)
        far = config.head_blocks + config.extra_context_blocks
        self.far = nn.Sequential(*(Residual(context, layers) for _ in range(far)))
        self.up = conv(context, width, 1)
        self.merge = Residual(width, layers)
        self.weights = nn.ModuleList(conv(width, PIXELS, 1, zero=True) for _ in range(blends))
        if config.second_look:
            filters = config.filters or features
            self.detail = Detail(filters)
            self.review = conv(2 * filters, width, 1)
            self.dropped = conv(PIXELS, filters, 1)
            self.regain = conv(width, filters, 1)
            self.shrink = conv(width, filters, 1)
            self.paint = conv(width, filters, 1)
            self.synthesis = conv(filters, PIXELS, 3, zero=True)
        else:
            self.synthesis = conv(width, PIXELS, 1, zero=True)
        self.masks = Marks(width)

    def _survey(self, *inputs: Tensor, recalled: Tensor | None = None) -> Tensor:
        x = self.near(self.act(mixed(self.gather, *inputs)))
        far = self.down(x) if recalled is None else self.down(x) + recalled
        far = self.up(self.far(self.act(far)))
        return self.merge(x + resized(far, 2))

    def _finish(self, x: Tensor, cells: Tensor, change: Tensor) -> dict[str, Tensor]:
        blend, filtered = cells + change, x
        if self.config.second_look:
            # Learned transform-domain shrinkage takes the grain and scratches that no neighbour
            # can, and gives back detail that the blend dropped.
            detail = self.detail(blend)
            x = self.act(x + self._reviewed(detail))
            regained = self.dropped(evidence(-change)) * self.regain(x)
            filtered = detail * self.shrink(x).sigmoid() + regained + self.paint(x)
        picture = to_pixels(blend + 0.1 * self.synthesis(filtered).to(blend.dtype))
        return {"picture": picture} | self.masks(x)

    def _reviewed(self, detail: Tensor) -> Tensor:
        """`review` of d and 2|d|. As |d| = 2 relu(d) - d, a CPU need not change d's layout."""
        signed, size = self.review.weight.chunk(2, 1)
        linear = F.conv2d(detail, signed - 2 * size, self.review.bias)
        return linear + F.conv2d(detail.relu(), 4 * size)


class RecurrentHead(Head):
    def __init__(self, config: CompactConfig) -> None:
        whole = config.memory_scale == 1
        super().__init__(config, extra_inputs=2 * MEMORY * whole + 4 * PIXELS, blends=3)
        self.recall = None if whole else conv(2 * MEMORY, config.context_width, 1)

    def forward(
        self,
        features: Tensor,
        cells: Tensor,
        before: Tensor,
        after: Tensor,
        forward_estimate: Tensor,
        forward_memory: Tensor,
        backward_estimate: Tensor,
        backward_memory: Tensor,
    ) -> dict[str, Tensor]:
        past, future = to_cells(forward_estimate) - cells, to_cells(backward_estimate) - cells
        a, b = evidence(past), evidence(future)
        memories, changes = (forward_memory, backward_memory), (a, b, a.abs(), b.abs())
        if self.recall:  # a half-size memory joins the half-size level
            x = self._survey(features, *changes, recalled=mixed(self.recall, *memories))
        else:
            x = self._survey(features, *memories, *changes)
        between, side, raw = (layer(x) for layer in self.weights)
        estimate = past + between.sigmoid() * (future - past)
        neighbour = before + side.sigmoid() * (after - before)
        return self._finish(x, cells, estimate + (raw - 2).sigmoid() * (neighbour - estimate))


class ThreeFrameHead(Head):
    def __init__(self, config: CompactConfig) -> None:
        super().__init__(config, extra_inputs=2 * PIXELS, blends=2)

    def forward(
        self, features: Tensor, cells: Tensor, before: Tensor, after: Tensor
    ) -> dict[str, Tensor]:
        x = self._survey(features, evidence(before).abs(), evidence(after).abs())
        side, amount = (layer(x).sigmoid() for layer in self.weights)
        return self._finish(x, cells, amount * (before + side * (after - before)))
