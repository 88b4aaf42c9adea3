"""The step that carries each frame's change to its full-size samples."""

from __future__ import annotations

from concurrent.futures import Future
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ofr_sdk.analysis.flicker import Correction
from ofr_sdk.pictures.view import View
from ofr_sdk.pipeline.frame import Amended, Frame, Small
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.window import Near, Step
from ofr_sdk.repair import change, fill_grain, grain, masks
from ofr_sdk.repair.marks import covering
from ofr_sdk.repair.pixels import Pixels, PlaneChange, Planes, Samples
from ofr_sdk.repair.restraint import restrained
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths


class _Plan(NamedTuple):
    """What is done to a distinct frame and to its repeats."""

    changes: list[PlaneChange]
    evidence: Restored
    """The fields of the result that say so."""


_UNTOUCHED = _Plan([], Restored(None, 0))
_NONE = Strengths(0, 0, 0, 0)  # a flash keeps all but what is marked in it


class Blend(Step):
    """A repeat takes the change of the frame that it shows again, and keeps its own samples."""

    every_frame = True

    def __init__(self, setup: Setup, wanted: range) -> None:
        super().__init__()
        self._setup = setup
        self._wanted = wanted
        # Sharpening is meant to change more than grain.
        self._restrains = setup.refines and not setup.traits.sharpens
        self._shown: Frame | None = None
        """A copy of the last distinct frame's record, which keeps its samples."""
        self._plan: tuple[object, Future[_Plan]] | None = None

    def work(self, frame: Frame, near: Near) -> None:
        if frame.distinct:
            self._shown, self._plan = copy(frame), None
        if frame.index not in self._wanted:
            return
        pixels, shown = self._setup.runner.pixels, frame if frame.flash else self._shown
        strengths = _NONE if frame.flash else frame.strengths
        plan: Future[_Plan] | _Plan = _UNTOUCHED
        if shown and frame.amended:
            if not self._plan or self._plan[0] != (strengths, frame.amended):
                found = shown.small, shown.levelled, shown.correction, frame.amended
                planned = partial(_plan, pixels, frame.view, strengths, restrains=self._restrains)
                self._plan = (
                    (strengths, frame.amended),
                    self._setup.device.submit(planned, shown.samples, *found),
                )
            plan = self._plan[1]
        facts = {
            "index": frame.index,
            "cut": frame.cut,
            "repeat": frame.repeat,
            "area": frame.view.area,
            "area_doubtful": frame.area_doubtful,
        }
        frame.restored = self._setup.device.submit(
            _restored, pixels, frame.samples, frame.view, plan, facts
        )


def _restored(
    pixels: Pixels, samples: Samples, view: View, plan: _Plan, facts: dict[str, Any]
) -> Restored:
    return replace(plan.evidence, frame=pixels.blend(samples, view, plan.changes), **facts)


def _plan(
    pixels: Pixels,
    view: View,
    strengths: Strengths,
    samples: Samples,
    small: Small,
    levelled: Planes,
    correction: Correction,
    amended: Amended,
    restrains: bool = False,
) -> _Plan:
    cleaned, verdict, unmarked = amended
    spared = verdict.spared
    marks = verdict.masks and masks.without(verdict.masks, spared)
    maps = [
        change.strength_map(
            strengths,
            marks[plane] if marks else None,
            spared if plane or spared is None else masks.enlarged(spared, 2),
            covering(verdict.marked) if plane and verdict.marked is not None else verdict.marked,
        )
        for plane in range(min(2, len(cleaned.planes)))
    ]
    if restrains and isinstance(smoothing := maps[0].smoothing, np.ndarray):
        maps[0] = maps[0]._replace(smoothing=restrained(smoothing, levelled[0], cleaned.planes[0]))
    maps += maps[1:]  # Cb and Cr share theirs
    # An engine with no masks restores luma alone. Its chroma is here only for a fill.
    flicker = [strengths.flicker, *[strengths.flicker if cleaned.masks else 0.0] * 2]
    changes = [
        change.plane_change(
            n, levelled[n], plane, correction, flicker[n], maps[n], masks.is_reduced(view, n)
        )
        for n, plane in enumerate(cleaned.planes)
    ]
    if verdict.masks and any(each.grain.any() for each in maps):
        plain, read = changes, partial(pixels.patches, samples, view)

        def grainy(smooth: Planes, damage: np.ndarray) -> list[PlaneChange]:
            found = grain.measure(small.planes, levelled, smooth, damage, view, read)
            return _with_grain(plain, found, maps, cleaned.planes) if found else plain

        changes = grainy(cleaned.planes, verdict.masks[0][0] | verdict.masks[0][1])
        if unmarked and verdict.marked is not None:
            changes = fill_grain.joined(grainy(*unmarked), changes, verdict.marked)
    gain, offset = correction.at_centre()
    evidence = Restored(
        None,
        0,
        draw_masks=partial(masks.shown, marks, view) if marks else None,
        repaired_area=masks.share(marks, view) if marks else 0.0,
        flicker_gain=1 + (gain - 1) * strengths.flicker,
        flicker_offset=offset * strengths.flicker,
        repairs=tuple(
            repair if _is_wanted(repair.kind, strengths) else replace(repair, applied=False)
            for repair in verdict.repairs
        ),
    )
    return _Plan(changes, evidence)


def _is_wanted(kind: str, strengths: Strengths) -> bool:
    return kind == "marked" or (strengths.scratch if kind == "scratch" else strengths.dirt) > 0


def _with_grain(
    changes: list[PlaneChange], found: grain.Grain, maps: list[change.StrengthMap], cleaned: Planes
) -> list[PlaneChange]:
    amounts = []
    for halving, strength, plane in zip((1, 2), maps, cleaned, strict=False):
        rows, columns = np.divmod(strength.places, plane.shape[1])
        amount = np.zeros(plane.shape, np.float32)
        weights = found.weights(rows * halving, columns * halving, cleaned[0])
        amount.put(strength.places, strength.grain * weights)
        amounts.append(amount)
    return [
        each._replace(amount=amounts[min(n, 1)], tile=tile)
        for n, (each, tile) in enumerate(zip(changes, found.tiles, strict=True))
    ]
