"""What a person can do to the decisions. Each function returns an edited copy."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from ofr_sdk.decisions import END, Decisions, Region, Shot
from ofr_sdk.errors import SettingError
from ofr_sdk.evidence import verdicts
from ofr_sdk.evidence.film import Film
from ofr_sdk.evidence.ranking import Item
from ofr_sdk.evidence.shots import changed_shots, shots_of


class Conflict(SettingError):
    """An edit does not fit the decisions as they now are, as when another tab changed them."""


def judge(decisions: Decisions, film: Film, item: Item, accepted: bool) -> Decisions:
    """Accept or reject what the output shows of an item, in place of any earlier verdict.

    So once a rejection has been applied, to accept is to keep it, and to reject is to take it back.
    """
    earlier = verdicts.verdict_regions(item, decisions)
    if rejection := verdicts.rejection_in_output(film, item):
        made = rejection if accepted else []
    else:
        made = verdicts.regions_for(item, accepted, (film.reel.height, film.reel.width))
    kept = [region for region in decisions.regions if region not in earlier]
    judged = replace(decisions, regions=(*kept, *made))
    outcome = verdicts.verdict(item, judged)
    stays_alone = accepted and not item.applied and outcome == "rejected"
    if outcome != (verdicts.VERDICTS[made[0].action] if made else None) and not stays_alone:
        raise Conflict("Another region decides this place. Delete it in the viewer first.")
    return judged


def set_shot(decisions: Decisions, film: Film, shot: range, values: dict[str, Any]) -> Decisions:
    """Give a shot settings, or an approver. A value of None takes one away."""
    if shot not in shots_of(film, decisions):
        raise Conflict("This shot's cuts were changed elsewhere. Look at it again.")
    if values.get("approved_by") and shot in changed_shots(film, decisions):
        raise Conflict("This shot has changed. Apply the changes and look at it before approving.")
    given = {name: value for name, value in values.items() if value is not None}
    entries = _without(decisions.shots, shot, values)
    own = next((at for at, entry in enumerate(entries) if entry.frames == shot), None)
    if own is not None:
        entries[own] = Shot.from_dict(entries[own].to_dict() | given)
    elif given:
        entries.append(Shot.from_dict(given | {"frames": [shot.start, shot.stop]}))
    return replace(decisions, shots=tuple(entries))


def set_cut(decisions: Decisions, film: Film, frame: int, wanted: bool) -> Decisions:
    """Make a shot begin at this frame, or not."""
    if film.checked(frame) == film.first:
        raise SettingError("The first frame always begins a shot.")
    added, removed = decisions.added_cuts - {frame}, decisions.removed_cuts - {frame}
    plain = replace(decisions, added_cuts=added, removed_cuts=removed)
    if any(shot.start == frame for shot in shots_of(film, plain)) == wanted:
        return plain
    if wanted:
        return replace(plain, added_cuts=added | {frame})
    return replace(plain, removed_cuts=removed | {frame})


def swap_region(decisions: Decisions, old: Region | None, new: Region | None) -> Decisions:
    """Add a region, delete one, or put one in another's place."""
    regions = list(decisions.regions)
    if old and old not in regions:
        raise Conflict("This region was changed or deleted elsewhere.")
    at = regions.index(old) if old else len(regions)
    regions[at : at + 1] = [new] if new else []
    return replace(decisions, regions=tuple(regions))


def without_stale_approvals(decisions: Decisions, film: Film) -> Decisions:
    """Take the approval from each changed shot, since it was of the picture that someone saw."""
    entries: Iterable[Shot] = decisions.shots
    for shot in changed_shots(film, decisions):
        if any(entry.approved_by for entry in decisions.shots_in(shot)):
            entries = _without(entries, shot, ["approved_by"])
    return replace(decisions, shots=tuple(entries))


def without_approvals(decisions: Decisions) -> Decisions:
    return replace(decisions, shots=tuple(_without(decisions.shots, range(END), ["approved_by"])))


def _without(entries: Iterable[Shot], frames: range, names: Collection[str]) -> list[Shot]:
    """The entries, split where need be so that none gives these values to these frames."""
    result = []
    for entry in entries:
        first, stop = entry.frames.start, entry.frames.stop
        inside = range(max(first, frames.start), min(stop, frames.stop))
        data = entry.to_dict() if inside else {}
        if data.keys().isdisjoint(names):
            result.append(entry)
            continue
        rest = {name: data[name] for name in data.keys() - {"frames", *names}}
        if first < inside.start:
            result.append(replace(entry, frames=range(first, inside.start)))
        if rest:
            result.append(Shot(inside, **rest))
        if inside.stop < stop:
            result.append(replace(entry, frames=range(inside.stop, stop)))
    return result
