"""Restoring any stretch of a source so that its frames are those of one unbroken run."""

from __future__ import annotations

import logging
from bisect import bisect
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby, islice

import av
import numpy as np

from ofr_sdk.errors import EngineError, FrameError, MediaError
from ofr_sdk.jobs import evidence
from ofr_sdk.jobs.notes import Watch
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.restoring import Restoring
from ofr_sdk.media.reading.source import Source
from ofr_sdk.pipeline.scheduler import LEAD_IN, RESTART
from ofr_sdk.results import Restored

COPY_PART = 240
"""With restoration off no frame depends on another, so work is saved after this many."""

Run = tuple[int, Iterator[av.VideoFrame]]
"""Frames that no gap breaks, and the number of the first."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Span:
    """Frames that any worker can restore alone. Both ends are places where work can stop."""

    start: int
    stop: int | None = None
    at_cut: bool = False
    """Whether `start` is known to begin a shot, and so needs no frames before it."""
    stamp: int | None = None
    """That frame's timestamp, if it is known."""


class _LeadInFailed(Exception):
    """A frame before the job's own cannot be read."""


class Renderer:
    """Feeds the restorer a span's frames, and the frames on both sides that it needs as context."""

    def __init__(self, restorer: Restoring, source: Source, options: Options) -> None:
        self._restorer, self._source, self._options = restorer, source, options
        self._first, self._stop = options.frames
        self._gaps = sorted(source.gaps)
        self.by_field = (
            source.reel.interlaced if restorer.interlaced is None else restorer.interlaced
        )
        self._copies = restorer.copies and not options.drop_repeats
        self._read_to = 0
        self._end: int | None = None  # the source's length, once a read has run into it

    def watch(self, for_times: bool) -> Watch:
        """A watch for `frames`. `for_times` is whether the output loses each frame's time."""
        return Watch(self._source, not (self.by_field or self._options.fields), for_times)

    def can_stop_before(self, restored: Restored) -> bool:
        """Whether a later run that begins at this frame would give the same bytes."""
        every = COPY_PART if self._copies else RESTART
        return restored.cut or restored.index % every == 0

    def is_last(self, index: int) -> bool:
        """Whether the job ends with this frame, the last that `frames` gave."""
        return index + 1 in (self._stop, self._end)

    def spans(self, start: int, stop: int, length: int) -> list[Span]:
        """Divide the frames from `start` on, into spans of `length` or more. `stop` is a guess."""
        if self._copies or stop - start < 2 * length:
            return []
        places = {index: Span(index) for index in range(0, stop, RESTART)}
        # Finding cuts costs a pass over the film, so it is done only if spans must be short.
        if length < RESTART and not self._restorer.as_published:
            places |= self._cuts(start)
        spans = [Span(start)]
        for index in sorted(places):
            if index - spans[-1].start >= length:
                spans[-1:] = replace(spans[-1], stop=index), places[index]
        return spans

    def frames(
        self, span: Span, watch: Watch, previews: bool
    ) -> Generator[tuple[Restored, np.ndarray | None], None, None]:
        """Each restored frame of the span, and with `previews`, a small copy of what it was."""
        begin = self._lead_in(span)
        try:
            yield from self._frames(begin, span, watch, previews)
        except _LeadInFailed as failure:
            note = f"the frames before the range are not used: {failure}"
            log.warning("%s: %s", self._source.path, note)
            yield from self._frames(self._first, span, watch, previews)

    def _lead_in(self, span: Span) -> int:
        """The frame from which the restorer must be fed."""
        restorer = self._restorer
        if span.at_cut or self._copies:
            return span.start
        origin = max([0, *self._gaps[: bisect(self._gaps, span.start)]])
        if restorer.as_published and (window := restorer.engine.manifest.traits.window):
            length, stride = window  # the authors' windows are counted from the film's start
            return origin + max(span.start - origin - length, 0) // stride * stride
        return max(origin, span.start - LEAD_IN)

    def _frames(
        self, begin: int, span: Span, watch: Watch, with_previews: bool
    ) -> Generator[tuple[Restored, np.ndarray | None], None, None]:
        source, stop = self._source, span.stop or self._stop
        previews: deque[np.ndarray | None] = deque()

        def observed(run: Iterator[av.VideoFrame], first: int) -> Iterator[av.VideoFrame]:
            for index, frame in enumerate(run, first):
                if span.start <= index < (stop or index + 1):
                    for note in watch.look(frame, index):
                        log.warning("%s: %s", source.path, note)
                    previews.append(evidence.preview(frame, source.reel) if with_previews else None)
                yield frame

        with closing(self._runs(begin, span.stamp if begin == span.start else None)) as runs:
            for first, run in runs:
                opens_shot = first in source.gaps or (first == span.start and span.at_cut)
                results = self._restored(observed(run, first), first, (span.start, stop))
                with closing(results):
                    for result in results:
                        cut = result.cut or (opens_shot and result.index == first)
                        yield replace(result, cut=cut), previews.popleft()
                        if result.index + 1 == stop:
                            return

    def _restored(
        self, frames: Iterator[av.VideoFrame], first: int, wanted: tuple[int, int | None]
    ) -> Generator[Restored, None, None]:
        if self._copies:  # the frames are ours, so they need not be copied
            yield from (Restored(frame, index) for index, frame in enumerate(frames, first))
            return
        try:
            yield from self._restorer.process(
                frames,
                details=True,
                interlaced=self.by_field,
                first=first,
                wanted=wanted,
                survey=True,
                borrow=True,
            )
        except (FrameError, EngineError) as error:
            raise type(error)(f"{self._source.path}: {error}") from error

    def _cuts(self, start: int) -> dict[int, Span]:
        """A span for each cut after `start`, by its first frame."""
        # The search remembers a shot's past, so it too needs a lead-in.
        begin, found = self._lead_in(Span(start)), []
        stamps: list[int | None] = []

        def stamped(run: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
            for frame in run:
                stamps.append(frame.pts)
                yield frame

        try:
            with closing(self._runs(begin, None)) as runs:
                for first, run in runs:
                    if self._stop and first >= self._stop:
                        break
                    frames = stamped(islice(run, self._stop and self._stop + LEAD_IN - first))
                    cuts = self._restorer.find_cuts(frames, interlaced=self.by_field, first=first)
                    found += [first, *cuts]
        except _LeadInFailed:
            return {}
        known = [stamp for stamp in stamps if stamp is not None]
        trusted = stamps == sorted(set(known))
        return {
            cut: Span(cut, None, True, stamps[cut - begin] if trusted else None)
            for cut in found
            if start < cut < (self._stop or cut + 1)
        }

    def _runs(self, begin: int, stamp: int | None) -> Generator[Run, None, None]:
        with closing(self._numbered(begin, stamp)) as frames:
            for passed, run in groupby(frames, lambda pair: bisect(self._gaps, pair[0])):
                yield max([begin, *self._gaps[:passed][-1:]]), (frame for _, frame in run)

    def _numbered(
        self, begin: int, stamp: int | None
    ) -> Generator[tuple[int, av.VideoFrame], None, None]:
        """The frames from `begin` on. Damage outside the job's range does not fail the job."""
        self._read_to = begin
        try:
            with closing(self._source.frames(begin, stamp)) as frames:
                for index, frame in enumerate(frames, begin):
                    self._read_to = index + 1
                    yield index, frame
            self._end = self._read_to
        except (MediaError, OSError) as error:
            if self._read_to < self._first:
                raise _LeadInFailed(error) from error
            if self._stop is None or self._read_to < self._stop:
                raise
