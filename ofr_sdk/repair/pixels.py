"""All that is done to a frame at full size: the interface that a runner serves, and the CPU's code.

Planes are float32 Y, or Y, Cb and Cr. Luma has black at 0 and white at 1, and chroma is centred
on 0. The CPU's code is also the reference for any kernel.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ofr_sdk.pictures.samples import Coding, SamplePicture, primaries
from ofr_sdk.pictures.view import View, pad

Planes = list[np.ndarray]
Samples = Any
"""A frame's samples in the source's depth, wherever the `Pixels` that loaded them keeps them."""

GRAIN_TILE = 256
_STRIP = 64  # rows that are worked on together, so that they stay in the cache


class PlaneChange(NamedTuple):
    """What to add to one plane of the picture: `plane * up(gain) + up(offset) + up(amount) * tile`.

    The maps are float32, at the size of the plane's padded small copy. `up` is bilinear: sample x
    reads a map at `(x + 0.5) / factor - 0.5`, within its edges, with the factor of `View.factors`.
    A map that is None is 0.
    """

    gain: np.ndarray | None = None
    offset: np.ndarray | None = None
    amount: np.ndarray | None = None
    tile: np.ndarray | None = None
    """Grain, `GRAIN_TILE` samples a side, repeated from the picture's top left corner."""


