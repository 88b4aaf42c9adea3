"""The two kinds of entry in a set of decisions: settings for a run of frames, and a region."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ofr_sdk.decisions import checks
from ofr_sdk.decisions.checks import END, Mistake

__all__ = ["END", "SETTINGS", "STRENGTHS", "Entry", "Region", "Shot"]

STRENGTHS = ("dirt", "scratch", "flicker", "grain")
SETTINGS = (*STRENGTHS, "stabilise", "area")
ACTIONS = ("protect", "repair", "accept")


@dataclass(frozen=True)
class Entry:
    """Something decided about a run of frames. Its values are checked as it is made."""

    frames: range
    """Counted from 0 in the source. It may be given as `(first, stop)` or `(first, None)`."""

    _REQUIRED: ClassVar[tuple[str, ...]] = ("frames",)
    _CHECKS: ClassVar[dict[str, Callable[[Any], Any]]] = {}

    def __post_init__(self) -> None:
        for name, check in self._CHECKS.items():
            if (value := getattr(self, name)) is not None or name in self._REQUIRED:
                with checks.inside(name):
                    object.__setattr__(self, name, check(value))

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        optional = [name for name in cls._CHECKS if name not in cls._REQUIRED]
        return cls(**checks.table(data, cls._REQUIRED, optional))

    def to_dict(self) -> dict[str, Any]:
        """As the file holds it."""
        stop = self.frames.stop
        values = {name: _listed(getattr(self, name)) for name in self._CHECKS}
        values["frames"] = [self.frames.start, None if stop == END else stop]
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Shot(Entry):
    """Settings for a run of frames, and who approved it. What is None stays as the job has it."""

    dirt: float | None = None
    scratch: float | None = None
    flicker: float | None = None
    grain: float | None = None
    stabilise: float | None = None
    area: str | tuple[int, int, int, int] | None = None
    """"auto", "full", or x, y, width and height."""
    approved_by: str | None = None
    note: str | None = None

    _CHECKS: ClassVar[dict[str, Callable[[Any], Any]]] = {
        "frames": checks.frames,
        **dict.fromkeys(SETTINGS, checks.strength),
        "area": checks.area,
        "approved_by": checks.text,
        "note": checks.text,
    }

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that it gives, by name."""
        return {name: value for name in SETTINGS if (value := getattr(self, name)) is not None}


@dataclass(frozen=True)
class Region(Entry):
    """A part of the picture, as a box or a polygon in the source's pixels, and what to do there."""

    action: str
    """"protect" keeps its detail as scanned, and "repair" fills it. "accept" changes nothing: it
    records that someone looked at the repair there and agreed with it."""
    box: tuple[int, int, int, int] | None = None
    """x, y, width and height."""
    polygon: tuple[tuple[float, float], ...] | None = None
    note: str | None = None

    _REQUIRED: ClassVar[tuple[str, ...]] = ("frames", "action")
    _CHECKS: ClassVar[dict[str, Callable[[Any], Any]]] = {
        "frames": checks.frames,
        "action": lambda value: checks.one_of(value, ACTIONS, "action"),
        "box": checks.box,
        "polygon": checks.polygon,
        "note": checks.text,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.box is None) == (self.polygon is None):
            raise Mistake('a region needs either a "box" or a "polygon", and not both')

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        """The smallest box that holds it: x, y, width and height."""
        if self.box:
            return self.box
        xs, ys = zip(*self.polygon or (), strict=True)
        x, y = math.floor(min(xs)), math.floor(min(ys))
        return x, y, math.ceil(max(xs)) + 1 - x, math.ceil(max(ys)) + 1 - y


def _listed(value: Any) -> Any:
    return [_listed(item) for item in value] if isinstance(value, tuple) else value
