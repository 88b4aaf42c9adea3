"""The tasks of the `Amend` step: finding a frame's holes, filling them, and mending its verdict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ofr_sdk.analysis.holes import Holed, motion, motion_by
from ofr_sdk.analysis.lingering.finding import Finding
from ofr_sdk.analysis.repairs import Repair
from ofr_sdk.decisions import Region
from ofr_sdk.pictures.view import View
from ofr_sdk.pipeline.frame import Amended, Cleaned, Flows, Small, Verdict
from ofr_sdk.repair import fill, marks, masks
from ofr_sdk.repair.marked_hair import narrowed
from ofr_sdk.repair.pixels import Planes

_MOSTLY = 0.5  # the share of a repair from which a region speaks for it
_RIM = np.ones((5, 5), np.uint8)  # the network's picture is stained this far around marked damage


@dataclass(frozen=True, eq=False)
class Holes:
    """A frame as the fill sees it. The maps are those of `repair.marks`."""

    index: int
    own: Holed
    """Its hole is all that is to be filled."""
    donor: Holed
    """Its hole is all that no other frame should borrow: also each mark's rim, and what was left
    alone in doubt."""
    marked: np.ndarray | None
    """What a person or a matte gave. A mark around a hair is wider than its hole."""
    lingering: np.ndarray | None
    """The part that the search for hairs and stains gave."""
    findings: list[Finding]
    flows: Flows | None
    motions: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """From and to earlier frames, by their index, once some fill has needed them."""


def holes(
    index: int,
    view: View,
    levelled: Planes,
    cleaned: Cleaned,
    flows: Flows | None,
    regions: tuple[Region, ...],
    matte: np.ndarray | None,
    findings: list[Finding],
) -> Holes:
    """A frame's holes. `regions` are those to repair, and `matte` is its dirt at full size."""
    planes = [*cleaned.planes, *levelled[len(cleaned.planes) :]]
    drawn = marks.of_regions(regions, view) if regions else None
    dirt = None if matte is None else marks.grown(marks.of_mask(matte, view))
    marked = marks.joined(drawn, dirt)
    damage = marks.joined(None if drawn is None else narrowed(drawn, planes, levelled[0]), dirt)
    lingering = marks.joined(*_maps((f for f in findings if f.repair.applied), view))
    hole = marks.joined(damage, lingering)
    rimmed = None if damage is None else cv2.dilate(damage, _RIM)
    unsound = marks.joined(
        hole, rimmed, *_maps((f for f in findings if not f.repair.applied), view)
    )
    own, donor = Holed(planes, hole), Holed(planes, unsound)
    return Holes(index, own, donor, marked, lingering, findings, flows)


def amended(
    near: dict[int, Holes],
    view: View,
    small: Small,
    cleaned: Cleaned,
    verdict: Verdict,
    protected: tuple[Region, ...],
) -> Amended:
    """Frame 0 with its holes filled from those `near`, and with its protected regions spared."""
    frame, repairs, unmarked = near[0], list(verdict.repairs), None
    if (hole := frame.own.hole) is not None:
        donors = {lag: other.donor for lag, other in near.items()}
        planes = fill.fill(donors | {0: frame.own}, _motion(near))
        cleaned = cleaned._replace(planes=planes[: 3 if small.coloured else 1])
        if frame.marked is not None and verdict.masks:
            damage = verdict.masks[0][0] | verdict.masks[0][1]
            damage |= 0 if frame.lingering is None else frame.lingering
            unmarked = list(frame.own.planes[: len(cleaned.planes)]), damage
        verdict = _masking(verdict, hole, len(cleaned.planes))._replace(marked=frame.marked)
        repairs = [repair for repair, inside in _within(repairs, hole, view) if not inside]
    repairs += _listed(frame, view)
    if protected:
        kept = marks.of_regions(protected, view)
        spared = marks.joined(verdict.spared, marks.grown(marks.covering(kept)))
        verdict = verdict._replace(spared=spared)
        repairs = [
            replace(repair, applied=False) if inside else repair
            for repair, inside in _within(repairs, kept, view)
        ]
    return Amended(cleaned, verdict._replace(repairs=tuple(repairs)), unmarked)


def _maps(findings: Iterable[Finding], view: View) -> Iterator[np.ndarray]:
    """A map of each finding."""
    for finding in findings:
        drawn = np.zeros(view.padded_size, np.uint8)
        drawn[finding.pixels(view.padded_size)] = 255
        yield drawn


def _motion(near: dict[int, Holes]) -> fill.Motion:
    """The motion between these frames, which is worked out when it is first asked for."""

    def between(origin: int, target: int) -> np.ndarray:
        earlier, later = (near[lag] for lag in sorted((origin, target)))
        if earlier.index not in later.motions:  # two threads may both work it out, alike
            pair = earlier.donor, later.donor
            # What is marked may be large and opaque, and then the frame's own flow has followed it.
            flows = later.flows if earlier.marked is None and later.marked is None else None
            later.motions[earlier.index] = motion_by(flows.ahead, *pair) if flows else motion(*pair)
        return later.motions[earlier.index][target < origin]

    return between


def _masking(verdict: Verdict, hole: np.ndarray, planes: int) -> Verdict:
    """The verdict with a hole masked as dirt, whatever the second opinion made of it."""
    covers, joined = [hole, marks.covering(hole)], []
    for plane, cover in enumerate(covers[:planes]):
        given = (verdict.masks or [])[plane : plane + 1]
        dirt, scratches = given[0] if given else np.zeros((2, *cover.shape), np.uint8)
        joined.append(np.stack([dirt | cover, scratches & ~cover]))
    spared = None if verdict.spared is None else verdict.spared & ~covers[1]
    return verdict._replace(masks=joined, spared=spared)


def _within(repairs: list[Repair], region: np.ndarray, view: View) -> Iterator[tuple[Repair, bool]]:
    """Each repair, whose box is in the source's pixels, and whether it lies mostly in a map."""
    rows, columns = view.size
    whole = np.zeros(view.frame, np.uint8)
    view.paste(masks.enlarged(region, view.scale)[:rows, :columns], whole)
    left, top, across, down = view.in_frame(cv2.boundingRect(region)) or (0, 0, 0, 0)  # type: ignore[arg-type]
    for repair in repairs:
        x, y, width, height = repair.box
        meets = left - width < x < left + across and top - height < y < top + down
        covered = np.count_nonzero(whole[y : y + height, x : x + width]) if meets else 0
        yield repair, bool(covered > _MOSTLY * width * height)


def _listed(frame: Holes, view: View) -> list[Repair]:
    """What is marked in a frame, and what lingers elsewhere in it, in the source's pixels."""
    found = frame.findings
    repairs = []
    if (marked := frame.marked) is not None:
        found = [f for f in found if (marked[f.pixels(view.padded_size)] > 0).mean() < _MOSTLY]
        picture = np.ascontiguousarray(marked[: view.small_size[0], : view.small_size[1]])
        outlines = cv2.findContours(picture, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        repairs = [
            Repair((x, y, w, h), "marked", 0.0) for x, y, w, h in map(cv2.boundingRect, outlines)
        ]
    repairs += [finding.repair for finding in found]
    return [replace(each, box=box) for each in repairs if (box := view.in_frame(each.box))]