class Pixels:
    """The pixel operations on the host. A GPU's runner offers a subclass. Any thread may call."""

    def load(self, picture: SamplePicture) -> Samples:
        """Bring a frame's samples to the device. This is their only trip up."""
        return picture

    def unpack(self, samples: Samples, view: View) -> Planes:
        """The picture's small copy, on the host, as `View` lays it out and not yet padded.

        Where a side is no multiple of what a small pixel covers, the picture is first mirrored.
        """
        coding, parts = samples.coding, _parts(samples, view)
        if coding.family != "rgb":
            return [_reduced(part, coding, n, view.factors(n)) for n, part in enumerate(parts)]
        small = [_reduced(part, coding, 0, view.factors(0)) for part in parts]
        return [coding.luma(small), *coding.chroma([_halved(plane) for plane in small])]

    def patches(self, samples: Samples, view: View, corners: np.ndarray, side: int) -> Planes:
        """Squares of each plane at its stored size, as (N, rows, columns) on the host.

        `corners` is (N, 2): the row and column in the picture at which each starts. They and `side`
        are in pixels, and multiples of the subsampling. Every square lies within the picture.
        """
        coding, values = samples.coding, []
        for index, part in enumerate(_parts(samples, view)):
            down, across = view.step(index)
            rows, columns = side // down, side // across
            starts = (corners // (down, across)).tolist()
            stack = np.concatenate([part[y : y + rows, x : x + columns] for y, x in starts])
            values.append(coding.shown(stack, index))
        planes = coding.planes(values)
        return [plane.reshape(len(corners), -1, plane.shape[1]) for plane in planes]

    def blend(self, samples: Samples, view: View, changes: Sequence[PlaneChange]) -> Any:
        """A frame like the caller's, with the changes added. This is the samples' only trip down.

        There is a change for luma, for all three planes, or for none. `Coding.added` says how it is
        rounded. Alpha, and all that is outside the picture, is copied.
        """
        coding = samples.coding

        def edit(components: Sequence[np.ndarray]) -> None:
            parts = [view.cut(component, n) for n, component in enumerate(components)]
            if coding.family == "rgb":
                _blend_rgb(parts, coding, changes, view)
            else:
                for index, change in enumerate(changes):
                    _blend_plane(parts[index], coding, index, change, view)
            if view.by_field:
                for index, part in enumerate(parts):
                    view.paste(part, components[index], index)

        changing = any(part is not None for change in changes for part in change)
        return samples.edited(edit if changing else None)


def _parts(picture: SamplePicture, view: View) -> list[np.ndarray]:
    return [view.cut(component, n) for n, component in enumerate(picture.components)]


def _strips(height: int) -> Iterator[slice]:
    return (slice(top, min(top + _STRIP, height)) for top in range(0, height, _STRIP))


def _halved(plane: np.ndarray, down: int = 2, across: int = 2) -> np.ndarray:
    rows, columns = -(-plane.shape[0] // down), -(-plane.shape[1] // across)
    even = pad(plane, (rows * down, columns * across))
    return cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)


def _reduced(
    samples: np.ndarray, coding: Coding, index: int, factors: tuple[float, float]
) -> np.ndarray:
    """One component's small copy."""
    for axis, factor in enumerate(factors):
        if factor < 1:
            samples = samples.repeat(2, axis)
    down, across = (max(1, int(factor)) for factor in factors)
    if down == across == 1:
        return coding.shown(samples, index)
    rows, columns = -(-samples.shape[0] // down), -(-samples.shape[1] // across)
    small = np.empty((rows, columns), np.float32)
    for strip in _strips(rows):
        values = coding.shown(samples[strip.start * down : strip.stop * down], index)
        values = pad(values, ((strip.stop - strip.start) * down, columns * across))
        left = [down, across]
        while max(left) > 1:  # halving has a fast path
            values = _halved(values, *(min(2, factor) for factor in left))
            left = [max(1, factor // 2) for factor in left]
        small[strip] = values
    return small


def _blend_plane(
    samples: np.ndarray, coding: Coding, index: int, change: PlaneChange, view: View
) -> None:
    enlarged = _Enlarged(change, view.factors(index), samples.shape[1])
    for strip in _strips(len(samples)):
        values = None if change.gain is None else coding.shown(samples[strip], index)
        if (difference := enlarged.difference(strip, values)) is not None:
            samples[strip] = coding.added(samples[strip], difference, index)


def _blend_rgb(
    parts: Sequence[np.ndarray], coding: Coding, changes: Sequence[PlaneChange], view: View
) -> None:
    height, width = view.size
    enlarged = [_Enlarged(change, view.factors(n), width) for n, change in enumerate(changes)]
    for strip in _strips(height):
        rgb = [coding.shown(part[strip]) for part in parts]
        planes = coding.planes(rgb) if len(changes) > 1 else [coding.luma(rgb)]
        found = [e.difference(strip, plane) for e, plane in zip(enlarged, planes, strict=True)]
        if all(difference is None for difference in found):
            continue
        ycc = [np.zeros_like(planes[0]) if d is None else d for d in found]
        differences = primaries(ycc, coding.matrix) if len(ycc) > 1 else ycc * 3
        for part, difference in zip(parts, differences, strict=True):
            part[strip] = coding.added(part[strip], difference)


class _Enlarged:
    """A plane's change at its stored size, a strip at a time."""

    def __init__(self, change: PlaneChange, factors: tuple[float, float], width: int) -> None:
        self._width, self._tile = width, change.tile
        self._down, self._across = (max(1, int(factor)) for factor in factors)
        self._maps = change[:3]
        if min(factors) < 1:
            down, across = (1 + (factor < 1) for factor in factors)
            self._maps = tuple(m if m is None else _halved(m, down, across) for m in self._maps)  # type: ignore[assignment]
        if self._tile is not None:
            self._tile = np.tile(self._tile, -(-width // GRAIN_TILE))[:, :width]

    def difference(self, strip: slice, values: np.ndarray | None) -> np.ndarray | None:
        """What to add to these rows, whose present `values` only a gain needs. None: nothing."""
        gain, total, amount = (self._up(small, strip) for small in self._maps)
        top, rows = strip.start % GRAIN_TILE, strip.stop - strip.start
        grain = None if self._tile is None else self._tile[top : top + rows]
        for weight, plane in (gain, values), (amount, grain):
            if weight is not None and plane is not None:
                if total is None:
                    total = weight * plane
                else:
                    cv2.accumulateProduct(weight, plane, total)
        return total

    def _up(self, small: np.ndarray | None, strip: slice) -> np.ndarray | None:
        if small is None:
            return None
        first = max(0, strip.start // self._down - 1)
        rows = small[first : -(-strip.stop // self._down) + 1]
        if not cv2.hasNonZero(rows):
            return None
        large = cv2.resize(rows, None, fx=self._across, fy=self._down)
        top = first * self._down
        return large[strip.start - top : strip.stop - top, : self._width]
