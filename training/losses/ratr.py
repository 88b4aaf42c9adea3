"""RATR, MgfrOFR's penalty on granularity branches that rank the same frames alike."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor


def ratr(
    descriptors: Tensor, temperature: float = 0.1, *, ends: bool = True, centred: bool = False
) -> tuple[Tensor, Tensor]:
    """The unweighted (intra, inter) terms of descriptors (clips, frames, branches, channels).

    A clip's end frames have one neighbour and so no ranking. The authors' code counts them as zeros
    in `intra`; with `ends` off they are left out, as in equation 23.

    Descriptors are mostly the learned tokens, which all frames share. Their cosines then differ
    so little that both terms vanish. `centred` takes away each branch's mean over the batch first.
    """
    clips, frames = descriptors.shape[:2]
    device = descriptors.device
    with torch.autocast(device.type, enabled=False):
        wide = descriptors.float()
        unit = F.normalize(wide - wide.mean((0, 1)) if centred else wide, dim=-1)
        to_frames = torch.einsum("btgd,bugd->btgu", unit, unit)
        to_clips = torch.einsum("btgd,cgd->btgc", unit, unit.mean(1))
        time = torch.arange(frames, device=device)
        apart = (time[:, None] - time).abs().expand(clips, -1, -1)
        others = ~torch.eye(clips, dtype=torch.bool, device=device)[:, None].expand(-1, frames, -1)
        intra = _agreement(to_frames, apart == 1, temperature, shortest=1 if ends else 2)
        inter = _agreement(
            torch.cat([to_frames, to_clips], -1), torch.cat([apart > 1, others], -1), temperature
        )
    return intra, inter


def _agreement(scores: Tensor, listed: Tensor, temperature: float, shortest: int = 1) -> Tensor:
    """Equation 22 over each anchor's `listed` candidates, averaged over anchors and pairs."""
    branches, candidates = scores.shape[-2:]
    u, v = torch.triu_indices(candidates, candidates, 1, device=scores.device)
    g, h = torch.triu_indices(branches, branches, 1, device=scores.device)
    order = torch.tanh((scores[..., u] - scores[..., v]) / temperature)
    compared = listed[..., u] & listed[..., v]
    products = (order[:, :, g] * order[:, :, h]).sum(2) / max(len(g), 1)
    tau = (products * compared).sum(-1) / compared.sum(-1).clamp(min=1)
    return tau.sum() / (listed.sum(-1) >= shortest).sum().clamp(min=1)
