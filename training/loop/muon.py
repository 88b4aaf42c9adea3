"""Muon: momentum whose every update is made orthogonal. Small networks learn much faster by it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Muon(torch.optim.Optimizer):
    """For convolution kernels, which torch's own Muon does not take."""

    def __init__(self, kernels: Iterable[nn.Parameter], lr: Tensor, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for kernel in group["params"]:
                if kernel.grad is not None:
                    alike[kernel.shape].append(kernel)
            for kernels in alike.values():
                gradients = torch.stack([k.grad.flatten(1) for k in kernels])
                state = self.state[kernels[0]]
                average = state.setdefault("average", torch.zeros_like(gradients))
                average.lerp_(gradients, 1 - group["momentum"])
                updates = _orthogonal(gradients.lerp(average, group["momentum"]))
                updates = group["lr"] * updates.unflatten(2, kernels[0].shape[1:])
                torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(kernels, updates.unbind())


def _orthogonal(x: Tensor) -> Tensor:
    """A batch of matrices with their singular values moved near 1, by Newton-Schulz steps."""
    if x.shape[1] > x.shape[2]:
        return _orthogonal(x.mT).mT.contiguous() * (x.shape[1] / x.shape[2]) ** 0.5
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x
