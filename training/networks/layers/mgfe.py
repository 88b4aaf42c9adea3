"""MgfrOFR's multi-granularity feature extractor. Attributes are named as in its checkpoints."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ofr_sdk.errors import SettingError

POOLS: dict[str, Callable[[Tensor, int], Tensor]] = {"average": torch.mean, "max": torch.amax}


class ContextBlock(nn.Module):
    """Mixes (N, L, C) tokens through their mean alone, so that its cost is linear in L."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(channels)
        self.token_proj = nn.Linear(channels, channels)
        self.context_proj = nn.Linear(channels, channels)
        self.norm2 = nn.LayerNorm(channels)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels)
        )

    def forward(self, tokens: Tensor, wanted: int | None = None) -> Tensor:
        """The first `wanted` tokens, or all of them, updated."""
        normed = self.norm1(tokens)
        context = self.context_proj(normed.mean(1, keepdim=True))
        if wanted:
            tokens, normed = tokens[:, :wanted], normed[:, :wanted]
        tokens = tokens + self.token_proj(normed) + context
        return tokens + self.mlp(self.norm2(tokens))


class MGFE(nn.Module):
    """Describes a map at several granularities, and rescales its channels by that description."""

    def __init__(
        self,
        channels: int,
        tokens: int = 12,
        branches: int = 3,
        fusion: str = "average",
        aggregation: str = "average",
        depth: int = 2,
        hidden: int | None = None,
    ) -> None:
        super().__init__()
        for name, value in [("fusion", fusion), ("aggregation", aggregation)]:
            if value not in POOLS:
                raise SettingError(f"{name} is {value!r}; it must be one of {', '.join(POOLS)}")
        hidden = hidden or 2 * channels
        self.fusion, self.aggregation = fusion, aggregation
        self.token_count = tokens
        self.restoration_tokens = nn.Parameter(0.02 * torch.randn(1, tokens, channels))
        self.branch_blocks = nn.ModuleList(
            nn.ModuleList(ContextBlock(channels, hidden) for _ in range(depth))
            for _ in range(branches)
        )
        last = nn.Linear(hidden, 2 * channels)
        # The identity at first, so that a backbone trained without MGFE is a good start.
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.recalibrate = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, hidden), nn.GELU(), last
        )

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The recalibrated (N, C, H, W) map, and the (N, branches, C) descriptors for RATR."""
        pixels = features.flatten(2).transpose(1, 2)
        described = []
        for branch, blocks in enumerate(self.branch_blocks):
            count = -(-self.token_count // 2**branch)
            fused = self._fused(count, 2**branch).expand(pixels.shape[0], -1, -1)
            tokens = torch.cat([fused, pixels], 1)
            *early, last = blocks.children()
            for block in early:
                tokens = block(tokens)
            # Nothing reads the pixels after the last block, which needs only their mean.
            described.append(last(tokens, count).mean(1))
        descriptors = torch.stack(described, 1)
        summary = POOLS[self.aggregation](descriptors, 1)
        scale, shift = self.recalibrate(summary).tanh()[..., None, None].chunk(2, 1)
        return features * (1 + scale) + 0.1 * shift, descriptors

    def _fused(self, count: int, group: int) -> Tensor:
        """Each `group` consecutive tokens as one; the last token fills up a short group."""
        tokens = self.restoration_tokens
        filled = torch.cat([tokens] + [tokens[:, -1:]] * (count * group - self.token_count), 1)
        grouped = filled.view(1, count, group, -1)
        return POOLS[self.fusion](grouped, 2)
