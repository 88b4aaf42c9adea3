"""A person's verdict on a listed repair, and the regions that stand for it in the decisions."""

from __future__ import annotations

from itertools import product
from typing import Any

import cv2
import numpy as np

from ofr_sdk.decisions import Decisions, Region
from ofr_sdk.evidence.film import Film
from ofr_sdk.evidence.ranking import Box, Item, union

MARGIN, MARGIN_SHARE = 4, 1 / 180
"""How far a region reaches beyond its repair, to take in the faint rim: the larger of these
pixels and this share of the frame's height."""
MOST_GROWTH = 1.5
"""Frames share a region while its area stays within this many times the least of their boxes."""
VERDICTS = {"protect": "rejected", "repair": "marked", "accept": "accepted"}
"""By the action that stands for each, in the order in which they win."""


def verdict(item: Item, decisions: Decisions) -> str | None:
    """One of VERDICTS, or None. "marked" is a thing left alone that is now to be repaired."""
    regions = decisions.regions_at(item.frame)
    actions = {region.action for region in regions if _holds(region, item)}
    return next((name for action, name in VERDICTS.items() if action in actions), None)


def verdict_regions(item: Item, decisions: Decisions) -> list[Region]:
    """The regions that `regions_for` made for this item."""
    notes = {_note(action, item) for action in VERDICTS}
    return [region for region in decisions.regions_in(range(*item.frames)) if region.note in notes]


def rejection_in_output(film: Film, item: Item) -> list[Region]:
    """The regions by which the output already leaves this item alone, since it was rejected."""
    regions = [] if item.applied else verdict_regions(item, film.decisions)
    return [region for region in regions if region.action == "protect"]


def regions_for(item: Item, accepted: bool, size: tuple[int, int]) -> list[Region]:
    """The regions that record a verdict. `size` is the frame's height and width.

    To reject a repair is to protect its place, and to reject leaving a thing alone is to repair it.
    """
    action = "accept" if accepted else "protect" if item.applied else "repair"
    note = _note(action, item)
    if accepted:
        box = union([box for _, box in item.places])
        return [Region(range(*item.frames), action, box, note=note)]
    runs: list[tuple[range, Box, int]] = []
    for frame, place in item.places:
        box = _grown(place, size)
        if runs:
            frames, held, least = runs[-1]
            joined, least = union([held, box]), min(least, _area(box))
            if _area(joined) <= MOST_GROWTH * least:
                runs[-1] = range(frames.start, frame + 1), joined, least
                continue
        runs.append((range(frame, frame + 1), box, _area(box)))
    return [Region(frames, action, box, note=note) for frames, box, _ in runs]


def describe_item(film: Film, item: Item, decisions: Decisions) -> dict[str, Any]:
    """An item as plain data, with the verdict on it."""
    first, stop = item.frames
    taken_back = "marked" if rejection_in_output(film, item) else None
    return {
        "frame": film.label(item.frame),
        "box": item.box,
        "kind": item.kind,
        "doubt": item.doubt,
        "applied": item.applied,
        "lasts": stop - first,
        "verdict": verdict(item, decisions) or taken_back,
    }


def _holds(region: Region, item: Item) -> bool:
    """Whether a region of the item's frame decides it."""
    if not _covers(region, item.box):
        return False
    if region.action == "accept":  # it says nothing of a speck that merely lies within its box
        fills = _area(region.bounds) <= MOST_GROWTH * _area(item.box)
        return fills or region.note == _note("accept", item)
    return region.action == "protect" or not item.applied


def _covers(region: Region, box: Box) -> bool:
    if region.box:
        return union([region.box, box]) == region.box
    (x, y, w, h), outline = box, np.array(region.polygon, np.float32)
    corners = product((x, x + w - 1), (y, y + h - 1))
    return all(cv2.pointPolygonTest(outline, corner, False) >= 0 for corner in corners)


def _note(action: str, item: Item) -> str:
    return f"{VERDICTS[action]} {item.kind} at {item.box[0]},{item.box[1]} in frame {item.frame}"


def _grown(box: Box, size: tuple[int, int]) -> Box:
    (x, y, w, h), (height, width) = box, size
    margin = max(MARGIN, round(MARGIN_SHARE * height))
    left, top = max(x - margin, 0), max(y - margin, 0)
    return left, top, min(x + w + margin, width) - left, min(y + h + margin, height) - top


def _area(box: Box) -> int:
    return box[2] * box[3]
