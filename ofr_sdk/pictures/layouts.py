"""Where each of FFmpeg's pixel formats keeps its samples."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

import av
import numpy as np

from ofr_sdk.pictures.samples import Family

# Formats that interleave components: the order of one repeating group in each plane.
_INTERLEAVED = {
    r"(?P<order>[rgba0]{3,4})(24|48|64|f16|f32)?": None,
    r"(?P<order>ya)(8|16|f16|f32)": None,
    r"(?P<order>yuyv|uyvy|yvyu|vyu|ayuv|vuya|vuyx|uyva)(422|444|64)?": None,
    r"y21[026]": "yuyv",
    r"nv(12|16|20|24)|p[024]1[026]": "y uv",
    r"nv(21|42)": "y vu",
}
_HIGH_BITS = r"y21[02]|p[024]1[02]|.*msb"


@dataclass(frozen=True)
class Layout:
    family: Family
    bits: int | None
    """None for floating point."""
    dtype: np.dtype
    shift: int
    places: tuple[tuple[int, int, int], ...]
    """The plane, first sample and step of each component; alpha comes last."""
    subsampling: tuple[int, int]
    """Luma samples for each chroma sample, down and across."""

    @property
    def alpha(self) -> bool:
        return len(self.places) in (2, 4)

    def views(self, frame: av.VideoFrame) -> list[np.ndarray]:
        """Each component as an (h, w) view of the frame, whose rows must run top to bottom."""
        planes, views = frame.planes, []
        for component, (index, first, step) in enumerate(self.places):
            down, across = self.subsampling if component in (1, 2) else (1, 1)
            shape = -(-frame.height // down), -(-frame.width // across)
            plane, size = planes[index], self.dtype.itemsize
            strides = plane.line_size, step * size
            views.append(np.ndarray(shape, self.dtype, memoryview(plane), first * size, strides))
        return views


@cache
def layout_of(name: str) -> Layout | None:
    """None for formats whose samples are not whole words, such as palettes and RGB565."""
    form = av.VideoFormat(name)
    parts = form.components
    if not parts or form.has_palette or form.is_bit_stream:
        return None
    stem = name[:-2] if name.endswith(("le", "be")) else name
    bits, floating = parts[0].bits, stem.endswith(("f16", "f32"))
    if bits > 16 and not floating:
        return None
    family: Family = "grey" if len(parts) < 3 else "rgb" if form.is_rgb else "yuv"
    if len({part.plane for part in parts}) == len(parts):
        places = tuple((part.plane, 0, 1) for part in parts)
    elif order := _order(stem):
        letters = {"grey": "ya", "rgb": "rgba", "yuv": "yuva"}[family][: len(parts)]
        places = tuple(
            (plane, group.index(letter), len(group) // group.count(letter))
            for letter in letters
            for plane, group in enumerate(order.split())
            if letter in group
        )
    else:
        return None
    endian = ">" if form.is_big_endian else "<"
    return Layout(
        family,
        None if floating else bits,
        np.dtype(f"{endian}{'f' if floating else 'u'}{-(-bits // 8)}"),
        16 - bits if re.fullmatch(_HIGH_BITS, stem) else 0,
        places,
        (4 // form.chroma_height(4), 4 // form.chroma_width(4)),
    )


def _order(stem: str) -> str | None:
    for pattern, order in _INTERLEAVED.items():
        if match := re.fullmatch(pattern, stem):
            return order or match["order"]
    return None
