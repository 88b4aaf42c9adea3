"""The sums between stored samples and float luma and chroma, whatever holds the samples."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from ofr_sdk.errors import FrameError

MAX_SIDE = 8192
BT601 = (0.299, 0.114)
GAMMA = 2.2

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

    @property
    def peak(self) -> int:
        return 2**self.bits - 1 if self.bits else 1

    def levels(self, component: int) -> tuple[float, float]:
        """The stored value of 0, and the stored distance from 0 to 1 (ITU-T H.273)."""
        unit = 2.0 ** (self.bits - 8) if self.bits else 0.0
        if self.family == "yuv" and component:
            return 128 * unit, 224 * unit if self.limited else self.peak
        return (16 * unit, 219 * unit) if self.limited else (0, self.peak)


class SamplePicture(ABC):
    """`ofr_sdk.results.Picture` over views of Y; of Y, Cb and Cr; or of R, G and B.

    Only the source's samples are held. Floats are made when asked for.
    """

    def __init__(self, components: Sequence[np.ndarray], coding: Coding, format: str) -> None:
        self.components = components
        self.coding = coding
        self.format = format
        self.size: tuple[int, int] = components[0].shape

    @abstractmethod
    def _copy(self) -> tuple[Any, Sequence[np.ndarray]]:
        """A copy of the caller's frame, and writable views of its components."""

    def describe(self) -> str:
        return f"{self.size[1]}x{self.size[0]} {self.format}"

    def luma(self) -> np.ndarray:
        if self.coding.family != "rgb":
            return self._values(0)
        red, green, blue = map(self._values, range(3))
        kr, kb = self.coding.matrix
        cv2.addWeighted(red, kr, green, 1 - kr - kb, 0, dst=red)
        return cv2.scaleAdd(blue, kb, red, dst=red)

    def chroma(self) -> np.ndarray | None:
        if self.coding.family == "grey":
            return None
        if self.coding.family == "yuv":
            chroma = np.empty((2, *self.components[1].shape), np.float32)
            for index, plane in enumerate(chroma, 1):
                self._values(index, plane)
            return chroma
        return _colour_differences(map(self._values, range(3)), self.coding.matrix)

    def rgb(self) -> np.ndarray:
        if self.coding.family == "grey":
            planes = [self._values(0)] * 3
        elif self.coding.family == "rgb":
            planes = [self._values(index) for index in range(3)]
        else:
            cb, cr = (_resized(self._values(index), self.size) for index in (1, 2))
            planes = _primaries(self._values(0), cb, cr, self.coding.matrix)
        stacked = np.stack(planes)
        return np.clip(stacked, 0, 1, out=stacked)

    def changed(self, luma: np.ndarray | None, chroma: np.ndarray | None) -> Any:
        changes: Sequence[np.ndarray | None]
        if chroma is None or self._is_neutral():
            changes = [luma] * 3 if self.coding.family == "rgb" else [luma]
        elif self.coding.family == "yuv":
            changes = [luma, *chroma]
        else:
            base = np.zeros(self.size, np.float32) if luma is None else luma
            changes = _primaries(base, chroma[0], chroma[1], self.coding.matrix)
        frame, targets = self._copy()
        for index, change in enumerate(changes):
            if change is not None:
                targets[index][...] = self._with_change(index, change)
        return frame

    def replaced(self, rgb: np.ndarray) -> Any:
        frame, targets = self._copy()
        store(targets, from_rgb(rgb, self.coding), self.coding)
        return frame

    def _is_neutral(self) -> bool:
        """Whether this is a black-and-white picture, which must gain no colour."""
        if self.coding.family != "rgb":
            return self.coding.family == "grey"
        red, green, blue = self.components
        # A few rows settle it for nearly every colour frame.
        return all(
            np.array_equal(green[::step], other[::step])
            for step in (32, 1)
            for other in (red, blue)
        )

    def _samples(self, index: int) -> np.ndarray:
        """A component in the machine's byte order, with each row in one piece."""
        view = self.components[index]
        if not view.dtype.isnative or view.strides[1] != view.itemsize:
            view = view.astype(view.dtype.newbyteorder("="), order="C")
        return view >> self.coding.shift if self.coding.shift else view

    def _values(self, index: int, out: np.ndarray | None = None) -> np.ndarray:
        samples, (zero, span) = self._samples(index), self.coding.levels(index)
        if self.coding.bits:
            return cv2.addWeighted(samples, 1 / span, samples, 0, -zero / span, out, cv2.CV_32F)
        values = samples.astype(np.float32)
        return _power(values, 1 / GAMMA) if self.coding.linear else values

    def _with_change(self, index: int, change: np.ndarray) -> np.ndarray:
        samples, coding = self._samples(index), self.coding
        if coding.bits:
            depth = cv2.CV_8U if samples.itemsize == 1 else cv2.CV_16U
            result = cv2.addWeighted(samples, 1, change, coding.levels(index)[1], 0, dtype=depth)
            if coding.bits % 8:
                np.minimum(result, coding.peak, out=result)
            return np.left_shift(result, coding.shift) if coding.shift else result
        white = 1.0
        if coding.linear:
            shown = self._values(index)
            change = _power(shown + change, GAMMA) - _power(shown, GAMMA)
            white = float(np.finfo(samples.dtype).max)
        # A sample that was out of range may stay there, but none is pushed out.
        return np.clip(samples + change, np.minimum(samples, 0), np.maximum(samples, white))


def from_rgb(rgb: np.ndarray, coding: Coding) -> list[np.ndarray]:
    """The components of `coding`, as full-size floats, for a (3, H, W) picture."""
    if coding.family == "rgb":
        return list(rgb)
    kr, kb = coding.matrix
    luma = kr * rgb[0] + (1 - kr - kb) * rgb[1] + kb * rgb[2]
    if coding.family == "grey":
        return [luma]
    return [luma, *_colour_differences(rgb, coding.matrix)]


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


def check_finite(samples: np.ndarray) -> float:
    """The largest magnitude among float samples. Raises FrameError for NaN or infinity."""
    reach = max(float(samples.max()), -float(samples.min()))
    if not math.isfinite(reach):
        raise FrameError("it holds values that are not finite (NaN or infinity)")
    return reach


def _colour_differences(rgb: Iterable[np.ndarray], matrix: tuple[float, float]) -> np.ndarray:
    """Cb and Cr. They are taken from R - G and B - G so that grey gives exactly 0."""
    (red, green, blue), (kr, kb) = rgb, matrix
    redder, bluer = red - green, blue - green
    chroma = np.empty((2, *green.shape), redder.dtype)
    cv2.addWeighted(bluer, 0.5, redder, -0.5 * kr / (1 - kb), 0, dst=chroma[0])
    cv2.addWeighted(redder, 0.5, bluer, -0.5 * kb / (1 - kr), 0, dst=chroma[1])
    return chroma


def _primaries(
    luma: np.ndarray, cb: np.ndarray, cr: np.ndarray, matrix: tuple[float, float]
) -> list[np.ndarray]:
    kr, kb = matrix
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
