"""What a job was asked for, and how an output that exists already differs from that."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ofr_sdk.decisions import Decisions, changed_frames
from ofr_sdk.engine import Engine
from ofr_sdk.engine.file import shipped_names
from ofr_sdk.jobs.checksums import Checksums
from ofr_sdk.jobs.holdings import Holding
from ofr_sdk.jobs.origin import Origin
from ofr_sdk.jobs.record import Record
from ofr_sdk.jobs.sidecars import EVIDENCE, beside
from ofr_sdk.media.reading.matte import Matte
from ofr_sdk.media.writing.muxing import CONTAINERS
from ofr_sdk.strengths import Strengths

_UNSET: tuple[Any, ...] = (None, False, [], "auto", "full")
"""The values of a setting that a record from before that setting agrees with."""
_STRENGTHS = frozenset(field.name for field in fields(Strengths))


@dataclass(frozen=True)
class Request:
    """All that decides a job's result."""

    origin: Origin
    engine: Engine
    settings: dict[str, Any]
    checksums: Checksums
    decisions: Decisions
    matte: Matte | None

    @property
    def inputs(self) -> list[Path]:
        """The files of the source and of its matte."""
        return [*self.origin.files, *(self.matte.files if self.matte else ())]

    def difference(self, holding: Holding, stated: Collection[str] | None = None) -> str | None:
        """Why this output is not the one asked for. None if it is, and is whole.

        With `stated`, the names of the settings that the user gave, an earlier release of the same
        shipped engine will do, with the strengths that were its own.
        """
        made = holding.record
        if holding.unfinished:
            return "a job left it unfinished"
        earlier = stated is not None and self.had_earlier_engine(made)
        excused = _STRENGTHS.difference(stated or ()) if earlier else frozenset()
        reasons = self.other_settings(made, excused)
        if not (earlier or is_engine_of(made, self.engine)):
            old = made["engine"]
            reasons.insert(0, f"with another engine, {old['name']} {old['sha256'][:8]}")
        if not self._is_covered_by(holding):
            first, stop = made["settings"]["frames"]
            reasons.append(f"from other frames, {len(made['frames'])} of {first}:{stop or ''}")
        # Reading the source takes long, so it is done only if nothing else settles the matter.
        if not (self.origin.resembles(made) if reasons else self.origin.is_source_of(made)):
            reasons.insert(0, f"from another source, then at {made['source']['path']}")
        if reasons:
            return f"it was made {' and '.join(reasons)}"
        if runs := made.get("other_runs"):
            ranges = ", ".join(f"{first}:{stop}" for run in runs for first, stop in run["ranges"])
            return f"its frames {ranges} were made with another source, engine or setting"
        for ending in holding.sidecars:
            if ending in EVIDENCE and not beside(holding.label, ending).exists():
                return f"its {ending} file is missing"
        if not holding.is_intact(self.checksums):
            return "it has changed since it was made, or is damaged"
        return None

    def had_earlier_engine(self, made: Record) -> bool:
        """Whether the output was made by the engine that then shipped under this one's name."""
        name = self.engine.name
        same_name = made["engine"]["name"] == name and name in shipped_names()
        return same_name and not is_engine_of(made, self.engine)

    def other_settings(
        self, made: Record, excused: Collection[str] = (), but: str = ""
    ) -> list[str]:
        """A phrase for each setting, but for the range and `but`, that the record has otherwise."""
        old, phrases = made["settings"], []
        for name, value in self.settings.items():
            if name in ("frames", "decisions", but) or (
                old[name] == value if name in old else value in _UNSET
            ):
                continue
            # Every engine's own strengths were 1 in the days of format 1.
            if not (name in excused and made["format_version"] == 1 and old.get(name) == 1):
                phrases.append(f"with {name} {_shown(old.get(name))}, not {_shown(value)}")
        matte = self.matte
        if (
            matte
            and old.get("matte") == matte.name
            and made.get("matte_signature") != matte.signature
        ):
            phrases.append("before its matte was last changed")
        # Approvals and notes shape no frame, so the output is still the one that was asked for.
        if but != "decisions" and changed_frames(decisions_of(made), self.decisions):
            phrases.append("with other decisions")
        return phrases

    def _is_covered_by(self, holding: Holding) -> bool:
        asked, rows = self.settings["frames"], holding.record["frames"]
        first, stop = holding.record["settings"]["frames"]
        if len(rows) != rows[-1]["index"] + 1 - first:
            return False
        if holding.label.suffix.lower() in CONTAINERS:
            return bool([first, stop] == asked)
        return first <= asked[0] and (stop is None or (asked[1] or stop + 1) <= stop)


def decisions_of(made: Record) -> Decisions:
    """The decisions with which a record's output was made."""
    return Decisions.from_dict(made["decisions"]) if made.get("decisions") else Decisions()


def is_engine_of(made: Record, engine: Engine) -> bool:
    """Whether this engine made the record's output. Its form for a GPU is the same engine."""
    old = made["engine"]
    form = engine if old.get("precision") == engine.manifest.precision else engine.for_gpu()
    return bool(old["sha256"] == form.sha256)


def _shown(value: object, most: int = 40) -> str:
    text = "unset" if value is None else str(value)
    return text if len(text) <= most else f"{text[:most]}..."
