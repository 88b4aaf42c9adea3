"""The step that looks for hairs in the gate, and for stains that last a few frames."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass

from ofr_sdk.analysis.lingering import hairs, stains
from ofr_sdk.analysis.lingering.finding import Finding
from ofr_sdk.pictures.view import View
from ofr_sdk.pipeline.frame import Flows, Frame, Small
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.window import Near, Step


@dataclass
class _Look:
    """What one distinct frame shows."""

    sighting: Future[hairs.Sighting]
    jump: Future[stains.Jump]
    starting: Future[list[list[Finding]]] | None = None


class Lingering(Step):
    """Looks at each frame early on the path, and holds none back.

    Its findings are asked for late on the path. By then it has seen the frames that wait in the
    steps between, and those are all the look-ahead that it needs.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._pool, self._seeks = setup.pool, setup.seeks_lingering
        self._looks: dict[int, _Look] = {}
        """By frame, in order."""
        self._previous: tuple[Future[Small], Future[stains.Jump]] | tuple[None, None] = None, None

    def work(self, frame: Frame, near: Near) -> None:
        if not self._seeks:
            return
        small, jump = self._previous
        sighting = self._pool.submit(_sight, frame.small, small, frame.flows, frame.view)
        jump = self._pool.submit(_jump, frame.small, jump, frame.flows)
        self._looks[frame.index], self._previous = _Look(sighting, jump), (frame.small, jump)

    def findings(self, frame: Frame) -> Future[list[Finding]]:
        """The hairs and stains in a distinct frame. Ask for each frame once, and in order."""
        if not self._seeks:
            return self._pool.submit(list)
        indices, looks = list(self._looks), list(self._looks.values())
        own = indices.index(frame.index)
        for index in indices[: max(0, own - hairs.PAST)]:
            del self._looks[index]

        if not frame.strengths.dirt:
            return self._pool.submit(list)

        def around(centre: int, past: int, ahead: int) -> dict[int, _Look]:
            first = max(0, centre - past)
            return dict(enumerate(looks[first : centre + ahead + 1], first - centre))

        begun = {}
        for lag, look in around(own, stains.LONGEST - 1, 0).items():
            if not look.starting:
                near = around(own + lag, stains.PAST, stains.AHEAD)
                jumps = {lag: other.jump for lag, other in near.items()}
                look.starting = self._pool.submit(stains.starting, jumps)
            begun[-lag] = look.starting
        near = around(own, hairs.PAST, hairs.AHEAD)
        return self._pool.submit(_findings, {n: look.sighting for n, look in near.items()}, begun)


def _sight(small: Small, previous: Small | None, flows: Flows | None, view: View) -> hairs.Sighting:
    luma = small.luma.cut(view.small_size)
    if previous is None or flows is None:
        return hairs.sight(luma, None, None)
    return hairs.sight(luma, previous.luma.cut(view.small_size).by(1), flows.back)


def _jump(small: Small, previous: stains.Jump | None, flows: Flows | None) -> stains.Jump:
    return stains.jump(small.luma, previous, None if flows is None else flows.back)


def _findings(
    sightings: dict[int, hairs.Sighting], begun: dict[int, list[list[Finding]]]
) -> list[Finding]:
    """`begun` holds the stains that first showed so many frames ago."""
    lasting = [stain[age] for age, found in begun.items() for stain in found if age < len(stain)]
    return hairs.judge(sightings) + lasting
