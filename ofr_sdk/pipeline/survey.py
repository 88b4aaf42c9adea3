"""The steps that find a film's structure: its cuts and flashes, picture areas and repeats."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future

import numpy as np

from ofr_sdk.analysis import area, cuts, repeats
from ofr_sdk.analysis.flow import reduce
from ofr_sdk.decisions import Decisions
from ofr_sdk.pictures.fields import unfold
from ofr_sdk.pictures.view import View, reduction
from ofr_sdk.pipeline.frame import Frame, Small
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.unpacking import unpack
from ofr_sdk.pipeline.window import Near, Step

_AREA_FRAMES = 4  # in which the picture area is looked for, spread over the window
_SLACK = 2  # frames for which a comparison is left to run, before its result is asked for


class Cuts(Step):
    """Marks the frames that start a shot, and those that are flashes.

    Bars and perforations look the same in every shot. So when the middle of the frame changes, the
    picture area is looked for at once, and the frame is judged again by that alone.
    """

    before = 1
    after = delay = cuts.AHEAD
    every_frame = True

    def __init__(self, decisions: Decisions) -> None:
        super().__init__()
        self._decisions = decisions
        self._shot: deque[np.ndarray] = deque(maxlen=cuts.PAST)

    def work(self, frame: Frame, near: Near) -> None:
        if frame.index in self._decisions.added_cuts:  # judge it as a stream's first frame is
            self._shot.clear()
        past = list(self._shot)
        own, *later = (near[lag].small.result().thumbnail for lag in range(max(near) + 1))
        frame.cut, frame.flash = cuts.judge(past, own, later)
        continues = past and not (frame.cut or frame.flash)
        if continues and cuts.changes_in_the_middle(past[-1], own) and (box := _bordered(near)):
            inside = [cuts.within(thumbnail, box) for thumbnail in (*past, own, *later)]
            count = len(past)
            frame.cut, frame.flash = cuts.judge(inside[:count], inside[count], inside[count + 1 :])
        if frame.cut:
            self._shot.clear()
        if not frame.flash:
            self._shot.append(own)
        frame.cut = frame.index > 0 and self._decisions.is_cut(frame.index, frame.cut)


class Survey(Step):
    """Finds the picture area in a shot's first frames, and then the repeats within that area.

    Both look ahead, and one window serves them. A frame that is plainly new does not wait for it.
    """

    after = delay = repeats.MAX_HOLD
    every_frame = True

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self._found: area.Area | None = None
        self._search_from: int | None = 0 if setup.area == "auto" else None
        """The frame at which the area is next looked for. None once it is known."""
        self._changes: dict[int, Future[repeats.Change]] = {}
        """By frame, for those near enough to matter: how it differs from the one before."""
        self._newest: Future[Small] | None = None
        self._held = 0

    def arrive(self, frame: Frame) -> None:
        if self._found:
            view, frame.area_doubtful = frame.view.within(self._found.box), self._found.doubtful
            if view != frame.view:
                frame.view = view
                unpack(self._setup.device, self._setup.runner.pixels, frame)
        if not frame.flash:
            if self._newest:
                submit = self._setup.pool.submit
                self._changes[frame.index] = submit(_change, self._newest, frame.small)
            self._newest = frame.small

    def ready(self, near: Near) -> bool:
        if self._searches(near[0]) or _SLACK not in near:
            return False
        change = self._changes.get(near[0].index)
        return not (change and repeats.may_repeat(change.result()))

    def work(self, frame: Frame, near: Near) -> None:
        if self._searches(frame):
            self._search(near)
        self._changes.pop(frame.index - repeats.REACH - 1, None)
        if not frame.flash:
            frame.repeat = self._held < repeats.MAX_HOLD and self._is_repeat(frame.index)
            self._held = self._held + 1 if frame.repeat else 1

    def _searches(self, frame: Frame) -> bool:
        return self._search_from is not None and frame.index >= self._search_from

    def _search(self, near: Near) -> None:
        lags = np.unique(np.linspace(0, max(near), _AREA_FRAMES).round())
        smalls = [near[lag].small for lag in lags]
        moving = near[0].stabilise > 0
        self._found = self._setup.pool.submit(_area, smalls, near[0].view, moving).result()
        if not self._found:  # as in a fade from black
            self._search_from = near[0].index + max(1, max(near))
            return
        self._search_from = None
        if near[0].view.within(self._found.box) != near[0].view:  # so compare them again
            self._changes, self._newest = {}, None
            for lag in sorted(near):
                self.arrive(near[lag])
        for frame in near.values():
            frame.area_doubtful = self._found.doubtful

    def _is_repeat(self, index: int) -> bool:
        if index not in self._changes or not repeats.may_repeat(self._changes[index].result()):
            return False
        indices = [other for other in self._changes if other <= index + repeats.REACH]
        changes = [self._changes[other].result() for other in indices]
        return repeats.is_repeat(changes, indices.index(index))


def _bordered(near: Near) -> tuple[float, ...] | None:
    """The picture's box as shares of the frame, if this frame or the one before shows borders."""
    view = near[0].view
    if view.size != view.frame:
        return None
    height, width = view.frame
    for lag in (0, -1):
        found = _area([near[lag].small.result()], view)
        if found and found.box != view.area:
            x, y, across, down = np.divide(found.box, (width, height, width, height))
            # Each field of a folded frame runs from an end to the middle.
            return (x, y / 2, across, down / 2) if view.by_field else (x, y, across, down)
    return None


def _change(first: Small, second: Small) -> repeats.Change:
    return repeats.change(first.luma, second.luma)


def _area(smalls: list[Small], view: View, moving: bool = False) -> area.Area | None:
    rows, columns = view.small_size
    lumas = [small.planes[0][:rows, :columns] for small in smalls]
    woven = map(unfold, lumas) if view.by_field else lumas
    shrink = reduction(view.frame) // view.scale
    return area.find([reduce(luma, shrink) for luma in woven], view.frame, moving)
