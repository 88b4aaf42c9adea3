"""A frame's samples on a GPU, in the source's own type, and how the kernels are told of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ofr_sdk.backends.cuda.memory import DeviceTensor
from ofr_sdk.pictures.samples import SamplePicture
from ofr_sdk.pictures.view import View
from ofr_sdk.plugins import pixels as kernels


class Place(NamedTuple):
    """Where a component lies in a buffer. All but `shape` count samples."""

    shape: tuple[int, int]
    first: int
    row_stride: int
    step: int


@dataclass(frozen=True)
class DeviceSamples:
    picture: SamplePicture
    dtype: np.dtype
    places: Sequence[Place]
    address: int
    uploaded: DeviceTensor | None = None
    """The buffer at `address`. None: the picture was on the GPU already, and holds its own."""

    def described(self, view: View, target: int = 0) -> kernels.Frame:
        """The kernels' argument. `target` is a buffer with the same layout, for `blend`."""
        coding, parts = self.picture.coding, []
        x, y, width, height = view.area
        for index, place in enumerate(self.places):
            offset, (zero, span) = place.first * self.dtype.itemsize, coding.levels(index)
            tall, wide = view.step(index)
            down, across = map(int, view.factors(index))
            parts.append(
                kernels.Component(
                    *(self.address + offset, target + offset, place.row_stride, place.step),
                    *(*place.shape, y // tall, x // wide, -(-height // tall), -(-width // wide)),
                    *(float(zero), float(span), down, across),
                )
            )
        kind = kernels.KINDS.index(self.dtype.name)
        settings = coding.peak, coding.shift, coding.linear, view.by_field
        return kernels.Frame(tuple(parts), kind, *settings, *coding.matrix)


def blocks_of(components: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[Place]]:
    """Views that cover a host frame's components, and where each lies if those are laid end to end.

    Packed RGB stays packed, since taking it apart would cost the host more than the transfer does.
    """
    size, (rows, columns) = components[0].itemsize, components[0].shape
    lowest = min(components, key=lambda component: component.ctypes.data)
    firsts = [(component.ctypes.data - lowest.ctypes.data) // size for component in components]
    if sorted(firsts) == [0, 1, 2] and all(part.strides[1] == 3 * size for part in components):
        packed = as_strided(lowest, (rows, 3 * columns), (lowest.strides[0], size))
        return [packed], [Place((rows, columns), first, 3 * columns, 3) for first in firsts]
    starts = np.cumsum([0, *(component.size for component in components)]).tolist()
    shapes = [component.shape for component in components]
    places = [
        Place(shape, start, shape[1], 1) for shape, start in zip(shapes, starts, strict=False)
    ]
    return list(components), places
