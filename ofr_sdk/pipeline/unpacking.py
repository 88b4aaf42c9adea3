"""The step that makes the host's small copy of each frame."""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.analysis import cuts
from ofr_sdk.analysis.pyramid import Pyramid
from ofr_sdk.pictures.view import View, pad
from ofr_sdk.pipeline.frame import Frame, Small
from ofr_sdk.pipeline.tasks import Inline
from ofr_sdk.pipeline.window import Step
from ofr_sdk.repair.pixels import Pixels, Planes, Samples

_GLANCE_LINES = 300  # luma is halved to under this, which is quick, before its thumbnail is made
_EVEN_TINT = 0.02  # chroma that spans no more than this, five 8-bit levels, is only coding noise


class Unpack(Step):
    """It holds frames back only so that the next step finds their small copies ready."""

    after = delay = 2
    every_frame = True

    def __init__(self, pool: Inline, pixels: Pixels) -> None:
        super().__init__()
        self._pool, self._pixels = pool, pixels

    def arrive(self, frame: Frame) -> None:
        unpack(self._pool, self._pixels, frame)


def unpack(pool: Inline, pixels: Pixels, frame: Frame) -> None:
    """Start making the small copy of the frame's present view."""
    frame.small = pool.submit(_unpacked, pixels, frame.samples, frame.view)


def _unpacked(pixels: Pixels, samples: Samples, view: View) -> Small:
    return small_of(pixels.unpack(samples, view), view)


def small_of(planes: Planes, view: View) -> Small:
    """The record of the planes that `Pixels.unpack` gives."""
    luma, *chroma = planes
    rows, columns = view.padded_size
    planes = [pad(luma, (rows, columns)), *(pad(p, (rows // 2, columns // 2)) for p in chroma)]
    pyramid = Pyramid.of(planes[0])
    unpadded = pyramid.cut(luma.shape)
    thumbnail = cuts.thumbnail(unpadded.by(unpadded.factor_for(_GLANCE_LINES)))
    return Small(planes, any(map(_varies, chroma)), thumbnail, pyramid)


def _varies(plane: np.ndarray) -> bool:
    low, high, _, _ = cv2.minMaxLoc(plane)
    return high - low > _EVEN_TINT
