"""The part of a frame that is restored, and how its small copies lie on it."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from ofr_sdk.errors import SettingError
from ofr_sdk.pictures.fields import fold, unfold

Box = tuple[int, int, int, int]
"""x, y, width and height, in pixels."""
Size = tuple[int, int]
"""Height and width."""

MAX_SMALL_SIDE = 800
"""A frame is halved until its short side is no longer than this."""
_MULTIPLE, _LEAST = 8, 16  # for the sides of a small copy, as the flow needs them


def reduction(size: Size) -> int:
    """How many times a frame is reduced: 1 for SD, 2 for HD and 2K, 4 for 4K."""
    scale = 1
    while min(size) > MAX_SMALL_SIDE * scale:
        scale *= 2
    return scale


def parse_area(area: object) -> Box | str:
    """A user's setting as "auto", "full" or a box. Raises SettingError for anything else."""
    if isinstance(area, str) and area in ("auto", "full"):
        return area
    try:
        numbers: Any = map(int, area.split(",")) if isinstance(area, str) else area
        x, y, width, height = map(operator.index, numbers)
        if min(x, y) >= 0 and min(width, height) > 0:
            return x, y, width, height
    except (TypeError, ValueError):
        pass
    raise SettingError(f"area must be auto, full or X,Y,W,H in whole pixels, not {area!r}")


def pad(planes: np.ndarray, size: Size) -> np.ndarray:
    """(H, W) or (C, H, W), mirrored below and on the right up to `size`."""
    rows, columns = size[0] - planes.shape[-2], size[1] - planes.shape[-1]
    if not (rows or columns):
        return planes
    if planes.ndim == 3:
        return np.stack([pad(plane, size) for plane in planes])
    return cv2.copyMakeBorder(planes, 0, rows, 0, columns, cv2.BORDER_REFLECT)


@dataclass(frozen=True)
class View:
    """The picture within a frame: cut to its area, and folded if it is restored by field.

    In the picture's small copy, one pixel of luma is the mean of `scale` x `scale` of the
    picture's, counted from the top left corner. One of Cb or Cr covers twice that each way.
    """

    frame: Size
    area: Box
    scale: int = 1
    by_field: bool = False
    subsampling: Size = (1, 1)
    """The pixels for each stored chroma sample, down and across."""

    @classmethod
    def of(
        cls, frame: Size, scale: int = 1, by_field: bool = False, subsampling: Size = (1, 1)
    ) -> View:
        """The view of a whole frame."""
        return cls(frame, (0, 0, frame[1], frame[0]), scale, by_field, subsampling)

    def within(self, area: Box) -> View:
        """The view of another area, shrunk until it splits no chroma sample and no pair of rows.

        Raises SettingError if it does not lie in the frame.
        """
        down, across = self.subsampling
        x, width = _aligned(area[0], area[2], across, self.frame[1])
        y, height = _aligned(area[1], area[3], down * (1 + self.by_field), self.frame[0])
        if area[0] + area[2] > self.frame[1] or area[1] + area[3] > self.frame[0]:
            frame = f"{self.frame[1]}x{self.frame[0]}"
            raise SettingError(f"the area {_named(area)} does not lie in the {frame} frame")
        if min(width, height) < 1:
            raise SettingError(f"the area {_named(area)} holds no whole sample of every plane")
        return replace(self, area=(x, y, width, height))

    @property
    def size(self) -> Size:
        return self.area[3], self.area[2]

    @property
    def small_size(self) -> Size:
        """The size of the small luma, before it is padded."""
        return -(-self.size[0] // self.scale), -(-self.size[1] // self.scale)

    @property
    def padded_size(self) -> Size:
        """The size of the small luma as the steps hold it. Chroma is exactly half of that."""
        rows, columns = (max(_LEAST, side + -side % _MULTIPLE) for side in self.small_size)
        return rows, columns

    def step(self, plane: int) -> Size:
        """The pixels for each stored sample of a plane (0 is luma), down and across."""
        return self.subsampling if plane else (1, 1)

    def factors(self, plane: int) -> tuple[float, float]:
        """A plane's stored samples for each pixel of its small copy, down and across.

        Each is a power of two. It is 0.5 only for 4:1:1 and 4:1:0 chroma at a scale of 1.
        """
        covered, (down, across) = self.scale * (2 if plane else 1), self.step(plane)
        return covered / down, covered / across

    def cut(self, samples: np.ndarray, plane: int = 0) -> np.ndarray:
        """The picture's part of a frame-sized plane: a view of it, unless it has to be folded."""
        inside = samples[self._slices(plane)]
        return fold(inside) if self.by_field else inside

    def paste(self, picture: np.ndarray, samples: np.ndarray, plane: int = 0) -> None:
        """Write what `cut` gave back into a frame-sized plane."""
        samples[self._slices(plane)] = unfold(picture) if self.by_field else picture

    def in_frame(self, box: Box) -> Box | None:
        """A box of the small luma in the frame's pixels. None if it lies wholly in the padding."""
        height, width = self.size
        left, top = box[0] * self.scale, box[1] * self.scale
        right = min(width, left + box[2] * self.scale)
        bottom = min(height, top + box[3] * self.scale)
        if left >= right or top >= bottom:
            return None
        if self.by_field:
            rows = fold(np.arange(height)[:, None])[top:bottom]
            top, bottom = int(rows.min()), int(rows.max()) + 1
        return self.area[0] + left, self.area[1] + top, right - left, bottom - top

    def _slices(self, plane: int) -> tuple[slice, slice]:
        (x, y, width, height), (down, across) = self.area, self.step(plane)
        rows = slice(y // down, -(-(y + height) // down))
        return rows, slice(x // across, -(-(x + width) // across))


def _named(area: Box) -> str:
    return ",".join(map(str, area))


def _aligned(start: int, length: int, step: int, side: int) -> tuple[int, int]:
    """The start and length of the largest span within this one that ends on multiples of `step`."""
    first, stop = start + -start % step, start + length
    return first, (stop if stop == side else stop - stop % step) - first
