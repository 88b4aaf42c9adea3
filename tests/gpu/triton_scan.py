"""The scan to beat: Triton's associative scan, with the reordering copies that it needs.

Triton comes with torch's CUDA build for Linux.
"""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _join(decay_a, state_a, decay_b, state_b):
    return decay_a * decay_b, state_a * decay_b + state_b


@triton.jit
def _scan(x, step, rate, b, c, y, channels, length, STATES: tl.constexpr, BLOCK: tl.constexpr):
    """One program for each direction and channel, with the sequence last in every tensor."""
    lane = tl.program_id(0).to(tl.int64)
    states, places = tl.arange(0, STATES), tl.arange(0, BLOCK)
    rates = tl.load(rate + lane * STATES + states)[:, None]
    rows = (lane // channels * STATES + states)[:, None] * length
    h = tl.zeros((STATES,), tl.float32)
    start = 0
    while start < length:
        at = start + places
        inside = at < length
        steps = tl.load(step + lane * length + at, inside, 0).to(tl.float32)
        drive = steps * tl.load(x + lane * length + at, inside, 0).to(tl.float32)
        added = tl.load(b + rows + at[None], inside[None], 0).to(tl.float32) * drive[None]
        decays, sums = tl.associative_scan((tl.exp(rates * steps[None]), added), 1, _join)
        sums += decays * h[:, None]
        read = tl.load(c + rows + at[None], inside[None], 0).to(tl.float32)
        tl.store(y + lane * length + at, tl.sum(sums * read, 0), inside)
        h = tl.sum(tl.where(places[None] == BLOCK - 1, sums, 0), 1)
        start += BLOCK


def _in_scan_order(maps):
    """Four (H, W, C) maps as (4, C, H * W)."""
    lines = [m.permute(2, *((1, 0) if k % 2 else (0, 1))).flatten(1) for k, m in enumerate(maps)]
    return torch.stack([*lines[:2], *(line.flip(1) for line in lines[2:])])


def selective_scan(u, projections, step_weight, step_bias, decay_rate, skip):
    _, height, width, channels = u.shape
    rank, states = step_weight.shape[-1], decay_rate.shape[-1]
    x = _in_scan_order([u[0]] * 4)
    delta, b, c = _in_scan_order(projections[0].chunk(4, -1)).split([rank, states, states], 1)
    step = F.softplus(step_weight.to(u.dtype) @ delta + step_bias[..., None].to(u.dtype))
    y = torch.empty_like(x)
    tensors = [tensor.contiguous() for tensor in (x, step, decay_rate, b, c)]
    _scan[(4 * channels,)](*tensors, y, channels, height * width, states, 256, num_warps=8)
    by_rows, by_columns = y[:2] + y[2:].flip(2)
    by_rows = by_rows.view(channels, height, width).permute(1, 2, 0)
    by_columns = by_columns.view(channels, width, height).permute(2, 1, 0)
    return u * skip.sum(0).to(u.dtype) + by_rows + by_columns
