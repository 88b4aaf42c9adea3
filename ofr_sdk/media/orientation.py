"""The eight ways in which a picture can be stored, numbered as TIFF and Exif number them."""

from __future__ import annotations

from collections.abc import Sequence

import av
import numpy as np

from ofr_sdk.media.frames import blank, views_of
from ofr_sdk.media.reel import Colour
from ofr_sdk.pictures.video import layout

UPRIGHT = 1
# (a, b, c, d): the stored sample at (x, y) is shown at (ax + cy, bx + dy).
_MATRICES = {
    1: (1, 0, 0, 1),
    2: (-1, 0, 0, 1),
    3: (-1, 0, 0, -1),
    4: (1, 0, 0, -1),
    5: (0, 1, 1, 0),
    6: (0, 1, -1, 0),
    7: (0, -1, -1, 0),
    8: (0, -1, 1, 0),
}


def known(orientation: object) -> int:
    """Writers put 0 or other nonsense where they mean to say nothing."""
    return int(orientation) if isinstance(orientation, int) and 1 <= orientation <= 8 else UPRIGHT


def is_sideways(orientation: int) -> bool:
    return not _MATRICES[orientation][0]


def of_display_matrix(matrix: Sequence[int] | None) -> int | None:
    """The orientation that FFmpeg's display matrix means; None if it is not a right angle."""
    if not matrix:
        return UPRIGHT
    signs = tuple(np.sign([matrix[index] for index in (0, 1, 3, 4)]))
    return next((number for number, found in _MATRICES.items() if found == signs), None)


def as_stored(plane: np.ndarray, orientation: int) -> np.ndarray:
    """A view of an upright plane, in the order in which a file of this orientation holds it."""
    a, b, c, d = _MATRICES[orientation]
    flipped = plane[:: b + d, :: a + c]
    return flipped.T if is_sideways(orientation) else flipped


def upright(frame: av.VideoFrame, orientation: int) -> av.VideoFrame:
    """A stored frame as it is meant to be seen. No sample is lost or interpolated."""
    if orientation == UPRIGHT:
        return frame
    old, sideways = layout(frame), is_sideways(orientation)
    down, across = old.subsampling
    size = (frame.height, frame.width) if sideways else (frame.width, frame.height)
    # Chroma that would no longer line up with its luma is repeated for every pixel.
    widen = frame.height % down or frame.width % across or (sideways and down != across)
    if widen:
        turned = blank(*size, "yuv", old.bits or 0, old.alpha)
    else:
        turned = av.VideoFrame(*size, frame.format.name)
    for source, target in zip(views_of(frame), views_of(turned), strict=True):
        if widen and source.shape != (frame.height, frame.width):
            source = source.repeat(down, 0).repeat(across, 1)[: frame.height, : frame.width]
        as_stored(target, orientation)[...] = source
    Colour.of(frame).tag(turned)
    return turned
