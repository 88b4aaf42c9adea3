"""Interlaced frames, folded so that each field is whole."""

from __future__ import annotations

import numpy as np


def fold(planes: np.ndarray) -> np.ndarray:
    """The top field, and below it the bottom field upside down.

    Each field is then whole, and is compared with the same field of other frames. The two meet at
    their last rows, so the seam looks like the mirrored border that networks are padded with.
    """
    return np.concatenate([planes[..., 0::2, :], planes[..., 1::2, :][..., ::-1, :]], axis=-2)


def unfold(planes: np.ndarray) -> np.ndarray:
    """The inverse of `fold`."""
    woven, top = np.empty_like(planes), (planes.shape[-2] + 1) // 2
    woven[..., 0::2, :] = planes[..., :top, :]
    woven[..., 1::2, :] = planes[..., top:, :][..., ::-1, :]
    return woven
