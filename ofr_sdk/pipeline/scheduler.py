"""Streaming pictures along the path: its shots, its restart points and its threads.

At each multiple of `RESTART` within a shot, a new run of the shot's steps takes over. It has seen
only a fixed number of frames before that point. So a stream that is begun just ahead of the point
gives the very bytes of an unbroken one, whatever the steps remember.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ofr_sdk.backends import footprint
from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.tiles import tiled
from ofr_sdk.decisions import Decisions
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.errors import SettingError
from ofr_sdk.pictures.samples import SamplePicture
from ofr_sdk.pictures.view import Box, View, reduction
from ofr_sdk.pipeline.frame import Frame
from ofr_sdk.pipeline.network import block_sizes
from ofr_sdk.pipeline.opinion import judge_of
from ofr_sdk.pipeline.path import delay, shot_steps, stream_steps
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.tasks import Dataflow, Inline
from ofr_sdk.pipeline.unpacking import unpack
from ofr_sdk.pipeline.window import Chain
from ofr_sdk.repair.pixels import Pixels
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths

if TYPE_CHECKING:
    from ofr_sdk.media.reading.matte import Matte

EVERY_FRAME = range(sys.maxsize)
RESTART = 900
"""Every frame whose number is a multiple of this is a restart point."""
_CONTEXT = 48  # the frames that a run sees before it takes over
LEAD_IN = _CONTEXT + 8
"""The frames to feed before the first wanted one. The first few only settle the search for cuts."""
_BUSY_PIXELS = 4_000_000  # for each thread, in frames that have still to be finished


class _Run(NamedTuple):
    """The steps of one shot, and the frames that they are to give."""

    steps: Chain
    wanted: range


class Scheduler:
    """One stream at a time. After `flush` or `close` it is ready for another.

    The stream's frames are numbered from `first`, and only those in `wanted` come out.
    """

    _next_in: int
    _next_out: int
    _stream: Chain

    def __init__(
        self,
        runner: Runner,
        strengths: Strengths,
        threads: int = 1,
        *,
        area: Box | str = "auto",
        stabilise: float = 0.0,
        decisions: Decisions | None = None,
        matte: Matte | None = None,
        by_field: bool = False,
        first: int = 0,
        wanted: range = EVERY_FRAME,
    ) -> None:
        decisions = decisions or Decisions()
        setup = Setup(tiled(runner), strengths, area, stabilise=stabilise, decisions=decisions)
        self._setup = self._unthreaded = replace(setup, has_matte=matte is not None)
        _check_strengths(setup)
        self._matte = matte
        self._mattes: Generator[np.ndarray, SamplePicture, None] | None = None
        self._by_field = by_field
        self._threads, self._first, self._wanted = threads, first, wanted
        self.delay = delay(self._setup)
        """A frame comes out before this many more have gone in."""
        self.close()

    def push(self, picture: SamplePicture) -> list[Restored]:
        """Add a picture, and return the frames that are ready."""
        index, self._next_in = self._next_in, self._next_in + 1
        if index == self._first:
            self._begin(picture)
        setup = self._setup.at(index)
        samples = setup.device.submit(setup.runner.pixels.load, picture)
        new = Frame(index, samples, self._view, setup.strengths, setup.stabilise)
        if self._matte and self._mattes:
            matte = self._mattes.send(picture)
            new.matte = setup.pool.submit(self._matte.dirt, matte, picture.size, index)
        for frame in self._stream.push(new):
            self._route(frame)
        done = []
        most_busy = max(2, self._threads * _BUSY_PIXELS // (picture.size[0] * picture.size[1]))
        while (oldest := self._pending.get(self._next_out)) and (
            oldest.done()
            or index - self._next_out >= self.delay
            or (index >= self._wanted.stop and not self._runs)
            or len(self._pending) > most_busy
        ):
            done.append(self._take())
        return done

    def flush(self) -> Iterator[Restored]:
        """Yield the rest, each as soon as it is ready."""
        try:
            for frame in self._stream.flush():
                self._route(frame)
            self._end_shot()
            while self._pending:
                yield self._take()
        finally:
            self.close()

    def close(self) -> None:
        """Drop the stream and stop its threads."""
        self._setup.pool.shutdown()
        if self._mattes:
            self._mattes.close()
        self._setup = self._unthreaded
        self._next_in, self._next_out = self._first, max(self._first, self._wanted.start)
        self._stream = Chain()
        self._runs: list[_Run] = []
        self._area: Box | str | None = None
        """The area setting of the present shot. None before the first."""
        self._pending: dict[int, Future[Restored]] = {}

    def _begin(self, picture: SamplePicture) -> None:
        runner, traits = self._setup.runner, self._setup.traits
        self._setup.decisions.check_fit(picture.size)
        self._whole = _view(picture, traits, "full", self._by_field)
        self._view = _view(picture, traits, self._setup.area, self._by_field)
        size = traits.padded(*View.of(picture.size, self._view.scale).padded_size)
        frames, chosen = sum(block_sizes(traits, picture.size)), runner.name
        footprint.check(runner, size, frames)
        runner.prepare(*size)
        if runner.name != chosen:  # `auto` has moved on, perhaps to a device with less memory
            footprint.check(runner, size, frames)
        self._setup = replace(self._setup, judge=judge_of(runner))
        if self._threads > 1:
            self._setup = replace(self._setup, pool=Dataflow(self._threads))
        self._stream = stream_steps(self._setup.device, runner.pixels, self._setup.decisions)
        if self._matte:
            self._mattes = self._matte.reader(self._first)
            next(self._mattes)

    def _route(self, frame: Frame) -> None:
        # Cuts are found in the job's own area, so that one shot's area cannot move another's ends.
        area = self._setup.at(frame.index).area
        if area != self._setup.area:
            frame.view = self._whole if isinstance(area, str) else self._whole.within(area)
            unpack(self._setup.device, self._setup.runner.pixels, frame)
        if frame.cut or area != self._area:
            self._end_shot()
            self._area = area
            self._start_run(frame.index)
        elif (frame.index + _CONTEXT) % RESTART == 0:
            self._start_run(frame.index + _CONTEXT)
        for run in list(self._runs):
            self._collect(run, run.steps.push(copy.copy(frame)))

    def _start_run(self, start: int) -> None:
        """It gives frames up to the first restart point that has all its context in this shot."""
        stop = min((start + _CONTEXT) // RESTART * RESTART + RESTART, self._wanted.stop)
        if wanted := range(max(start, self._wanted.start), stop):
            setup = replace(self._setup, area=self._area or self._setup.area)
            self._runs.append(_Run(shot_steps(setup, wanted), wanted))

    def _end_shot(self) -> None:
        for run in list(self._runs):
            self._collect(run, run.steps.flush())
        self._runs = []

    def _collect(self, run: _Run, frames: list[Frame]) -> None:
        self._pending |= {f.index: f.restored for f in frames if f.index in run.wanted}
        for frame in frames:
            frame.retire()
        if frames and frames[-1].index + 1 >= run.wanted.stop:
            self._runs.remove(run)

    def _take(self) -> Restored:
        self._next_out += 1
        return self._pending.pop(self._next_out - 1).result()


def find_cuts(
    pictures: Iterable[SamplePicture],
    traits: Traits,
    area: Box | str,
    by_field: bool,
    decisions: Decisions,
    first: int,
) -> Iterator[int]:
    """The number of each frame at which a stream with these settings would start a new shot."""
    pool = Inline()
    steps = stream_steps(pool, Pixels(), decisions)
    for index, picture in enumerate(pictures, first):
        view = _view(picture, traits, area, by_field)
        frame = Frame(index, pool.submit(Pixels().load, picture), view, Strengths())
        yield from (frame.index for frame in steps.push(frame) if frame.cut)
    yield from (frame.index for frame in steps.flush() if frame.cut)


def _check_strengths(setup: Setup) -> None:
    """An engine with no masks makes one change, and can only make more or less of it."""
    if setup.traits.masks:
        return
    advice = (
        f"{setup.runner.engine.name} does not tell dirt, scratches and grain apart; "
        "give all four strengths the same value"
    )
    if not setup.strengths.all_equal:
        raise SettingError(advice)
    for shot in setup.decisions.shots:
        for frame in shot.frames.start, shot.frames.stop:
            if not setup.at(frame).strengths.all_equal:
                raise SettingError(f"{setup.decisions.origin}: at frame {frame}, {advice}")


def _view(picture: SamplePicture, traits: Traits, area: Box | str, by_field: bool) -> View:
    scale = reduction(picture.size) if traits.reduced else 1
    whole = View.of(picture.size, scale, by_field, picture.coding.subsampling)
    return whole if isinstance(area, str) else whole.within(area)
