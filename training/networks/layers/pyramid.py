"""DART's dilation pyramid, which finds defects of several widths (its section 3.2)."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SLOPE = 0.2


class DilationPyramid(nn.Module):
    """Logits from a stem, parallel 3x3 convolutions of dilation 1, 2 and 3, and their fusion.

    `stem` and `head` are the kernel sizes of the first and last layers.
    """

    def __init__(
        self, inputs: int, hidden: int, outputs: int = 1, stem: int = 3, head: int = 3
    ) -> None:
        super().__init__()
        self.stem = nn.Conv2d(inputs, hidden, stem, padding=stem // 2)
        self.branches = nn.ModuleList(
            nn.Conv2d(hidden, hidden, 3, padding=rate, dilation=rate) for rate in (1, 2, 3)
        )
        self.fuse = nn.Conv2d(3 * hidden, hidden, 1)
        self.head = nn.Conv2d(hidden, outputs, head, padding=head // 2)

    def features(self, x: Tensor) -> Tensor:
        """The `hidden` channels that `head` reads."""
        x = F.leaky_relu(self.stem(x), SLOPE)
        scales = [F.leaky_relu(branch(x), SLOPE) for branch in self.branches]
        return F.leaky_relu(self.fuse(torch.cat(scales, 1)), SLOPE)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))
