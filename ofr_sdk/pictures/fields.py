"""Interlaced frames, restored by field."""

from __future__ import annotations

from typing import Any

import numpy as np

from ofr_sdk.results import Picture


def fold(planes: np.ndarray) -> np.ndarray:
    """The top field, and below it the bottom field upside down.

    Each field is then whole, and is compared with the same field of other frames. The two meet at
    their last rows, so the seam looks like the mirrored border that networks are padded with.
    """
    return np.concatenate([planes[..., 0::2, :], planes[..., 1::2, :][..., ::-1, :]], axis=-2)


def unfold(planes: np.ndarray) -> np.ndarray:
    woven, top = np.empty_like(planes), (planes.shape[-2] + 1) // 2
    woven[..., 0::2, :] = planes[..., :top, :]
    woven[..., 1::2, :] = planes[..., top:, :][..., ::-1, :]
    return woven


class FieldPicture:
    """A picture whose planes are given, and taken back, folded."""

    def __init__(self, woven: Picture) -> None:
        self._woven = woven
        self.size = woven.size

    def luma(self) -> np.ndarray:
        return fold(self._woven.luma())

    def chroma(self) -> np.ndarray | None:
        chroma = self._woven.chroma()
        return None if chroma is None else fold(chroma)

    def changed(self, luma: np.ndarray | None, chroma: np.ndarray | None) -> Any:
        return self._woven.changed(*(None if c is None else unfold(c) for c in (luma, chroma)))

    def rgb(self) -> np.ndarray:
        return fold(self._woven.rgb())

    def replaced(self, rgb: np.ndarray) -> Any:
        return self._woven.replaced(unfold(rgb))
