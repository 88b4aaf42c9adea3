"""The lightest compact model: the median of three aligned frames, and a network that steers it.

The median removes dirt pixel by pixel. The network has only to say how far to trust it, how much of
each neighbour to mix in against grain, and what to paint over scratches.

It is one stage. ONNX Runtime keeps a CPU's tensors in a layout of its own from a convolution on,
but only through sums, products and activations, so all else is done first, on the pixels.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.training.networks.layers.cells import (
    PIXELS,
    Layers,
    Marks,
    Residual,
    conv,
    convolved_exactly,
    mixed,
    resized,
    to_cells,
    to_pixels,
)
from ofr_sdk.training.networks.layers.survey import Survey

_FAINT = 0.15  # differences are also seen clipped to this, so that dirt does not swamp grain
_COLUMN = 11  # pairs of cells, down which scratches are looked for


class SteeredMedian(Survey):
    """The whole network, as one `fuse` stage."""

    def __init__(self, width: int, context: int, blocks: int, layers: Layers) -> None:
        super().__init__(width, context, blocks, layers)
        self.detail = nn.Parameter(torch.randn(width, 1, 6, 10) / 8)
        self.brightness = nn.Parameter(torch.randn(width, 1, 1, 1) / 4)
        self.faint, self.strong = (nn.Conv2d(planes, width, CELL, CELL) for planes in (3, 2))
        self.motion = conv(2, width, 1)
        self.lines_in = nn.Conv2d(width, width, (2, 1), (2, 1))
        self.columns = nn.Conv2d(
            width, width, (_COLUMN, 1), padding=(_COLUMN // 2, 0), groups=width, bias=False
        )
        nn.init.constant_(self.columns.weight, 1 / _COLUMN)
        self.lines_out = conv(width, width, 1)
        self.near = Residual(width, layers)
        self.weights = nn.ModuleList(conv(width, PIXELS, 1, zero=True) for _ in range(3))
        self.paint = conv(width, PIXELS, 1, zero=True)
        self.masks = Marks(width, side=2)

    def forward(
        self,
        frame: Tensor,
        aligned_previous: Tensor,
        aligned_next: Tensor,
        flow_previous: Tensor,
        flow_next: Tensor,
    ) -> dict[str, Tensor]:
        low = torch.minimum(aligned_previous, aligned_next)
        high = torch.maximum(aligned_previous, aligned_next)
        median = torch.maximum(low, torch.minimum(high, frame))
        differences = median - frame, aligned_previous - median, aligned_next - median
        sizes = [difference.abs() for difference in differences]
        x = mixed(self.faint, *(size.clamp(max=_FAINT) for size in sizes), gain=2 / _FAINT)
        x = x + mixed(self.strong, differences[0], sizes[0], gain=5)
        # A thin line that moves with the picture is picture. In a still shot it may be a scratch.
        x = x + self.motion((flow_previous.abs() + flow_next.abs()).tanh())
        x = self._survey(self._with_lines(self.act(x + self._look(median))))
        amount, before, after = (layer(x).sigmoid() for layer in self.weights)
        own, previous, following = map(_cells, differences)
        paint = mixed(self.paint, x, gain=0.1)
        change = amount * (own + paint + before * previous + after * following)
        return {"picture": frame + to_pixels(change)} | self.masks(x)

    def _look(self, picture: Tensor) -> Tensor:
        """Filters over 6x10 pixels, which take much detail and little brightness."""
        detail = 6 * (self.detail - self.detail.mean((2, 3), keepdim=True))
        padded = F.pad(picture, (3, 3, 1, 1), mode="replicate")
        kernel, grey = detail + self.brightness / 15, -2 * self.brightness.flatten()
        return convolved_exactly(padded, kernel, grey, CELL)

    def _with_lines(self, x: Tensor) -> Tensor:
        """The features, and what runs down their columns, as a scratch does."""
        lines = self.lines_out(self.act(self.columns(self.lines_in(x))))
        return self.near(x + resized(lines, 2, 1))


def _cells(difference: Tensor) -> Tensor:
    """A convolution may round to 11 bits on a GPU, which a difference can bear."""
    if not torch.compiler.is_exporting():
        return to_cells(difference)
    return F.conv2d(difference, torch.eye(PIXELS).view(PIXELS, 1, CELL, CELL), stride=CELL)
