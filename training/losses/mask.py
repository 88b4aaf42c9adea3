"""DART's supervision of the gate by the true damage."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor

_EPSILON = 1e-6


def mask_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy that weighs rare damage up, at most 100 times, plus half the Dice loss."""
    logits, truth = logits.float(), truth.float()
    damaged = truth.sum()
    rarity = ((truth.numel() - damaged).clamp(min=1) / damaged.clamp(min=1)).clamp(1, 100)
    entropy = F.binary_cross_entropy_with_logits(logits, truth, pos_weight=rarity)
    found = logits.sigmoid()
    overlap = (2 * (found * truth).sum() + _EPSILON) / (found.sum() + damaged + _EPSILON)
    return entropy + 0.5 * (1 - overlap)
