"""The four-way selective scan of a feature map."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ofr_sdk.training.networks.layers import operators

# State elements held at once: what fits a CPU's cache, and enough to occupy a GPU.
CHUNK_ELEMENTS = {"cpu": 2**18, "other": 2**24}


def selective_scan(
    u: Tensor,
    projections: Tensor,
    step_weight: Tensor,
    step_bias: Tensor,
    decay_rate: Tensor,
    skip: Tensor,
) -> Tensor:
    """The sum of four scans through the whole map: by rows, by columns, and each in reverse.

    `u` and the result are (N, H, W, D). `projections` is (N, H, W, 4 * (R + 2S)): each direction's
    δ, B and C. The weights are (4, D, R), (4, D), A (4, D, S) and (4, D). From h = 0, in float32:

        Δ = softplus(step_weight·δ + step_bias);  h = exp(Δ·A)·h + Δ·u·B;  y = ⟨C, h⟩ + skip·u
    """
    if replacement := operators.active().scan:
        return replacement(u, projections, step_weight, step_bias, decay_rate, skip)
    batch, height, width, _ = u.shape
    rank, states = step_weight.shape[-1], decay_rate.shape[-1]
    dtype = torch.promote_types(u.dtype, torch.float32)
    with torch.autocast(u.device.type, enabled=False):
        x = _in_scan_order([u.to(dtype)] * 4)
        delta, b, c = _in_scan_order(projections.to(dtype).chunk(4, -1)).split(
            [rank, states, states], -1
        )
        step = torch.einsum("lknr,kdr->lknd", delta, step_weight.to(dtype))
        step = F.softplus(step + step_bias[:, None]).contiguous()
        scan = _fused_scan if u.is_cuda and _has_mamba() else _ChunkedScan.apply
        y0, y1, y2, y3 = scan(x, step, decay_rate.to(dtype), b, c).unbind(1)
        by_rows = (y0 + y2.flip(0)).view(height, width, batch, -1).permute(2, 0, 1, 3)
        by_columns = (y1 + y3.flip(0)).view(width, height, batch, -1).permute(2, 1, 0, 3)
        return (u * skip.sum(0) + by_rows + by_columns).to(u.dtype)


def _in_scan_order(maps: Any) -> Tensor:
    """Four (N, H, W, C) maps as (H * W, 4, N, C), each in its own direction."""
    orders = [(1, 2, 0, 3), (2, 1, 0, 3)] * 2
    lines = [m.permute(order).flatten(0, 1) for m, order in zip(maps, orders, strict=True)]
    return torch.stack([lines[0], lines[1], lines[2].flip(0), lines[3].flip(0)], 1)


@cache
def _has_mamba() -> bool:
    return find_spec("mamba_ssm") is not None


def _fused_scan(x: Tensor, step: Tensor, rate: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """`_ChunkedScan` through mamba-ssm's CUDA kernel, with the directions as its groups."""
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    x, step, b, c = (t.permute(2, 1, 3, 0).contiguous() for t in (x, step, b, c))
    y = selective_scan_fn(x.flatten(1, 2), step.flatten(1, 2), rate.flatten(0, 1), b, c)
    return y.view_as(x).permute(3, 1, 0, 2).contiguous()


class _ChunkedScan(torch.autograd.Function):
    """The scan of x and Δ (L, 4, N, D) with A (4, D, S), and B and C (L, 4, N, S).

    Only the state between chunks is kept; the backward pass computes each chunk's states again.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, step: Tensor, rate: Tensor, b: Tensor, c: Tensor) -> Tensor:
        rate = rate.mT[:, None].contiguous()  # states are (L, 4, N, S, D), to vectorise along D
        budget = CHUNK_ELEMENTS.get(x.device.type, CHUNK_ELEMENTS["other"])
        length = max(16, budget // (x[0].numel() * b.shape[-1]))
        ctx.chunks = [slice(start, start + length) for start in range(0, len(x), length)]
        starts = x.new_zeros(len(ctx.chunks) + 1, *b.shape[1:], x.shape[-1])
        drive, y = step * x, torch.empty_like(x)
        for index, chunk in enumerate(ctx.chunks):
            _, states = _states(starts[index], step[chunk], drive[chunk], rate, b[chunk])
            starts[index + 1] = states[-1]
            torch.sum(states.mul_(c[chunk, ..., None]), -2, out=y[chunk])
        ctx.save_for_backward(x, step, rate, b, c, starts)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor, ...]:
        x, step, rate, b, c, starts = ctx.saved_tensors
        drive, grad_y = step * x, grad_y.contiguous()[..., None, :]
        grad_drive, grad_step = torch.empty_like(x), torch.empty_like(x)
        grad_b, grad_c = b.new_empty(b.shape), c.new_empty(c.shape)
        grad_rate, carried = torch.zeros_like(starts[0]), torch.zeros_like(starts[0])
        for index, chunk in reversed(list(enumerate(ctx.chunks))):
            decay, states = _states(starts[index], step[chunk], drive[chunk], rate, b[chunk])
            grad = grad_y[chunk] * c[chunk, ..., None]
            grad[-1] += carried
            _accumulate_back(decay[1:], grad)
            scratch = states * grad_y[chunk]
            torch.sum(scratch, -1, out=grad_c[chunk])
            torch.mul(grad, drive[chunk, ..., None, :], out=scratch)
            torch.sum(scratch, -1, out=grad_b[chunk])
            torch.mul(grad, b[chunk, ..., None], out=scratch)
            torch.sum(scratch, -2, out=grad_drive[chunk])
            grad *= decay
            carried = grad[0].clone()
            grad[0] *= starts[index]
            grad[1:] *= states[:-1]  # now the gradient of Δ·A
            torch.sum(torch.mul(grad, rate, out=scratch), -2, out=grad_step[chunk])
            grad_rate += grad.mul_(step[chunk, ..., None, :]).sum(0)
        grad_step.addcmul_(grad_drive, x)
        return grad_drive.mul_(step), grad_step, grad_rate.sum(1).mT, grad_b, grad_c


def _states(
    start: Tensor, step: Tensor, drive: Tensor, rate: Tensor, b: Tensor
) -> tuple[Tensor, Tensor]:
    """The decay and the state at each position of a chunk."""
    decay = (step[..., None, :] * rate).exp_()
    states = drive[..., None, :] * b[..., None]
    states[0].addcmul_(decay[0], start)
    _accumulate(decay[1:], states)
    return decay, states


def _accumulate(link: Tensor, h: Tensor) -> None:
    """h[i + 1] += link[i] * h[i] for rising i, in place, in a logarithmic number of operations.

    It only multiplies decays: a closed form that divides by their product underflows.
    """
    if len(h) > 1:
        h[1::2].addcmul_(link[::2], h[:-1:2])
        _accumulate(link[1:-1:2] * link[2::2], h[1::2])
        h[2::2].addcmul_(link[1::2], h[1:-1:2])


def _accumulate_back(link: Tensor, h: Tensor) -> None:
    """h[i] += link[i] * h[i + 1] for falling i: the transpose of `_accumulate`."""
    if len(h) > 1:
        h[1:-1:2].addcmul_(link[1::2], h[2::2])
        _accumulate_back(link[1:-1:2] * link[2::2], h[1::2])
        h[:-1:2].addcmul_(link[::2], h[1::2])
