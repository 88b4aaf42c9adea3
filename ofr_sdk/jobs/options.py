"""The choices that a file job offers, beyond those of its restorer."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

from ofr_sdk.errors import SettingError

STILL_CODECS = ("dpx", "tiff", "exr", "png")
FORMATS = ("mkv", "mov", "mp4", "dpx", "tif", "exr", "png")
CHOICES = {
    "codec": ("ffv1", "prores", "h264", *STILL_CODECS),
    "matrix": ("bt601", "bt709", "bt2020"),
    "fields": ("progressive", "tff", "bff"),
}


@dataclass(frozen=True)
class Options:
    overwrite: bool = False
    codec: str | None = None
    """By default, the output's extension chooses."""
    frames: tuple[int, int | None] = (0, None)
    """The first frame, counted from 0, and the frame to stop before."""
    fps: Fraction | float | str | None = None
    """An image sequence's rate."""
    allow_gaps: bool = False
    matrix: str | None = None
    fields: str | None = None
    masks: bool = False
    side_by_side: bool = False
    report: bool = False

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise SettingError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        match self.frames:
            case (int(first), None) if first >= 0:
                pass
            case (int(first), int(stop)) if 0 <= first < stop:
                pass
            case _:
                raise SettingError(f"frames must be a rising range from 0 up, not {self.frames!r}")
        if self.fps is not None and not 0.01 <= self.rate <= 1000:
            raise SettingError(f"fps must be from 0.01 to 1000, not {self.fps}")

    @property
    def rate(self) -> Fraction:
        """`fps` as a fraction; 0 if it was not given."""
        try:
            return Fraction(self.fps or 0)
        except (ValueError, TypeError, ArithmeticError):
            raise SettingError(f"fps must be like 18 or 24000/1001, not {self.fps!r}") from None

    def settings(self) -> dict[str, Any]:
        """All that shapes the result, as JSON holds it."""
        plain = asdict(self) | {"frames": list(self.frames), "fps": self.fps and str(self.rate)}
        del plain["overwrite"]
        return plain
