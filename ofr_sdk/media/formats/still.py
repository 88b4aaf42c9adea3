"""What the reader of every still format gives, and the errors that they share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av

from ofr_sdk.errors import FrameError, MediaError
from ofr_sdk.media.orientation import UPRIGHT
from ofr_sdk.media.timing import standard_rate
from ofr_sdk.pictures.samples import check_size
from ofr_sdk.pictures.video import duplicate, widened

Parts = list[memoryview]
"""The bytes of a file, in pieces that need not be copied to be joined."""

_RATES = 0.01, 1000


@dataclass
class Still:
    """One file's picture, as stored, and what the file says of it. See `Reel` for the fields."""

    frame: av.VideoFrame
    orientation: int = UPRIGHT
    rate: Fraction | None = None
    timecode: str | None = None
    pixel_shape: Fraction | None = None
    profile: bytes | None = None
    chromaticities: tuple[float, ...] | None = None
    resolution: tuple[float, float] | None = None
    log: bool = False
    extras: list[str] = field(default_factory=list)
    """What only an output of the same format keeps: its header, and then any other pixels."""
    notes: list[str] = field(default_factory=list)


def unread(path: Path, fact: str, advice: str = "save it as RGB DPX, TIFF or EXR") -> MediaError:
    """For a file that may be sound, but is of a kind that is not read."""
    return MediaError(f"{path} {fact}, which is not read; {advice}")


def check_sides(path: Path, height: int, width: int) -> None:
    try:
        check_size(height, width)
    except FrameError as error:
        raise MediaError(f"{path}: {error}") from None


def usable(path: Path, frame: av.VideoFrame) -> av.VideoFrame:
    """A decoded frame with rows that run downwards, in a format that has room for new values."""
    try:
        frame = widened(frame)
        return duplicate(frame) if frame.planes[0].line_size < 0 else frame
    except FrameError as error:
        raise MediaError(f"{path}: {error}") from None


def stated_rate(*candidates: float) -> Fraction | None:
    """The first of a header's frame rates that is defined."""
    rates = (rate for rate in candidates if _RATES[0] <= rate <= _RATES[1])
    return next((standard_rate(Fraction(rate)) for rate in rates), None)


def stated_shape(across: float, down: float) -> Fraction | None:
    """A pixel's shape, if these are its sides and not a header's way to say nothing."""
    if not (0 < across < 2**32 - 1 and 0 < down < 2**32 - 1 and 0.1 <= across / down <= 10):
        return None
    return Fraction(across / down).limit_denominator(10000)


def stated_chromaticities(values: Sequence[float]) -> tuple[float, ...] | None:
    sound = len(values) == 8 and all(map(math.isfinite, values)) and values[7] > 0
    return tuple(map(float, values)) if sound else None


def credited(old: str, credit: str | None) -> str:
    """A file's statement of what made it, with the restoration added."""
    return old if not credit or credit in old else "; ".join(filter(None, [old, credit]))
