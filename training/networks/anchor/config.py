"""The settings from which an ANCHOR is built."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ofr_sdk.errors import SettingError

OBSERVERS = ("radiometric", "structural", "temporal")


@dataclass(frozen=True)
class AnchorConfig:
    """The defaults are the compact size. Every field is a JSON scalar."""

    variant: Literal["correct", "guide"] = "correct"
    channels: int = 1
    black: float = 0.0
    white: float = 1.0
    """The restorer's value range."""
    width: int = 16
    scale: Literal[1, 2, 4] = 4
    """The learned layers see cells of this many pixels a side."""
    radiometric: bool = True
    structural: bool = True
    temporal: bool = True
    consensus: Literal["epdc", "concatenate", "add"] = "epdc"
    """The paper's ablations drop observers, or replace EPDC."""

    def __post_init__(self) -> None:
        allowed = {
            "variant": ("correct", "guide"),
            "channels": (1, 3),
            "scale": (1, 2, 4),
            "consensus": ("epdc", "concatenate", "add"),
        }
        for name, values in allowed.items():
            if getattr(self, name) not in values:
                raise SettingError(
                    f"ANCHOR's {name} is {getattr(self, name)!r}: use one of {values}"
                )
        if self.width < 2 or self.white <= self.black:
            raise SettingError("ANCHOR needs a width of at least 2, and white above black")

    @property
    def observers(self) -> tuple[str, ...]:
        return tuple(name for name in OBSERVERS if getattr(self, name))
