"""The kernels against float64, on a GPU or on the stand-in for one."""

import itertools

import torch
import torch.nn.functional as F

from ofr_sdk.export.live import kernels as torch_kernels
from ofr_sdk.plugins.kernels import MAX_CHUNKS, MIN_CHUNK_LENGTH
from ofr_sdk.training.networks.layers.scan import selective_scan

DTYPES = (torch.float32, torch.float16)
# Relative to the largest value: float32 arithmetic, and then one rounding to the stored type.
TOLERANCE = {torch.float32: 2e-5, torch.float16: 6e-4}
SAMPLINGS = list(itertools.product(("bilinear", "nearest", "bicubic"), ("zeros", "border")))
WARP_SHAPES = [(1, 1, 2, 2), (2, 3, 5, 7), (1, 16, 9, 65), (1, 11, 131, 63)]
# (N, H, W, D), rank and states.
SCAN_CASES = [
    ((1, 1, 1, 3), 4, 16),
    ((1, 1, MIN_CHUNK_LENGTH - 1, 5), 4, 16),
    ((1, MIN_CHUNK_LENGTH, 1, 5), 4, 16),
    ((1, 5, 13, 76), 4, 16),  # one position more than a chunk
    ((2, 71, 29, 7), 4, 16),  # 33 chunks: one more than the carry loads at once
    ((2, 11, 23, 16), 1, 4),
    ((1, MAX_CHUNKS // 8 + 1, 8 * MIN_CHUNK_LENGTH + 1, 1), 1, 1),  # chunks grow past this length
]
NORM_CASES = [(16, True), (19, True), (64, False), (76, True)]  # channels, and whether affine
SCAN_AT_2K = ((1, 1556, 2048, 1), 1, 1)


def assert_close(found, expected, dtype):
    assert (found.dtype, found.shape) == (dtype, expected.shape)
    error = float((found.cpu().double() - expected).abs().max() / expected.abs().max().clamp(min=1))
    assert error <= TOLERANCE[dtype], f"off by {error:.1e}"


def scan_inputs(shape, rank, states, dtype, seed=0, device="cpu"):
    random = torch.Generator(device).manual_seed(seed)
    channels = shape[-1]
    u, projections, weight, bias, rate, skip = (
        torch.randn(size, generator=random, device=device)
        for size in (
            shape,
            (*shape[:3], 4 * (rank + 2 * states)),
            (4, channels, rank),
            (4, channels),
            (4, channels, states),
            (4, channels),
        )
    )
    # Memories from a few positions to thousands, so that a state lost between chunks shows.
    return [
        u.to(dtype),
        projections.to(dtype),
        weight / rank,
        bias - 3,
        -(2 * rate - 2).exp(),
        skip,
    ]


def check_scan(device, shape, rank, states, dtype, seed=0):
    inputs = scan_inputs(shape, rank, states, dtype, seed)
    found = torch_kernels.selective_scan(*(tensor.to(device) for tensor in inputs))
    assert_close(found, selective_scan(*(tensor.double() for tensor in inputs)), dtype)


def check_norm(device, channels, affine, dtype):
    """The mean is large beside the spread, which a variance in one pass would not survive."""
    random = torch.Generator().manual_seed(channels)
    norm = torch.nn.LayerNorm(channels, elementwise_affine=affine).requires_grad_(False)
    for parameter in norm.parameters():
        parameter.normal_(generator=random)
    tokens = (30 + torch.randn(2, channels, 7, 11, generator=random)).to(dtype).permute(0, 2, 3, 1)
    found = torch_kernels.LayerNorm(norm).to(device)(tokens.to(device))
    assert_close(found, norm.double()(tokens.double()), dtype)


def warp_inputs(shape, dtype, seed=0):
    """Half of the flow leaves the frame. It is in odd 64ths of a pixel: exact, and never a tie."""
    random = torch.Generator().manual_seed(seed)
    image = torch.randn(shape, generator=random).to(dtype)
    reach = torch.tensor([shape[3], shape[2]]).view(2, 1, 1) / 2
    flow = torch.randn(shape[0], 2, *shape[2:], generator=random) * reach
    return image, ((flow * 32).floor() + 0.5) / 32


def warp_reference(image, flow, mode, padding):
    height, width = image.shape[2:]
    x = (torch.arange(width) + flow[:, 0].double()) * (2 / (width - 1)) - 1
    y = (torch.arange(height)[:, None] + flow[:, 1].double()) * (2 / (height - 1)) - 1
    return F.grid_sample(image.double(), torch.stack([x, y], -1), mode, padding, True)


def check_warp(device, shape, mode, padding, dtype, seed=0):
    image, flow = warp_inputs(shape, dtype, seed)
    found = torch_kernels.flow_warp(image.to(device), flow.to(device), mode, padding)
    assert_close(found, warp_reference(image, flow, mode, padding), dtype)
