"""RAFT, frozen, as the four stages that `ofr_sdk.engine.graph_motion` drives.

Attributes are named as in raft-sintel.pth. A "shift" is a flow in cells of 8 x 8 pixels.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.training.networks.layers.layout import pixel_grid, to_map, to_tokens

CELL = 8
LEVELS = 4
RADIUS = 4
HIDDEN = 128
Norm = Callable[[int], nn.Module]


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.norm1 = nn.Conv2d(inputs, outputs, 3, stride, 1), norm(outputs)
        self.conv2, self.norm2 = nn.Conv2d(outputs, outputs, 3, 1, 1), norm(outputs)
        skip = [nn.Conv2d(inputs, outputs, 1, stride), norm(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*skip)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm1(self.conv1(x)).relu()
        return (self.downsample(x) + self.norm2(self.conv2(y)).relu()).relu()


class Encoder(nn.Module):
    def __init__(self, norm: Norm) -> None:
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(3, 64, 7, 2, 3), norm(64)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(ResidualBlock(inputs, wide, norm), ResidualBlock(wide, wide, norm))
            for inputs, wide in [(64, 64), (64, 96), (96, 128)]
        )
        self.conv2 = nn.Conv2d(128, 2 * HIDDEN, 1)

    def forward(self, frame: Tensor) -> Tensor:
        x = self.norm1(self.conv1(frame)).relu()
        return self.conv2(self.layer3(self.layer2(self.layer1(x))))


class MotionEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convc1 = nn.Conv2d(LEVELS * (2 * RADIUS + 1) ** 2, 256, 1)
        self.convc2 = nn.Conv2d(256, 192, 3, padding=1)
        self.convf1 = nn.Conv2d(2, 128, 7, padding=3)
        self.convf2 = nn.Conv2d(128, 64, 3, padding=1)
        self.conv = nn.Conv2d(256, HIDDEN - 2, 3, padding=1)

    def forward(self, matches: Tensor, shift: Tensor) -> Tensor:
        seen = self.convc2(self.convc1(matches).relu()).relu()
        moved = self.convf2(self.convf1(shift).relu()).relu()
        motion = self.conv(torch.cat([seen, moved], 1)).relu()
        return torch.cat([motion, shift.to(motion.dtype)], 1)


class GRU(nn.Module):
    """Two updates, along rows and then columns. Each convolution reads [h, context, motion]."""

    def __init__(self) -> None:
        super().__init__()
        for suffix, kernel, padding in [(1, (1, 5), (0, 2)), (2, (5, 1), (2, 0))]:
            for gate in "zrq":
                conv = nn.Conv2d(3 * HIDDEN, HIDDEN, kernel, padding=padding)
                self.add_module(f"conv{gate}{suffix}", conv)

    def convolutions(self) -> list[nn.Conv2d]:
        """z, r and q of the first update, then of the second."""
        return [conv for conv in self.children() if isinstance(conv, nn.Conv2d)]

    def from_context(self, context: Tensor) -> Tensor:
        """The context's share of all six convolutions, which no iteration changes."""
        shares = [
            F.conv2d(context, conv.weight[:, HIDDEN:-HIDDEN], conv.bias, padding=conv.padding)
            for conv in self.convolutions()
        ]
        return torch.cat(shares, 1)

    def forward(self, hidden: Tensor, shares: Tensor, motion: Tensor) -> Tensor:
        convolutions, parts = self.convolutions(), shares.split([2 * HIDDEN, HIDDEN] * 2, 1)
        for (z, r, q), (gates, candidate) in [
            (convolutions[:3], parts[:2]),
            (convolutions[3:], parts[2:]),
        ]:
            update, reset = (_rest(hidden, motion, z, r) + gates).sigmoid().chunk(2, 1)
            candidate = (_rest(reset * hidden, motion, q) + candidate).tanh()
            hidden = hidden + update * (candidate - hidden)
        return hidden


def _rest(hidden: Tensor, motion: Tensor, *convolutions: nn.Conv2d) -> Tensor:
    """All but the context's share of these convolutions, as one."""
    weight = torch.cat([conv.weight for conv in convolutions])
    weight = torch.cat([weight[:, :HIDDEN], weight[:, -HIDDEN:]], 1)
    return F.conv2d(torch.cat([hidden, motion], 1), weight, padding=convolutions[0].padding)


def _for_convolutions(x: Tensor) -> Tensor:
    """Under autocast, a map in the type and layout of tensor cores, so that it is copied once."""
    if not torch.is_autocast_enabled(x.device.type):
        return x
    return x.to(torch.get_autocast_dtype(x.device.type), memory_format=torch.channels_last)


