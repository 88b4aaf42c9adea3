"""The 3-D patch discriminator, and the two forms of the adversarial loss."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

Form = Literal["hinge", "bce"]


class Discriminator(nn.Module):
    """Clips (N, T, C, H, W) in [-1, 1] to a logit for each patch of space and time."""

    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for index, (before, after) in enumerate(pairwise([channels, *widths])):
            last = index == len(widths) - 1
            padding = (1, 2, 2) if index else (1, 1, 1)
            conv = nn.Conv3d(before, after, (3, 5, 5), (1, 2, 2), padding, bias=last)
            layers += [conv] if last else [spectral_norm(conv), nn.LeakyReLU(0.2)]
        self.conv = nn.Sequential(*layers)

    def forward(self, clips: Tensor) -> Tensor:
        return self.conv(clips.transpose(1, 2)).float()


def discriminator_loss(real: Tensor, restored: Tensor, form: Form) -> Tensor:
    """From the logits of true and of restored clips."""
    if form == "hinge":
        return (F.relu(1 - real).mean() + F.relu(1 + restored).mean()) / 2
    return F.softplus(-real).mean() + F.softplus(restored).mean()


def generator_loss(restored: Tensor, form: Form) -> Tensor:
    return -restored.mean() if form == "hinge" else F.softplus(-restored).mean()
