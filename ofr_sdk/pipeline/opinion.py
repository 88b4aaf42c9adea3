"""The step that has each of the network's repairs judged again, from five frames."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import replace
from functools import cache

import numpy as np

from ofr_sdk.analysis import candidates, repairs, uprights
from ofr_sdk.analysis.candidates import Candidates, Proposal
from ofr_sdk.analysis.flow import reduce
from ofr_sdk.backends import open_runner
from ofr_sdk.backends.base import HostStage, Runner
from ofr_sdk.engine import Engine
from ofr_sdk.pictures.view import View, pad, reduction
from ofr_sdk.pipeline.frame import Cleaned, Flows, Frame, Verdict
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.window import Near, Step
from ofr_sdk.repair import masks
from ofr_sdk.repair.pixels import Planes

# In log-odds. A stored engine keeps its repairs, unless they are plainly picture.
_BORROWED_MARGIN = 2.5


class SecondOpinion(Step):
    """An engine with no masks makes no separate repairs, and is not judged."""

    before = after = repairs.REACH
    delay = 12

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self._found: dict[Frame, Future[Candidates]] = {}

    def work(self, frame: Frame, near: Near) -> None:
        submit = self._setup.pool.submit
        if not self._setup.traits.masks:
            frame.verdict = submit(Verdict)
            return
        view, sharpens = frame.view, self._setup.traits.sharpens
        shrink = reduction(view.frame) // view.scale
        self._found = {
            other: self._found.get(other)
            or submit(_candidates, other.given, other.cleaned, other.flows, shrink, sharpens)
            for other in near.values()
        }
        found = {lag: self._found[other] for lag, other in near.items()}
        if self._setup.refines:  # its planes are judged at their own size, so they can be edited
            frame.cleaned = submit(_with_uprights, found, frame.cleaned)
        judge = self._setup.judge
        frame.verdict = submit(_verdict, found, frame.given, frame.cleaned, judge, view, shrink)


def judge_of(runner: Runner) -> repairs.Judge | None:
    """The engine's own judge. An engine that has masks but no judge borrows the default one's."""
    if not runner.engine.manifest.traits.masks:
        return None
    if own := runner.host_stage("judge"):
        return lambda arrays: own(arrays)["odds"]
    borrowed = _default_judge()
    return lambda arrays: borrowed(arrays)["odds"] - _BORROWED_MARGIN


@cache
def _default_judge() -> HostStage:
    stage = open_runner(Engine.load(), "cpu").host_stage("judge")
    assert stage
    return stage


def _shrunk(planes: np.ndarray, factor: int, multiple: int) -> np.ndarray:
    """The judge knows one size. An engine that runs on the full frame has its planes reduced."""
    if factor == 1:
        return planes
    if planes.ndim == 3:
        return np.stack([_shrunk(plane, factor, multiple) for plane in planes])
    rows, columns = (side + -side % (factor * multiple) for side in planes.shape)
    return reduce(pad(planes, (rows, columns)), factor)


def _candidates(
    given: Planes, cleaned: Cleaned, flows: Flows | None, shrink: int, sharpens: bool
) -> Candidates:
    assert cleaned.masks
    before, after, marks = (
        [_shrunk(plane, shrink, 4 if index else 8) for index, plane in enumerate(planes)]
        for planes in (given[: len(cleaned.planes)], cleaned.planes, cleaned.masks)
    )
    if flows and shrink > 1:
        flows = Flows(*(_shrunk(flow, shrink, 2) / np.float32(shrink) for flow in flows))
    return candidates.find(Proposal(before, after, marks, flows), sharpens)


def _with_uprights(found: dict[int, Candidates], cleaned: Cleaned) -> Cleaned:
    luma = uprights.put_back({lag: each.proposal for lag, each in found.items()})
    return cleaned._replace(planes=[luma, *cleaned.planes[1:]])


def _verdict(
    found: dict[int, Candidates],
    given: Planes,
    cleaned: Cleaned,
    judge: repairs.Judge,
    view: View,
    shrink: int,
) -> Verdict:
    assert cleaned.masks
    size = view.small_size[0] // shrink, view.small_size[1] // shrink
    mass = found[0].mass_in(_shrunk(cleaned.planes[0], shrink, 8))
    opinion = repairs.second_opinion(found, judge, size, mass)
    judged = replace(view, scale=view.scale * shrink)
    placed = tuple(
        repairs.Repair(box, repair.kind, repair.doubt, repair.applied)
        for repair in opinion.repairs
        if (box := judged.in_frame(repair.box))
    )
    rows, columns = (side // 2 for side in view.padded_size)
    unmarked, spared = (
        None if marks is None else masks.enlarged(marks, shrink)[:rows, :columns]
        for marks in (opinion.unmarked, opinion.taken_back)
    )
    settled = masks.settled(cleaned.masks, given, cleaned.planes, unmarked, view)
    return Verdict(placed, settled, spared)