class Raft(nn.Module):
    """`scale` > 1 estimates the flow on frames that much smaller, which is an approximation."""

    def __init__(self, scale: int = 1) -> None:
        super().__init__()
        self.scale = scale
        self.fnet = Encoder(nn.InstanceNorm2d)
        self.cnet = Encoder(nn.BatchNorm2d)
        self.encoder = MotionEncoder()
        self.gru = GRU()
        self.flow_head, self.mask = (
            nn.Sequential(nn.Conv2d(HIDDEN, 256, 3, padding=1), nn.ReLU(), last)
            for last in (nn.Conv2d(256, 2, 3, padding=1), nn.Conv2d(256, 9 * CELL**2, 1))
        )
        reach = torch.arange(-RADIUS, RADIUS + 1, dtype=torch.float32)
        # (x, y) of each sample of a lookup. The slower index moves along x.
        self.window = nn.Buffer(torch.cartesian_prod(reach, reach).flatten(), persistent=False)
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Raft:
        """Stay in inference mode, so that training never moves the stored statistics."""
        return super().train(False)

    def describe(self, frame: Tensor) -> dict[str, Tensor]:
        frame = frame.clamp(-1, 1)
        if self.scale > 1:
            frame = F.avg_pool2d(frame, self.scale)
        hidden, context = self.cnet(frame).split(HIDDEN, 1)
        return {
            "matching": self.fnet(frame),
            "hidden": hidden.tanh(),
            "context": self.gru.from_context(context.relu()),
        }

    def correlate(self, matching_from: Tensor, matching_to: Tensor) -> dict[str, Tensor]:
        """For each cell of one frame, a pyramid of its likeness to all cells of the other."""
        queries = matching_from.flatten(2).transpose(1, 2) / 16
        results = {"shift": torch.zeros_like(matching_from[:, :2], dtype=torch.float32)}
        for level in range(LEVELS):
            # Pooling the features equals pooling the volume, which is far larger.
            matching_to = F.avg_pool2d(matching_to, 2) if level else matching_to
            volume = queries @ matching_to.flatten(2)
            results[f"volume{level}"] = volume.view(-1, 1, *matching_to.shape[2:]).float()
        return results

    def look_up(self, volumes: list[Tensor], shift: Tensor) -> Tensor:
        """Each volume's 9 x 9 samples around where each cell has moved to."""
        batch, _, height, width = shift.shape
        count = (2 * RADIUS + 1) ** 2
        centres = to_tokens(pixel_grid(shift) + shift).reshape(-1, 2).repeat(1, count)
        samples = []
        for level, volume in enumerate(volumes):
            # Without aligned corners the formula holds for a level that is one cell wide, too.
            two = self.window.new_full((), 2)
            cell = torch.stack([two / volume.shape[axis] for axis in (3, 2)]).repeat(count)
            grid = torch.addcmul((self.window + 0.5) * cell - 1, centres, cell / 2**level)
            sampled = F.grid_sample(volume, grid.view(-1, 1, count, 2), align_corners=False)
            samples.append(sampled.view(batch, height, width, count))
        return to_map(torch.cat(samples, 3))

    def refine(
        self,
        volume0: Tensor,
        volume1: Tensor,
        volume2: Tensor,
        volume3: Tensor,
        context: Tensor,
        last_hidden: Tensor,
        last_shift: Tensor,
    ) -> dict[str, Tensor]:
        matches = self.look_up([volume0, volume1, volume2, volume3], last_shift)
        hidden, context, shift = map(_for_convolutions, (last_hidden, context, last_shift))
        hidden = self.gru(hidden, context, self.encoder(matches, shift))
        return {"hidden": hidden, "shift": last_shift + self.flow_head(hidden)}

    def enlarge(self, hidden: Tensor, shift: Tensor) -> dict[str, Tensor]:
        """Each pixel's flow as a convex mixture of its cell's 3 x 3 neighbourhood."""
        batch, _, height, width = shift.shape
        weights = (self.mask(hidden) / 4).view(batch, 1, 9, CELL**2, -1).softmax(2)
        padded = F.pad(shift * (CELL * self.scale), (1, 1, 1, 1))
        spans = [slice(0, -2), slice(1, -1), slice(2, None)]
        around = torch.stack([padded[..., rows, columns] for rows in spans for columns in spans], 2)
        mixed = (around.view(batch, 2, 9, 1, -1) * weights).sum(2)
        flow = F.pixel_shuffle(mixed.view(batch, 2 * CELL**2, height, width), CELL)
        if self.scale > 1:
            flow = F.interpolate(flow, scale_factor=self.scale, mode="bilinear")
        return {"flow": flow}
