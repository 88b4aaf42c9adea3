"""The CUDA kernels on torch tensors, in the form that `layers.operators.replaced` takes."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ofr_sdk.engine.operators import ONNX_MODE
from ofr_sdk.plugins import kernels


def flow_warp(image: Tensor, flow: Tensor, mode: str, padding: str) -> Tensor:
    """`layers.warp.flow_warp` for float16 or float32, without gradients."""
    image = _dense(image, torch.float16 if image.dtype == torch.float16 else torch.float32)
    flow = _dense(flow.expand(image.shape[0], 2, *image.shape[2:]), torch.float32)
    warped = torch.empty_like(image)
    addresses = [tensor.data_ptr() for tensor in (image, flow, warped)]
    half = image.dtype == torch.float16
    kernels.flow_warp(addresses, image.shape, half, ONNX_MODE[mode], padding, _stream())
    return warped


def selective_scan(u: Tensor, projections: Tensor, *weights: Tensor) -> Tensor:
    """`layers.scan.selective_scan` for float16 or float32, without gradients."""
    half = u.dtype == projections.dtype == torch.float16
    maps = [_dense(tensor, torch.float16 if half else torch.float32) for tensor in (u, projections)]
    tensors = [*maps, *(_dense(w, torch.float32) for w in weights), torch.empty_like(maps[0])]
    rank, states = weights[0].shape[-1], weights[2].shape[-1]
    workspace = u.new_empty(kernels.scan_workspace(u.shape, states), dtype=torch.uint8)
    addresses = [tensor.data_ptr() for tensor in tensors]
    kernels.selective_scan(addresses, workspace.data_ptr(), u.shape, half, rank, states, _stream())
    return tensors[-1].to(u.dtype)


class LayerNorm(nn.Module):
    """Takes the place of an `nn.LayerNorm` over the last axis. It keeps the type it is given."""

    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        affine, self.epsilon = norm.elementwise_affine, norm.eps
        self.weight = nn.Buffer(norm.weight.data if affine else torch.ones(norm.normalized_shape))
        self.bias = nn.Buffer(norm.bias.data if affine else torch.zeros(norm.normalized_shape))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = _dense(tokens, tokens.dtype)
        normed = torch.empty_like(tokens)
        addresses = [tensor.data_ptr() for tensor in (tokens, self.weight, self.bias, normed)]
        half = tokens.dtype == torch.float16
        kernels.layer_norm(addresses, tokens.shape, half, self.epsilon, _stream())
        return normed


def _dense(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Contiguous, and aligned for the kernels' wide loads."""
    tensor = tensor.to(dtype).contiguous()
    return tensor.clone() if tensor.data_ptr() % 16 else tensor


def _stream() -> int:
    return torch.cuda.current_stream().cuda_stream
