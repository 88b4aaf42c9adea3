"""A film's shots under a set of decisions: their settings, and who approved them."""

from __future__ import annotations

from bisect import bisect
from itertools import pairwise
from typing import Any

from ofr_sdk.decisions import Decisions, changed_frames
from ofr_sdk.decisions.spans import merged
from ofr_sdk.evidence.film import Film


def shots_of(film: Film, decisions: Decisions) -> list[range]:
    """The shots that the film has once these decisions are applied."""
    applied = film.decisions
    detected = set(film.record["cuts"]) - applied.added_cuts | applied.removed_cuts
    cuts = detected - decisions.removed_cuts | decisions.added_cuts
    inside = sorted(cut for cut in cuts if film.first < cut < film.stop)
    return [range(*ends) for ends in pairwise([film.first, *inside, film.stop])]


def changed_shots(film: Film, decisions: Decisions) -> list[range]:
    """The shots in which the output does not yet follow these decisions."""
    changes = changed_frames(film.decisions, decisions)
    stops = [change.stop for change in changes]
    return [
        shot
        for shot in shots_of(film, decisions)
        if (at := bisect(stops, shot.start)) < len(changes) and changes[at].start < shot.stop
    ]


def approver(decisions: Decisions, shot: range) -> str | None:
    """Who approved a shot. None unless every frame of it is approved."""
    entries = [entry for entry in decisions.shots_in(shot) if entry.approved_by]
    spans = merged(entry.frames for entry in entries)
    if len(spans) != 1 or shot.start < spans[0].start or spans[0].stop < shot.stop:
        return None
    starts = sorted(max(entry.frames.start, shot.start) for entry in entries)
    return ", ".join(dict.fromkeys(str(decisions.approved_by(frame)) for frame in starts))


def describe_shots(film: Film, decisions: Decisions) -> list[dict[str, Any]]:
    """Each shot as plain data: its ends, the settings of its own, its approver, whether it changed.

    A changed shot has no approver, since nobody has seen it as it will be.
    """
    changed = set(changed_shots(film, decisions))
    return [
        {
            "first": film.label(shot.start),
            "last": film.label(shot[-1]),
            "settings": decisions.settings_at(shot.start),
            "approved_by": None if shot in changed else approver(decisions, shot),
            "changed": shot in changed,
        }
        for shot in shots_of(film, decisions)
    ]
