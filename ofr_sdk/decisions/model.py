"""A whole set of decisions: reading it, writing it, and asking what it says about a frame."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ofr_sdk.decisions import checks, text
from ofr_sdk.decisions.checks import Mistake
from ofr_sdk.decisions.entries import Region, Shot
from ofr_sdk.decisions.spans import Spans
from ofr_sdk.errors import SettingError
from ofr_sdk.files import replacing

FORMAT_VERSION = 1
_UNNAMED = "the decisions"


@dataclass(frozen=True)
class Decisions:
    """What a person decided about one film. Frames count from 0 in the source.

    It never changes: `dataclasses.replace` makes an edited copy. It is false when it is empty.
    """

    added_cuts: frozenset[int] = frozenset()
    """The frames at which a new shot begins, whatever the cut detector says."""
    removed_cuts: frozenset[int] = frozenset()
    """The frames at which none does."""
    shots: tuple[Shot, ...] = ()
    """Where entries overlap, the later one wins, for each setting that it gives."""
    regions: tuple[Region, ...] = ()
    """Where regions overlap, "protect" wins over "repair"."""
    origin: str = field(default=_UNNAMED, compare=False, repr=False)
    """What messages call it: its file, if it came from one."""

    def __post_init__(self) -> None:
        for name, key in (("added_cuts", "add"), ("removed_cuts", "remove")):
            with checks.inside("cuts"), checks.inside(key):
                cuts = frozenset(checks.each(getattr(self, name), checks.frame))
            object.__setattr__(self, name, cuts)
        if both := self.added_cuts & self.removed_cuts:
            raise Mistake(f"the cut at frame {min(both)} is both added and removed", "cuts")
        for name, kind in (("shots", Shot), ("regions", Region)):
            entries = tuple(getattr(self, name))
            if not all(isinstance(entry, kind) for entry in entries):
                raise Mistake(f"expected {kind.__name__} objects; from_dict reads plain data", name)
            object.__setattr__(self, name, entries)

    def __bool__(self) -> bool:
        return bool(self.added_cuts or self.removed_cuts or self.shots or self.regions)

    @property
    def file(self) -> Path | None:
        """The file that it came from, if any."""
        return None if self.origin == _UNNAMED else Path(self.origin).absolute()

    @classmethod
    def load(cls, source: Given) -> Decisions:
        """From a file, or from what one holds. Raises SettingError with the place and the cause."""
        if isinstance(source, Decisions):
            return source
        if isinstance(source, str | os.PathLike):
            return text.read(Path(source), lambda data: cls.from_dict(data, str(source)))
        if not isinstance(source, dict | None):
            raise SettingError(f"decisions must be a path or a Decisions, not {source!r:.60}")
        return cls() if source is None else cls.from_dict(source)

    @classmethod
    def from_dict(cls, data: Any, origin: str = _UNNAMED) -> Decisions:
        """The inverse of `to_dict`."""
        # The version comes first, since a newer file may well have keys that we do not know.
        version = data.get("format_version") if isinstance(data, dict) else None
        if isinstance(version, str | bool) and version is not checks.TWICE:
            with checks.inside("format_version"):
                raise checks.expected("a number without quotes", version)
        if version not in (None, FORMAT_VERSION, checks.TWICE):
            cause = f"this release reads version {FORMAT_VERSION}, not {checks.quoted(version)}"
            raise Mistake(cause, "format_version")
        data = checks.table(data, ["format_version"], ["cuts", "shots", "regions"])
        with checks.inside("cuts"):
            cuts = checks.table(data.get("cuts", {}), [], ["add", "remove"])
        with checks.inside("shots"):
            shots = checks.each(data.get("shots", []), Shot.from_dict)
        with checks.inside("regions"):
            regions = checks.each(data.get("regions", []), Region.from_dict)
        return cls(cuts.get("add", []), cuts.get("remove", []), shots, regions, origin)

    def to_dict(self) -> dict[str, Any]:
        """As the file holds it."""
        cuts = {"add": sorted(self.added_cuts), "remove": sorted(self.removed_cuts)}
        data = {
            "format_version": FORMAT_VERSION,
            "cuts": {key: frames for key, frames in cuts.items() if frames},
            "shots": [shot.to_dict() for shot in self.shots],
            "regions": [region.to_dict() for region in self.regions],
        }
        return {key: value for key, value in data.items() if value}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file whole or not at all."""
        with replacing(Path(path)) as partial:
            partial.write_text(text.written(self.to_dict()), encoding="utf-8")

    def is_cut(self, frame: int, detected: bool) -> bool:
        """Whether a shot begins at this frame, given what the cut detector found."""
        return frame in self.added_cuts or (detected and frame not in self.removed_cuts)

    def shots_in(self, frames: range) -> list[Shot]:
        """The entries of `shots` that touch these frames, in the file's order."""
        return self._shots.over(frames)

    def regions_in(self, frames: range, action: str | None = None) -> list[Region]:
        """The regions that touch these frames, in the file's order."""
        return [region for region in self._regions.over(frames) if action in (None, region.action)]

    def regions_at(self, frame: int, action: str | None = None) -> list[Region]:
        return self.regions_in(range(frame, frame + 1), action)

    def settings_at(self, frame: int) -> dict[str, Any]:
        """The strengths, `stabilise` and `area` that are set for this frame, by name."""
        shots = self.shots_in(range(frame, frame + 1))
        return {name: value for shot in shots for name, value in shot.settings.items()}

    def turns_on(self, *names: str) -> bool:
        """Whether any of these settings is above 0 for some frame."""
        return any(getattr(shot, name) for shot in self.shots for name in names)

    @cached_property
    def marks_repairs(self) -> bool:
        """Whether any region is to be repaired."""
        return any(region.action == "repair" for region in self.regions)

    @cached_property
    def digest(self) -> str | None:
        """A checksum of all that it holds, however the file was laid out. None if it is empty."""
        return hashlib.sha256(json.dumps(self.to_dict()).encode()).hexdigest() if self else None

    def approved_by(self, frame: int) -> str | None:
        shots = reversed(self.shots_in(range(frame, frame + 1)))
        return next((shot.approved_by for shot in shots if shot.approved_by), None)

    def check_fit(self, size: tuple[int, int], length: int | None = None) -> None:
        """Raise SettingError for an entry that misses a film of this height, width and length.

        Such an entry would do nothing, so it was mistyped or meant for another film.
        """
        height, width = size
        misses: list[Mistake] = []
        if length is not None:
            late = f"lies after the film's last frame, {length - 1}; frames count from 0"
            cuts = sorted(self.added_cuts | self.removed_cuts)
            misses += [Mistake(f"frame {cut} {late}", "cuts") for cut in cuts if cut >= length]
            for name, entries in (("shots", self.shots), ("regions", self.regions)):
                misses += [
                    Mistake(f"frame {entry.frames.start} {late}", name, position)
                    for position, entry in enumerate(entries)
                    if entry.frames.start >= length
                ]
        outside = f"outside the {width}x{height} frame"
        for position, shot in enumerate(self.shots):
            if isinstance(shot.area, tuple):
                x, y, w, h = shot.area
                if x + w > width or y + h > height:
                    misses.append(Mistake(f"it reaches {outside}", "shots", position, "area"))
        for position, region in enumerate(self.regions):
            x, y, w, h = region.bounds
            if x >= width or y >= height or x + w <= 0 or y + h <= 0:
                misses.append(Mistake(f"it lies wholly {outside}", "regions", position))
        if misses:
            raise SettingError(f"{self.origin}: {misses[0]}")

    @cached_property
    def _shots(self) -> Spans[Shot]:
        return Spans(self.shots)

    @cached_property
    def _regions(self) -> Spans[Region]:
        return Spans(self.regions)


Given = Decisions | dict[str, Any] | str | os.PathLike[str] | None
"""Decisions as a caller may give them: the object, its data, its file, or none."""
