"""Taking back one edit, while leaving alone whatever else has been decided since.

A patch is plain data, which the page keeps: for each list in the decisions, the entries to drop,
and the entries to put back with their places.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from ofr_sdk.decisions import Decisions, Region, Shot
from ofr_sdk.review.edits import Conflict

_ENTRIES: dict[str, type[Shot] | type[Region]] = {"shots": Shot, "regions": Region}
_CUTS = "added_cuts", "removed_cuts"


class ListPatch(msgspec.Struct):
    drop: list[Any]
    restore: list[tuple[int, Any]]


Patch = dict[str, ListPatch]


def patch_back(new: Decisions, old: Decisions) -> Patch:
    """What turns `new` into `old`. It is empty if they hold the same entries."""
    patch = {}
    for name in *_ENTRIES, *_CUTS:
        now, then = list(getattr(new, name)), list(getattr(old, name))
        drop, restore = [data for _, data in _extra(now, then)], _extra(then, now)
        if drop or restore:
            patch[name] = ListPatch(drop, restore)
    return patch


def patched(decisions: Decisions, patch: Patch) -> Decisions:
    lists: dict[str, Any] = {}
    for name in patch.keys() & {*_ENTRIES, *_CUTS}:
        read = _ENTRIES[name].from_dict if name in _ENTRIES else lambda frame: frame
        entries = lists[name] = list(getattr(decisions, name))
        for entry in map(read, patch[name].drop):
            if entry not in entries:
                raise Conflict("That cannot be undone: it has since been changed elsewhere.")
            entries.remove(entry)
        for place, data in patch[name].restore:
            entries.insert(min(max(place, 0), len(entries)), read(data))
    return replace(decisions, **lists)


def _extra(these: Sequence[Any], those: Sequence[Any]) -> list[tuple[int, Any]]:
    """The places and data of the entries that only `these` has."""
    shared, extra = Counter(those), []
    for place, entry in enumerate(these):
        shared[entry] -= 1
        if shared[entry] < 0:
            extra.append((place, entry if isinstance(entry, int) else entry.to_dict()))
    return extra
