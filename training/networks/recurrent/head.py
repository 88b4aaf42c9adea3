"""The recurrent designs' last stage: blend real pixels, filter the blend, and mark the damage."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.training.networks.layers.cells import (
    PIXELS,
    Detail,
    Layers,
    Marks,
    conv,
    evidence,
    mixed,
    to_cells,
    to_pixels,
)
from ofr_sdk.training.networks.layers.survey import Survey
from ofr_sdk.training.networks.recurrent.step import MEMORY


class Finisher(Survey):
    """The part of a head that turns a blend of frames into the picture and its masks."""

    def __init__(self, width: int, context: int, blocks: int, filters: int, layers: Layers) -> None:
        super().__init__(width, context, blocks, layers)
        self.masks = Marks(width)
        self._add_filters(width, filters)

    def _add_filters(self, width: int, filters: int) -> None:
        self.detail = Detail(filters)
        self.review = conv(2 * filters, width, 1)
        self.dropped = conv(PIXELS, filters, 1)
        self.regain = conv(width, filters, 1)
        self.shrink = conv(width, filters, 1)
        self.paint = conv(width, filters, 1)
        self.synthesis = conv(filters, PIXELS, 3, zero=True)

    def _finish(
        self, x: Tensor, cells: Tensor, change: Tensor, *others: Tensor
    ) -> dict[str, Tensor]:
        # Learned transform-domain shrinkage takes the grain and scratches that no neighbour can,
        # and gives back detail that the blend dropped.
        blend = cells + change
        detail = self.detail(blend)
        x = self.act(x + sized(self.review, detail))
        regained = self.dropped(evidence(-change)) * self.regain(x)
        filtered = detail * self.shrink(x).sigmoid() + regained + self.paint(x)
        picture = blend + 0.1 * self.synthesis(filtered).to(blend.dtype)
        return self._result(x, picture, cells, *others)

    def _result(
        self, x: Tensor, picture: Tensor, given: Tensor, *others: Tensor
    ) -> dict[str, Tensor]:
        """The stage's outputs. The frame is in cells: as repaired, and as it was `given`.

        `others` are what other frames say of it, each less `given`.
        """
        return {"picture": to_pixels(picture)} | self.masks(x)


class Head(Finisher):
    """Blends the estimates from both directions and the two neighbours.

    `before` and `after` are the aligned neighbours, less the frame itself (`cells`).
    """

    def __init__(
        self, features: int, width: int, context: int, blocks: int, filters: int, layers: Layers
    ) -> None:
        super().__init__(width, context, blocks, filters, layers)
        self.gather = conv(features + 4 * PIXELS, width, 1)
        self.recall = conv(2 * MEMORY, context, 1)
        self.weights = nn.ModuleList(conv(width, PIXELS, 1, zero=True) for _ in range(3))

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
        x = self._gather(features, (forward_memory, backward_memory), (a, b, a.abs(), b.abs()))
        between, side, raw = (layer(x) for layer in self.weights)
        estimate = past + between.sigmoid() * (future - past)
        neighbour = before + side.sigmoid() * (after - before)
        change = estimate + (raw - 2).sigmoid() * (neighbour - estimate)
        return self._finish(x, cells, change, past, future, before, after)

    def _gather(
        self, features: Tensor, memories: tuple[Tensor, ...], changes: tuple[Tensor, ...]
    ) -> Tensor:
        x = self.act(mixed(self.gather, features, *changes))
        return self._survey(x, mixed(self.recall, *memories))


def sized(layer: nn.Conv2d, detail: Tensor) -> Tensor:
    """A layer of d and 2|d|. As |d| = 2 relu(d) - d, a CPU need not change d's layout."""
    signed, size = layer.weight.chunk(2, 1)
    return F.conv2d(detail, signed - 2 * size, layer.bias) + F.conv2d(detail.relu(), 4 * size)
