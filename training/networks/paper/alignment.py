"""MambaOFR's flow-guided deformable alignment."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.training.networks.layers.warp import flow_warp
from ofr_sdk.training.networks.paper.backbones import conv

REACH = 10  # pixels by which a tap may leave the flow


class DeformableAlignment(nn.Conv2d):
    """A 3x3 convolution whose taps each follow their own flow.

    It is nine warps and 1x1 convolutions, because TensorRT-RTX does not parse DeformConv.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3)
        self.conv_offset = nn.Sequential()
        for inputs in (2 * channels + 2, channels, channels):
            self.conv_offset.extend([conv(inputs, channels), nn.LeakyReLU(0.1)])
        last = conv(channels, 18)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.conv_offset.append(last)
        steps = torch.tensor([-1.0, 0.0, 1.0])
        self.taps = nn.Buffer(torch.cartesian_prod(steps, steps).view(18, 1, 1), persistent=False)

    def forward(self, state: Tensor, current: Tensor, flow: Tensor) -> Tensor:  # type: ignore[override]
        evidence = torch.cat([flow_warp(state, flow), current, flow.to(current.dtype)], 1)
        # Offsets are (y, x). The authors meant to swap the flow's channels to match, but mirror
        # its rows instead. Their checkpoints were trained that way, so it stays.
        guide = flow.flip(2).repeat(1, 9, 1, 1) + self.taps
        offsets = guide + REACH * self.conv_offset(evidence).tanh()
        kernels = self.weight.flatten(2)[..., None].split(1, 2)
        first, *others = (
            F.conv2d(flow_warp(state, offset.flip(1)), kernel, None if tap else self.bias)
            for tap, (offset, kernel) in enumerate(zip(offsets.split(2, 1), kernels, strict=True))
        )
        return sum(others, first)
