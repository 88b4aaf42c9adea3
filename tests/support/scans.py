"""The selective scan, one pixel at a time."""

import torch
import torch.nn.functional as F


def scan_inputs(batch, height, width, channels=3, states=2, rank=2):
    generator = torch.Generator().manual_seed(height * 100 + width)

    def normal(*shape):
        return torch.randn(shape, dtype=torch.float64, generator=generator)

    return [
        normal(batch, height, width, channels),
        normal(batch, height, width, 4 * (rank + 2 * states)),
        normal(4, channels, rank),
        normal(4, channels) - 2,
        -normal(4, channels, states).exp(),
        normal(4, channels),
    ]


def plain_scan(u, projections, step_weight, step_bias, decay_rate, skip):
    _, height, width, _ = u.shape
    rank, states = step_weight.shape[2], decay_rate.shape[2]
    by_rows = [(y, x) for y in range(height) for x in range(width)]
    by_columns = [(y, x) for x in range(width) for y in range(height)]
    result = torch.zeros_like(u)
    for k, order in enumerate([by_rows, by_columns, by_rows[::-1], by_columns[::-1]]):
        state = 0
        for y, x in order:
            delta, b, c = projections[:, y, x].chunk(4, 1)[k].split([rank, states, states], 1)
            step = F.softplus(delta @ step_weight[k].T + step_bias[k])[..., None]
            state = (step * decay_rate[k]).exp() * state + step * u[:, y, x, :, None] * b[:, None]
            result[:, y, x] += (state * c[:, None]).sum(2) + skip[k] * u[:, y, x]
    return result
