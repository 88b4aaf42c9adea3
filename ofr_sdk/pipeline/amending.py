"""The step that fills what is marked or lingers, and spares what a person has protected."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis import flicker
from ofr_sdk.analysis.lingering.finding import Finding
from ofr_sdk.decisions import Region
from ofr_sdk.pipeline import amendments
from ofr_sdk.pipeline.amendments import Holes
from ofr_sdk.pipeline.frame import Amended, Cleaned, Frame, Small, Verdict
from ofr_sdk.pipeline.lingering import Lingering
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.window import Near, Step
from ofr_sdk.repair import level
from ofr_sdk.repair.pixels import Planes

FAR = 24
"""The frames on each side from which a region that is marked for repair may be filled."""
NEAR = 4
"""The same for a matte's dirt. What lingers looks back as far, and waits for none ahead."""
_MAX_PIXELS_AHEAD = 200_000_000  # in the frames that wait here, which are fewer when they are large
_GRAIN_SIGMA = 1.0  # in a flash, which the network does not see, finer detail stands for grain


class _Entry(NamedTuple):
    """A frame that has arrived."""

    shown: Frame
    """The frame whose picture it has: itself, unless it is a repeat."""
    findings: Future[list[Finding]]
    holes: Future[Holes]


class Amend(Step):
    """Fills each frame's holes from its neighbours, and spares its protected regions.

    Only a frame in which something is marked waits for later ones. A repeat or a flash lends to no
    other frame, but what is marked in it is filled.
    """

    every_frame = True

    def __init__(self, setup: Setup, lingering: Lingering) -> None:
        super().__init__()
        self._submit, self._decisions = setup.pool.submit, setup.decisions
        self._lingering = lingering
        self.after = self.delay = FAR if setup.decisions.marks_repairs else NEAR * setup.has_matte
        self._entries: dict[int, _Entry] = {}
        self._held: _Entry | None = None
        """The last distinct frame to arrive."""
        room = self.after + 1 + max(self.after, NEAR)
        self._donors: deque[tuple[int, Future[Holes]]] = deque(maxlen=room)
        self._last: tuple[object, Future[Amended]] | None = None

    def arrive(self, frame: Frame) -> None:
        if frame.distinct:
            self._held = self._enter(frame, frame, self._lingering.findings(frame))
            self._donors.append((frame.index, self._held.holes))
        elif frame.repeat and (held := self._held):
            if frame.matte or self._marked(frame) != self._marked(held.shown):
                self._enter(frame, held.shown, held.findings)
            else:
                self._entries[frame.index] = held
        elif self._ahead(frame):
            frame.correction = self._submit(_no_correction)
            frame.levelled = self._submit(_coded, frame.small)
            frame.cleaned = self._submit(_smoothed, frame.levelled)
            frame.verdict = self._submit(Verdict)
            self._enter(frame, frame, self._submit(list))

    def ready(self, near: Near) -> bool:
        return self._ahead(near[0]) in near

    def work(self, frame: Frame, near: Near) -> None:
        entry, ahead = self._entries.pop(frame.index, None), self._ahead(frame)
        if not entry or (frame.strengths.off and not ahead):
            return
        protected = tuple(self._decisions.regions_at(frame.index, "protect"))
        if not self._last or self._last[0] != (entry.holes, protected):
            shown, behind = entry.shown, max(ahead, NEAR)
            earlier = [holes for index, holes in self._donors if index < shown.index][-behind:]
            later = [holes for index, holes in self._donors if 0 < index - frame.index <= ahead]
            window = dict(enumerate([*earlier, entry.holes, *later], -len(earlier)))
            given = frame.view, shown.small, shown.cleaned, shown.verdict, protected
            self._last = (entry.holes, protected), self._submit(amendments.amended, window, *given)
        frame.amended = self._last[1]

    def _enter(self, frame: Frame, shown: Frame, findings: Future[list[Finding]]) -> _Entry:
        given = shown.levelled, shown.cleaned, shown.flows
        marks = self._marked(frame), frame.matte, findings
        holes = self._submit(amendments.holes, frame.index, frame.view, *given, *marks)
        self._entries[frame.index] = entry = _Entry(shown, findings, holes)
        return entry

    def _marked(self, frame: Frame) -> tuple[Region, ...]:
        return tuple(self._decisions.regions_at(frame.index, "repair"))

    def _ahead(self, frame: Frame) -> int:
        """How many later frames its fill may draw on: none, unless something in it is marked."""
        if not self._marked(frame):
            return NEAR if frame.matte else 0
        height, width = frame.view.frame
        return max(NEAR, min(FAR, _MAX_PIXELS_AHEAD // (height * width)))


def _no_correction() -> flicker.Correction:
    offset = np.zeros((1, *flicker.GRID[::-1]), np.float32)
    return flicker.Correction(offset + 1, offset)


def _coded(small: Small) -> Planes:
    """A flash's planes as the network would see them. It has no flicker to lose."""
    return level.levelled(small.planes, _no_correction())


def _smoothed(planes: Planes) -> Cleaned:
    return Cleaned([cv2.GaussianBlur(planes[0], (0, 0), _GRAIN_SIGMA)], None)
