"""RTN's window attention, and DART's conditioning of it. Attributes follow their checkpoints."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WINDOW = 8
SHIFT = WINDOW // 2


def to_windows(tokens: Tensor) -> Tensor:
    """(N, H, W, C) as (N * windows, 64, C)."""
    _, _, width, channels = tokens.shape
    rows = tokens.reshape(-1, WINDOW, width // WINDOW, WINDOW * channels)
    return rows.transpose(1, 2).reshape(-1, WINDOW**2, channels)


def from_windows(windows: Tensor, like: Tensor) -> Tensor:
    _, _, width, channels = like.shape
    rows = windows.reshape(-1, width // WINDOW, WINDOW, WINDOW * channels)
    return rows.transpose(1, 2).reshape(like.shape)


def seams(tokens: Tensor) -> Tensor:
    """-100 between tokens that share a window only because the map was rolled; 0 elsewhere."""
    batch, height, width, _ = tokens.shape
    rows, columns = (
        (torch.arange(side, device=tokens.device) >= side - SHIFT).float()
        for side in (height, width)
    )
    part = to_windows((2 * rows[:, None] + columns)[None, ..., None].expand(batch, -1, -1, -1))
    return (part - part.transpose(1, 2)).abs().clamp(max=1)[:, None] * -100


class WindowAttention(nn.Module):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads, self.depth = heads, channels // heads
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        span = 2 * WINDOW - 1
        self.relative_position_bias_table = nn.Parameter(0.02 * torch.randn(span**2, heads))
        place = (span * torch.arange(WINDOW)[:, None] + torch.arange(WINDOW)).flatten()
        self.offsets = nn.Buffer(place[:, None] - place + span**2 // 2, persistent=False)

    def forward(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        """Attention within windows of (N, H, W, C); with `seams` as the mask, shifted ones."""
        if mask is not None:
            tokens = tokens.roll((-SHIFT, -SHIFT), (1, 2))
        windows = to_windows(tokens)
        weights, biases = list(self.qkv.weight.chunk(3)), list(self.qkv.bias.chunk(3))
        weights[0], biases[0] = weights[0] * self.depth**-0.5, biases[0] * self.depth**-0.5
        query, key, value = (
            F.linear(windows, weight, bias).view(-1, WINDOW**2, self.heads, self.depth)
            for weight, bias in zip(weights, biases, strict=True)
        )
        logits = query.transpose(1, 2) @ key.permute(0, 2, 3, 1)
        logits = logits + self.relative_position_bias_table[self.offsets].permute(2, 0, 1)
        attention = (logits if mask is None else logits + mask).softmax(-1)
        attended = (attention @ value.transpose(1, 2)).transpose(1, 2).flatten(2)
        tokens = from_windows(self.proj(attended), tokens)
        return tokens if mask is None else tokens.roll((SHIFT, SHIFT), (1, 2))


class SwinBlock(nn.Module):
    """Attention and an MLP on (N, H, W, C). `conditioned` adds AdaLN-Zero (DART's equation 6)."""

    def __init__(self, channels: int, heads: int, shifted: bool, conditioned: bool) -> None:
        super().__init__()
        self.shifted = shifted
        self.norm1 = nn.LayerNorm(channels, elementwise_affine=not conditioned)
        self.attn = WindowAttention(channels, heads)
        self.norm2 = nn.LayerNorm(channels, elementwise_affine=not conditioned)
        self.mlp = nn.Sequential(
            nn.Linear(channels, 2 * channels), nn.GELU(), nn.Linear(2 * channels, channels)
        )
        if conditioned:
            self.modulation = nn.Linear(channels, 6 * channels)
            nn.init.zeros_(self.modulation.weight)
            nn.init.zeros_(self.modulation.bias)

    def forward(self, tokens: Tensor, mask: Tensor, condition: Tensor | None) -> Tensor:
        shift_mask = mask if self.shifted else None
        if condition is None:
            tokens = tokens + self.attn(self.norm1(tokens), shift_mask)
            return tokens + self.mlp(self.norm2(tokens))
        vectors = self.modulation(F.silu(condition))[:, None, None]
        shift1, scale1, gate1, shift2, scale2, gate2 = vectors.chunk(6, 3)
        tokens = tokens + gate1 * self.attn(self.norm1(tokens) * (1 + scale1) + shift1, shift_mask)
        return tokens + gate2 * self.mlp(self.norm2(tokens) * (1 + scale2) + shift2)


class ConditionEncoder(nn.Module):
    """How damaged a frame is, as one (N, C) vector (DART's equation 4)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential()
        for inputs in (2, channels, channels):
            self.encoder.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.SiLU()])
        self.to_cond = nn.Sequential(
            nn.Linear(channels, channels), nn.SiLU(), nn.Linear(channels, channels)
        )

    def forward(self, gate: Tensor, residual: Tensor) -> Tensor:
        return self.to_cond(self.encoder(torch.cat([gate, residual], 1)).mean((2, 3)))
