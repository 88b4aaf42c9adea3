"""The judge's loss: each wrong verdict costs what it would do to the picture."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor

_SPREAD = 0.7  # below 1, so that one large repair does not outweigh all the small ones


def verdict_loss(odds: Tensor, erased: Tensor, mended: Tensor) -> Tensor:
    """Cross-entropy on log-odds of real picture, given the pixels that each repair changed."""
    weight = (erased + mended + 1) ** (_SPREAD - 1)
    return (weight * (erased * F.softplus(-odds) + mended * F.softplus(odds))).mean()
