"""Which frames are told something different by two sets of decisions."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from typing import Any

from ofr_sdk.decisions.model import Decisions
from ofr_sdk.decisions.spans import merged


def changed_frames(old: Decisions, new: Decisions) -> list[range]:
    """The frames whose settings, regions or cuts differ, as rising ranges that do not touch.

    Approvals, notes and accepted repairs change no frame. A cut changes the frame on each side of
    it. A frame's restoration draws on its neighbours, so others in the same shots may change too.
    """
    cuts = (old.added_cuts ^ new.added_cuts) | (old.removed_cuts ^ new.removed_cuts)
    changed = [range(max(cut - 1, 0), cut + 1) for cut in cuts]

    shots = (*old.shots, *new.shots)
    edges = {edge for shot in shots for edge in (shot.frames.start, shot.frames.stop)}
    for first, stop in pairwise(sorted(edges)):
        if old.settings_at(first) != new.settings_at(first):
            changed.append(range(first, stop))

    before, after = _region_edges(old), _region_edges(new)
    for shape in before.keys() | after.keys():
        differing = sorted(before.get(shape, set()) ^ after.get(shape, set()))
        changed += map(range, differing[::2], differing[1::2])
    return merged(changed)


def _region_edges(decisions: Decisions) -> dict[Any, set[int]]:
    """For each action and shape, the frames at which it starts or stops applying."""
    spans = defaultdict(list)
    for region in decisions.regions:
        if region.action != "accept":
            spans[region.action, region.box, region.polygon].append(region.frames)
    return {
        shape: {edge for span in merged(frames) for edge in (span.start, span.stop)}
        for shape, frames in spans.items()
    }
