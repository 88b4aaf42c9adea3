"""What must be known of a film's picture to write it out again."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

import av

from ofr_sdk.pictures.layouts import Layout, layout_of
from ofr_sdk.pictures.video import FULL, UNSPECIFIED

# FFmpeg's AVFieldOrder.
UNKNOWN_ORDER, PROGRESSIVE, TOP_FIRST, BOTTOM_FIRST, TOP_SWAPPED = range(5)


@dataclass(frozen=True)
class Colour:
    """Colour tags, under the names that PyAV's frames and codec contexts share."""

    color_range: int = 0
    colorspace: int = UNSPECIFIED
    color_primaries: int = UNSPECIFIED
    color_trc: int = UNSPECIFIED

    @classmethod
    def of(cls, tagged: av.VideoFrame | av.VideoCodecContext) -> Colour:
        colour = cls(
            tagged.color_range, tagged.colorspace, tagged.color_primaries, tagged.color_trc
        )
        form = tagged.format
        if form and form.name.startswith("yuvj"):
            colour = replace(colour, color_range=FULL)
        # ProRes writes 0 for "unknown". FFmpeg reads it as "reserved", or for the matrix as RGB.
        unknown = [n for n in ("color_primaries", "color_trc") if getattr(colour, n) in (0, 3)]
        if form and not form.is_rgb and colour.colorspace in (0, 3):
            unknown.append("colorspace")
        return replace(colour, **dict.fromkeys(unknown, UNSPECIFIED))

    def filled_from(self, other: Colour) -> Colour:
        unset = vars(Colour())
        return Colour(**{n: vars(other)[n] if v == unset[n] else v for n, v in vars(self).items()})

    def tag(self, target: av.VideoFrame | av.VideoCodecContext) -> None:
        for name, value in vars(self).items():
            setattr(target, name, value)


@dataclass(frozen=True)
class Reel:
    """A film's picture: its size, format and rate, and all that its files say about it."""

    width: int
    height: int
    format: str
    rate: Fraction
    time_base: Fraction
    colour: Colour
    pixel_shape: Fraction | None = None
    field_order: int = UNKNOWN_ORDER
    chroma_siting: str | None = None
    display_matrix: tuple[int, ...] | None = None
    timecode: str | None = None
    reel_name: str | None = None
    rate_is: Literal["stored", "given", "assumed"] = "stored"
    still_codec: str | None = None
    """The format of the source's frames, if it is an image sequence."""
    profile: bytes | None = None
    """An ICC profile."""
    chromaticities: tuple[float, ...] | None = None
    """CIE x and y of red, green, blue and white."""
    resolution: tuple[float, float] | None = None
    """Pixels to the inch, across and down."""
    log: bool = False
    """Whether the samples are printing densities, or otherwise logarithmic."""
    credit: str | None = None
    """What restored it, for the output to say of itself."""

    @property
    def layout(self) -> Layout:
        layout = layout_of(self.format)
        assert layout, "sources widen every other format"
        return layout

    @property
    def interlaced(self) -> bool:
        return self.field_order > PROGRESSIVE

    @property
    def top_first(self) -> bool:
        return self.field_order in (TOP_FIRST, TOP_SWAPPED)

    @property
    def frame_bytes(self) -> int:
        return self.width * self.height * av.VideoFormat(self.format).padded_bits_per_pixel // 8


def fraction(value: Any) -> Fraction | None:
    """PyAV 18 gives a Fraction or None; 19 gives an AVRational, which is 0 when unset."""
    return Fraction(value.numerator, value.denominator) if value else None
