"""The sums between stored samples and float luma and chroma, whatever holds the samples."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from ofr_sdk.errors import FrameError
from ofr_sdk.pictures.fields import fold, unfold

MAX_SIDE = 8192
BT601 = (0.299, 0.114)
GAMMA = 2.2
# A float sample above white is shown as white. It keeps its excess if the change leaves it at the
# first level or above, and none at the second, for then it was dirt.
_STILL_WHITE, _REPAIRED = 0.85, 0.7

Family = Literal["grey", "rgb", "yuv"]


def check_size(height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE:
        raise FrameError(f"{width}x{height} is past 8K: the limit is {MAX_SIDE} pixels a side")
    if not height or not width:
        raise FrameError(f"{width}x{height} holds no pixels")


@dataclass(frozen=True)
class Coding:
    """What a format's numbers mean."""

    family: Family
    bits: int | None
    """None for floating point."""
    limited: bool = False
    matrix: tuple[float, float] = BT601
    """The weights of red and blue in luma."""
    shift: int = 0
    """Unused low bits, in formats such as P010."""
    linear: bool = False
    """Linear light, which is shown to the networks through a display gamma."""
    subsampling: tuple[int, int] = (1, 1)
    """The pixels for each chroma sample, down and across."""

    @property
    def peak(self) -> int:
        return 2**self.bits - 1 if self.bits else 1

    def levels(self, component: int) -> tuple[float, float]:
        """The stored value of 0, and the stored distance from 0 to 1 (ITU-T H.273)."""
        unit = 2.0 ** (self.bits - 8) if self.bits else 0.0
        if self.family == "yuv" and component:
            return 128 * unit, 224 * unit if self.limited else self.peak
        return (16 * unit, 219 * unit) if self.limited else (0, self.peak)

    def values(self, samples: np.ndarray, component: int = 0) -> np.ndarray:
        """Stored samples as new float32 values, with black at 0 and white at 1, not clipped."""
        samples, (zero, span) = self._native(samples), self.levels(component)
        if self.bits:
            return cv2.addWeighted(samples, 1 / span, samples, 0, -zero / span, dtype=cv2.CV_32F)
        values = samples.astype(np.float32)
        return _power(values, 1 / GAMMA) if self.linear else values

    def stored(self, values: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
        """The inverse of `values` for component 0, rounded and clipped to what the type holds."""
        if not self.bits:
            limit = np.finfo(dtype).max
            return np.clip(_power(values, GAMMA) if self.linear else values, -limit, limit)
        (zero, span), depth = self.levels(0), cv2.CV_8U if dtype.itemsize == 1 else cv2.CV_16U
        samples = cv2.addWeighted(values, span, values, 0, zero, dtype=depth)
        cv2.threshold(samples, self.peak, 0, cv2.THRESH_TRUNC, samples)
        return np.left_shift(samples, self.shift) if self.shift else samples

    def shown(self, samples: np.ndarray, component: int = 0) -> np.ndarray:
        """`values` as the restorer sees them: floats are clipped to 0..1, and NaN is black."""
        values = self.values(samples, component)
        if not self.bits:
            np.minimum(np.fmax(values, 0, out=values), 1, out=values)
        return values

    def added(self, samples: np.ndarray, change: np.ndarray, component: int = 0) -> np.ndarray:
        """Stored samples with a change to what is `shown`. A change of 0 keeps a sample.

        Whole numbers are rounded to the nearest, ties to even, and clipped. A float keeps what it
        had beyond black or white, unless it is a highlight that the change repairs. NaN and
        infinity stay.
        """
        samples = self._native(samples)
        if self.bits:
            depth = cv2.CV_8U if samples.itemsize == 1 else cv2.CV_16U
            result = cv2.addWeighted(samples, 1, change, self.levels(component)[1], 0, dtype=depth)
            if self.bits % 8:
                cv2.threshold(result, self.peak, 0, cv2.THRESH_TRUNC, result)
            return np.left_shift(result, self.shift) if self.shift else result
        before = self.shown(samples)
        after = np.maximum(before + change, 0)
        kept = np.clip((after - _REPAIRED) / (_STILL_WHITE - _REPAIRED), 0, 1)
        if self.linear:
            before, after = _power(before, GAMMA), _power(after, GAMMA)
        else:  # a sample that was out of range may stay there, but none is pushed out
            np.minimum(after, 1, out=after)
        with np.errstate(invalid="ignore"):
            result = samples + (after - before) - np.maximum(samples - 1, 0) * (1 - kept)
        result = np.minimum(result, np.finfo(samples.dtype).max)
        return np.where(np.isfinite(samples), result, samples)

    def luma(self, rgb: Sequence[np.ndarray]) -> np.ndarray:
        """Luma from planes of red, green and blue."""
        kr, kb = self.matrix
        luma = cv2.addWeighted(rgb[0], kr, rgb[1], 1 - kr - kb, 0)
        return cv2.scaleAdd(rgb[2], kb, luma, dst=luma)

    def chroma(self, rgb: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Cb and Cr. They are taken from R - G and B - G, so that grey gives exactly 0."""
        (red, green, blue), (kr, kb) = rgb, self.matrix
        redder, bluer = red - green, blue - green
        return [
            cv2.addWeighted(bluer, 0.5, redder, -0.5 * kr / (1 - kb), 0),
            cv2.addWeighted(redder, 0.5, bluer, -0.5 * kb / (1 - kr), 0),
        ]

    def planes(self, values: list[np.ndarray]) -> list[np.ndarray]:
        """Y, or Y, Cb and Cr, from the values of this format's components."""
        return [self.luma(values), *self.chroma(values)] if self.family == "rgb" else values

    def _native(self, samples: np.ndarray) -> np.ndarray:
        """Samples in the machine's byte order, with each row in one piece."""
        if not samples.dtype.isnative or samples.strides[1] != samples.itemsize:
            samples = samples.astype(samples.dtype.newbyteorder("="), order="C")
        return samples >> self.shift if self.shift else samples


Edit = Callable[[Sequence[np.ndarray]], None]
"""Changes a frame's components in place."""


class SamplePicture(ABC):
    """A private copy of a caller's frame, as views of Y; of Y, Cb and Cr; or of R, G and B.

    Only the source's samples are held. Floats are made when asked for, from any thread.
    """

    def __init__(self, components: Sequence[np.ndarray], coding: Coding, format: str) -> None:
        self.components = components
        self.coding = coding
        self.format = format
        self.size: tuple[int, int] = components[0].shape

    @abstractmethod
    def _copy(self) -> tuple[Any, Sequence[np.ndarray]]:
        """A copy of the caller's frame, and writable views of its components."""

    @property
    def alpha(self) -> np.ndarray | None:
        """Its alpha as new float32 values from 0 to 1. None if the format has none."""
        return None

    def describe(self) -> str:
        """Its size and format, for messages."""
        return f"{self.size[1]}x{self.size[0]} {self.format}"

    def edited(self, edit: Edit | None = None) -> Any:
        """A new frame like the caller's, after `edit` has changed its components."""
        frame, components = self._copy()
        if edit:
            edit(components)
        return frame

    def luma(self) -> np.ndarray:
        """(H, W), with black at 0 and white at 1. Values beyond them are not clipped."""
        if self.coding.family != "rgb":
            return self.coding.values(self.components[0])
        return self.coding.luma(self._values())

    def chroma(self) -> np.ndarray | None:
        """(2, h, w) at its own sampling, in -0.5..0.5; None for a grey format."""
        if self.coding.family == "grey":
            return None
        return np.stack(self.coding.planes(self._values())[1:])

    def rgb(self, by_field: bool = False) -> np.ndarray:
        """(3, H, W) in 0..1. With `by_field`, each field's chroma is enlarged alone."""
        planes = [self.coding.shown(part, index) for index, part in enumerate(self.components)]
        if self.coding.family == "grey":
            planes *= 3
        elif self.coding.family == "yuv":
            planes[1:] = (
                unfold(_resized(fold(plane), self.size)) if by_field else _resized(plane, self.size)
                for plane in planes[1:]
            )
            planes = primaries(planes, self.coding.matrix)
        stacked = np.stack(planes)
        return np.clip(stacked, 0, 1, out=stacked)

    def replaced(self, rgb: np.ndarray) -> Any:
        """A frame like the caller's that shows this (3, H, W) picture."""
        return self.edited(lambda parts: store(parts, from_rgb(rgb, self.coding), self.coding))

    def _values(self) -> list[np.ndarray]:
        return [self.coding.values(part, index) for index, part in enumerate(self.components)]


def from_rgb(rgb: np.ndarray, coding: Coding) -> list[np.ndarray]:
    """The components of `coding`, as full-size floats, for a (3, H, W) picture."""
    planes = list(rgb)
    if coding.family == "rgb":
        return planes
    return [coding.luma(planes), *(coding.chroma(planes) if coding.family == "yuv" else ())]


def store(targets: Sequence[np.ndarray], planes: Sequence[np.ndarray], coding: Coding) -> None:
    """Write float components into views of stored samples, each at its own sampling."""
    for index, (target, plane) in enumerate(zip(targets, planes, strict=True)):
        values = _resized(plane, target.shape)
        if not coding.bits:
            values = np.clip(values, 0, 1)
            target[...] = _power(values, GAMMA) if coding.linear else values
            continue
        zero, span = coding.levels(index)
        values = values * np.float32(span)
        values += zero + 0.5
        target[...] = np.clip(values, 0, coding.peak, out=values)
        if coding.shift:
            target <<= coding.shift


def primaries(planes: Sequence[np.ndarray], matrix: tuple[float, float]) -> list[np.ndarray]:
    """Red, green and blue from Y, Cb and Cr of one size."""
    (luma, cb, cr), (kr, kb) = planes, matrix
    to_red, to_blue, kg = 2 * (1 - kr), 2 * (1 - kb), 1 - kr - kb
    green = cv2.scaleAdd(cb, -to_blue * kb / kg, cv2.scaleAdd(cr, -to_red * kr / kg, luma))
    return [cv2.scaleAdd(cr, to_red, luma), green, cv2.scaleAdd(cb, to_blue, luma)]


def _resized(plane: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    if plane.shape == size:
        return plane
    shrinking = plane.size > size[0] * size[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(plane, (size[1], size[0]), interpolation=method)


def _power(values: np.ndarray, exponent: float) -> np.ndarray:
    return np.copysign(np.abs(values) ** np.float32(exponent), values)
