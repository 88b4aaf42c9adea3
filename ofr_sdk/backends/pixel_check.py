"""Comparing a device's pixel operations with the host's, on a small frame of each kind."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ofr_sdk.pictures.samples import Coding, SamplePicture
from ofr_sdk.pictures.view import View
from ofr_sdk.repair.pixels import GRAIN_TILE, Pixels, PlaneChange

SIZE, AREA = (70, 94), (6, 4, 82, 60)
FORMATS = {
    "8-bit 4:2:0": (Coding("yuv", 8, limited=True, subsampling=(2, 2)), np.uint8),
    "10-bit RGB": (Coding("rgb", 10), np.uint16),
    "16-bit grey": (Coding("grey", 16), np.uint16),
    "half-float linear RGB": (Coding("rgb", None, linear=True), np.float16),
    "float grey": (Coding("grey", None), np.float32),
}
PLANE_TOLERANCE = 1e-5
"""Less than a step of 16 bits."""
MAX_SHARE_ROUNDED_APART = 0.02
"""Of the samples, those that may differ by one step because they fell close to a tie."""


class PlanarPicture(SamplePicture):
    """A frame that is a list of its components."""

    def __init__(self, components: Sequence[np.ndarray], coding: Coding) -> None:
        super().__init__(components, coding, coding.family)

    def _copy(self) -> tuple[list[np.ndarray], Sequence[np.ndarray]]:
        copies = [component.copy() for component in self.components]
        return copies, copies


def pixel_fault(pixels: Pixels) -> str | None:
    """What these operations get wrong, if anything."""
    random = np.random.default_rng(0)
    for index, (name, (coding, dtype)) in enumerate(FORMATS.items()):
        view = View.of(SIZE, 2, index % 2 == 0, coding.subsampling).within(AREA)
        planes = range(1 if coding.family == "grey" else 3)
        shapes = [tuple(np.floor_divide(SIZE, view.step(plane))) for plane in planes]
        components = [(random.random(shape) * coding.peak).astype(dtype) for shape in shapes]
        picture = PlanarPicture(components, coding)
        samples, changes = pixels.load(picture), random_changes(view, len(planes), random)
        if not planes_agree(pixels.unpack(samples, view), Pixels().unpack(picture, view)):
            return f"it unpacks {name} wrongly"
        found = pixels.blend(samples, view, changes)
        if not samples_agree(found, Pixels().blend(picture, view, changes)):
            return f"it levels and blends {name} wrongly"
    return None


def random_changes(view: View, planes: int, random: np.random.Generator) -> list[PlaneChange]:
    """A gain, an offset and grain for each plane."""
    luma, tile = view.padded_size, (GRAIN_TILE, GRAIN_TILE)
    sizes = [luma, *[(luma[0] // 2, luma[1] // 2)] * (planes - 1)]
    return [
        PlaneChange(*(random.random(s, np.float32) / 5 - 0.1 for s in (size, size, size, tile)))
        for size in sizes
    ]


def planes_agree(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> bool:
    return all(
        a.shape == b.shape and np.allclose(a, b, 0, PLANE_TOLERANCE)
        for a, b in zip(found, expected, strict=True)
    )


def samples_agree(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> bool:
    """Whether the components are the same, but for rounding a few samples the other way."""
    for a, b in zip(found, expected, strict=True):
        if a.dtype.kind == "f":
            precision = float(np.finfo(a.dtype).eps)
            same = np.allclose(a.astype(float), b, precision, PLANE_TOLERANCE, equal_nan=True)
        else:
            apart = np.abs(a.astype(int) - b)
            same = apart.max() <= 1 and apart.mean() <= MAX_SHARE_ROUNDED_APART
        if not same:
            return False
    return True
