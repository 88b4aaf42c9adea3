"""MambaOFR's blocks. Attributes are named as in the authors' checkpoints."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.training.networks.layers.layout import to_map, to_tokens
from ofr_sdk.training.networks.layers.scan import selective_scan


class SS2D(nn.Module):
    """A gated four-way selective scan of (N, H, W, C) tokens."""

    def __init__(self, channels: int, inner: int, states: int = 16, rank: int = 4) -> None:
        super().__init__()
        self.in_proj = nn.Linear(channels, 2 * inner, bias=False)
        self.conv2d = nn.Conv2d(inner, inner, 3, padding=1, groups=inner)
        self.x_proj_weight = _uniform(4, rank + 2 * states, inner, fan_in=inner)
        self.dt_projs_weight = _uniform(4, inner, rank, fan_in=rank)
        # Mamba's start: steps log-uniform in 0.001..0.1, and decay rates 1..S.
        steps = torch.empty(4, inner).uniform_(math.log(1e-3), math.log(0.1)).exp()
        self.dt_projs_bias = nn.Parameter(steps.expm1().log())
        rates = torch.arange(1, states + 1, dtype=torch.float32)
        self.A_logs = nn.Parameter(rates.log().repeat(4 * inner, 1))
        self.Ds = nn.Parameter(torch.ones(4 * inner))
        self.out_norm = nn.LayerNorm(inner)
        self.out_proj = nn.Linear(inner, channels, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        u, gate = (F.linear(tokens, weight) for weight in self.in_proj.weight.chunk(2))
        u = F.silu(to_tokens(self.conv2d(to_map(u))))
        scanned = selective_scan(
            u,
            F.linear(u, self.x_proj_weight.flatten(0, 1)),
            self.dt_projs_weight,
            self.dt_projs_bias,
            -self.A_logs.float().exp().view(4, self.conv2d.groups, -1),
            self.Ds.view(4, -1),
        )
        return self.out_proj(self.out_norm(scanned) * F.silu(gate))


class PromptWeights(nn.Module):
    """How much each learned prompt resembles a map's mean: (N, prompts), summing to 1."""

    def __init__(self, channels: int, prompts: int) -> None:
        super().__init__()
        wide = 2 * channels
        self.to_scores = nn.Sequential(nn.Linear(channels, wide), nn.ReLU(), nn.Linear(wide, wide))
        self.prompt_param = nn.Parameter(torch.rand(1, prompts, wide))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(self.to_scores(x.mean((2, 3))), self.prompt_param[0]).softmax(-1)


class DynamicConv(nn.Module):
    """A 3x3 convolution whose kernel is mixed for each sample from one kernel for each prompt."""

    def __init__(self, inputs: int, outputs: int, prompts: int) -> None:
        super().__init__()
        self.attention = PromptWeights(inputs, prompts)
        self.kernels_weights = _uniform(prompts, outputs, inputs, 3, 3, fan_in=9 * inputs)
        self.kernels_bias = nn.Parameter(torch.zeros(prompts, outputs))

    def forward(self, x: Tensor) -> Tensor:
        mix = self.attention(x)
        kernels = (mix @ self.kernels_weights.flatten(1)).view(-1, *self.kernels_weights.shape[1:])
        biases = mix @ self.kernels_bias
        outputs = [
            F.conv2d(sample, kernel, bias, padding=1)
            for sample, kernel, bias in zip(x.split(1), kernels, biases, strict=True)
        ]
        return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


class ChannelAttention(nn.Module):
    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, hidden, 1),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.attention(x)


class PromptBlock(nn.Module):
    """The degradation-aware prompt block, on an (N, C, H, W) map."""

    def __init__(self, channels: int, hidden: int, prompts: int = 8, squeezed: int = 2) -> None:
        super().__init__()
        self.cab = nn.Sequential(
            DynamicConv(channels, hidden, prompts),
            nn.GELU(),
            DynamicConv(hidden, channels, prompts),
            ChannelAttention(channels, squeezed),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.cab(x)


class MambaBlock(nn.Module):
    """SS2D and then the prompt block, each around a scaled skip, on (N, H, W, C) tokens.

    The widths default to the paper's proportions. `drop` is the share of samples that skip SS2D
    in training (stochastic depth).
    """

    def __init__(
        self,
        channels: int,
        inner: int | None = None,
        states: int = 16,
        rank: int | None = None,
        hidden: int | None = None,
        prompts: int = 8,
        drop: float = 0.0,
    ) -> None:
        super().__init__()
        inner, rank = inner or int(1.2 * channels), rank or math.ceil(channels / 16)
        self.ln_1 = nn.LayerNorm(channels)
        self.self_attention = SS2D(channels, inner, states, rank)
        self.skip_scale = nn.Parameter(torch.ones(channels))
        self.ln_2 = nn.LayerNorm(channels)
        self.conv_blk = PromptBlock(channels, hidden or channels // 3, prompts)
        self.skip_scale2 = nn.Parameter(torch.ones(channels))
        self.drop = drop

    def forward(self, tokens: Tensor) -> Tensor:
        scanned = self.self_attention(self.ln_1(tokens))
        if self.training and self.drop:
            scanned = scanned * F.dropout(scanned.new_ones(len(scanned), 1, 1, 1), self.drop)
        tokens = tokens * self.skip_scale + scanned
        return tokens * self.skip_scale2 + to_tokens(self.conv_blk(to_map(self.ln_2(tokens))))


def _uniform(*shape: int, fan_in: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))
