"""Making PyAV frames, and moving samples between their planes and the pixels of a file."""

from __future__ import annotations

from collections.abc import Sequence

import av
import cv2
import numpy as np

from ofr_sdk.pictures.samples import Family
from ofr_sdk.pictures.video import FULL, RGB, layout

HALF, FLOAT = -16, -32
"""Depths below 0 stand for floats of that many bits."""
_SAMPLINGS = {(1, 1): 444, (1, 2): 422, (2, 2): 420, (2, 1): 440, (1, 4): 411, (4, 4): 410}


def blank(
    width: int,
    height: int,
    family: Family,
    depth: int,
    alpha: bool = False,
    subsampling: tuple[int, int] = (1, 1),
) -> av.VideoFrame:
    """A frame to be filled. It is planar, as the restorer and the encoders want it.

    Raises ValueError if FFmpeg has no such format.
    """
    ending = "" if depth == 8 else f"{depth}le" if depth > 0 else f"f{-depth}le"
    if family == "grey":
        name = f"ya{ending or 8}" if alpha else f"gray{ending}"
    elif family == "rgb":
        name = f"gbr{'a' * alpha}p{ending}"
    else:
        name = f"yuv{'a' * alpha}{_SAMPLINGS.get(subsampling)}p{ending}"
    frame = av.VideoFrame(width, height, name)
    if family == "rgb":
        frame.colorspace, frame.color_range = RGB, FULL
    return frame


def views_of(frame: av.VideoFrame) -> list[np.ndarray]:
    """Each component as an (h, w) view: R, G and B, or Y, Cb and Cr, or grey; then any alpha."""
    return layout(frame).views(frame)


def separated(pixels: np.ndarray) -> Sequence[np.ndarray]:
    """The planes of (h, w, n) pixels. OpenCV does this several times faster than NumPy."""
    if pixels.shape[2] == 1 or pixels.itemsize > 4:
        return list(pixels.transpose(2, 0, 1))
    return [plane.view(pixels.dtype) for plane in cv2.split(_as_integers(pixels))]


def interleaved(planes: Sequence[np.ndarray]) -> np.ndarray:
    """(h, w, n) pixels of these planes."""
    if len(planes) == 1:
        return planes[0][..., None]
    return cv2.merge([_as_integers(plane) for plane in planes]).view(planes[0].dtype)


def _as_integers(samples: np.ndarray) -> np.ndarray:
    """The same bits, in a type that OpenCV takes whatever their kind and byte order."""
    return samples.view({1: np.uint8, 2: np.uint16, 4: np.int32}[samples.itemsize])
