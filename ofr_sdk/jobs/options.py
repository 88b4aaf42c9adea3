"""The choices that a file job offers, beyond those of its restorer."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from ofr_sdk.errors import SettingError

STILL_CODECS = ("dpx", "tiff", "exr", "png")
PIPE_CODECS = ("y4m", "nut")
FORMATS = ("mkv", "mov", "mp4", "dpx", "tif", "exr", "png")
CHOICES = {
    "codec": ("ffv1", "prores", "h264", *STILL_CODECS, *PIPE_CODECS),
    "matrix": ("bt601", "bt709", "bt2020"),
    "fields": ("progressive", "tff", "bff"),
}

PathName = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """The keywords of `restore_file`. Making one checks them."""

    overwrite: bool = False
    codec: str | None = None
    """By default, the output's extension chooses."""
    frames: tuple[int, int | None] = (0, None)
    """The first frame, counted from 0, and the frame to stop before."""
    fps: Fraction | float | str | None = None
    """The film's true rate. A video's sound follows it."""
    audio: Sequence[PathName] | PathName = ()
    """Files of sound to add. By default, a sequence's only WAV if it is as long as the picture."""
    drop_repeats: bool = False
    crop: bool = False
    lut: PathName | None = None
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

    @property
    def sound_files(self) -> list[Path]:
        lone = isinstance(self.audio, str | os.PathLike)
        return list(map(Path, [self.audio] if lone else self.audio or ()))  # type: ignore[arg-type]

    def settings(self) -> dict[str, Any]:
        """All that shapes the result, as JSON holds it."""
        plain = asdict(self) | {"frames": list(self.frames), "fps": self.fps and str(self.rate)}
        plain["audio"] = [str(path.absolute()) for path in self.sound_files]
        if self.lut:
            plain["lut"] = str(Path(self.lut).absolute())
            plain["lut_sha256"] = hashlib.sha256(Path(self.lut).read_bytes()).hexdigest()
        else:
            plain["lut_sha256"] = None
        del plain["overwrite"]
        return plain
