"""One film, from its source to its output."""

from __future__ import annotations

import logging
from bisect import bisect
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from threading import Event
from typing import Self

import av
import numpy as np

from ofr_sdk import __version__
from ofr_sdk.errors import EngineError, FrameError, MediaError
from ofr_sdk.jobs import evidence, notes, record
from ofr_sdk.jobs.assembly import Assembly
from ofr_sdk.jobs.checksums import Checksums
from ofr_sdk.jobs.destination import Destination
from ofr_sdk.jobs.history import history_of, records_beside
from ofr_sdk.jobs.holdings import Holding, holdings_at
from ofr_sdk.jobs.opening import open_source
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.origin import Origin
from ofr_sdk.jobs.request import Request
from ofr_sdk.jobs.restoring import Restoring
from ofr_sdk.jobs.sidecars import COMPARISON, MASKS
from ofr_sdk.jobs.workspace import Workspace
from ofr_sdk.jobs.writer import PICTURE, PartWriter, Products
from ofr_sdk.media.writing.encoding import plan
from ofr_sdk.pipeline.tasks import Inline
from ofr_sdk.results import Restored

Progress = Callable[[int, int | None], object]

COPY_PART = 240
"""With restoration off no frame depends on another, so work is saved after this many."""
PREVIEW_BYTES = 2**30
"""A frame range of a larger source does not wait for all of it to be hashed."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Span:
    """Frames from one cut up to a later one, which any worker can restore alone."""

    start: int
    stop: int | None = None
    stamp: int | None = None
    """The first frame's timestamp, if it is known."""


class Job:
    """The restoration of one film into one output.

    Making one checks the source and the options, and writes nothing. `run` does all the work. A
    batch that holds the output's lock may share it out, by `spans`, `restore` and `complete`.
    """

    def __init__(self, restorer: Restoring, source: Path, output: Path, options: Options) -> None:
        self._restorer, self._options = restorer, options
        self._source = open_source(source, options, restorer.threads)
        try:
            self._plan(output)
        except BaseException:
            self._source.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._source.close()

    def _plan(self, output: Path) -> None:
        source, options, restorer = self._source, self._options, self._restorer
        self._first, self._stop = options.frames
        self._by_field = (
            source.reel.interlaced if restorer.interlaced is None else restorer.interlaced
        )
        destination = self._destination = Destination(output, source, options.codec)
        encoding, losses = plan(destination.codec, source.reel, output)
        encodings = {PICTURE: encoding}
        if options.masks:
            encodings[MASKS] = evidence.mask_encoding(source.reel, output)
        if options.side_by_side:
            encodings[COMPARISON] = evidence.comparison_encoding(source.reel, output)
        self._products = Products(destination, encodings, options.report)
        checksums = Checksums(restorer.threads)
        origin = self._origin = Origin(source, checksums)
        settings = record.settings(restorer, options)
        self._request = Request(origin, restorer.engine, settings, checksums)
        identity = {
            "source": origin.outline,
            "engine": record.engine(restorer) | {"name": None, "path": None},  # mere labels
            "settings": settings,
            "versions": [__version__, av.__version__],  # PyAV's decides the encoders' headers
        }
        self._work = Workspace(destination, identity, checksums)
        self._assembly = Assembly(self._work, self._request, self._products, options.overwrite)
        self._notes = source.notes + losses + notes.header_losses(source, destination.codec)
        if destination.container:
            self._notes += self._assembly.notes
        else:
            self._notes += notes.sequence_losses(source, destination.codec)

    def run(self, progress: Progress | None = None) -> record.Record:
        """Do whatever is still to do, and return the record."""
        was_stopped = self._work.root.exists()
        with self._work.held():
            if was_stopped and not self._options.overwrite and (done := self.finished()):
                self._work.discard()  # all that was left to do
                return done.record
            return self._finish(progress)

    def complete(
        self, stated: Collection[str] | None = None, delegated: bool = False
    ) -> tuple[record.Record, bool]:
        """As `run`, but leave a finished output alone. Returns the record, and whether it is new.

        `stated` is as for `finished`. `delegated` means that the caller's batch holds the lock.
        """
        if not self._work.root.exists() and (done := self.finished(stated)):
            return done.record, False  # with no lock, so that the disk may be read-only
        with self._work.held("finish" if delegated else None):
            if done := self.finished(stated):
                self._work.discard()
                return done.record, False
            return self._finish(None), True

    def finished(self, stated: Collection[str] | None = None) -> Holding | None:
        """The output, if it is there, whole, and made from this source, engine and settings.

        With `stated`, the names of the settings that the user gave, an earlier release of the same
        shipped engine will do.
        """
        destination, request = self._destination, self._request
        first = destination.name(self._first) if destination.has_frame(self._first) else None
        for holding in holdings_at(destination, self._origin, request.checksums):
            if first in holding.files and not request.difference(holding, stated):
                return holding
        return None

    def spans(self, length: int) -> list[Span]:
        """Divide what is left of the job at cuts, into spans of `length` frames or more."""
        with self._work.held("divide"):
            self._check()
            self._work.open(self._origin)
            with self._hashing():
                return self._divide(length)

    def restore(self, span: Span) -> None:
        """Add the span's missing shots to the workspace."""
        with self._work.held(str(span.start)):
            self._restore(span, None)

    def _finish(self, progress: Progress | None) -> record.Record:
        source, origin, work = self._source, self._origin, self._work
        earlier = self._check()
        work.open(origin)
        self._announce()
        with self._hashing():
            self._restore(Span(self._first), progress)
        if (changed := origin.has_other_bytes()) or origin.was_written():
            if changed:
                work.discard()
            raise MediaError(f"{source.path}: it changed while it was being restored")
        history, doubts = history_of(origin, earlier, self._request.checksums)
        for note in doubts:
            log.warning("%s: %s", source.path, note)
        made = self._assembly.finish(
            record.heading()
            | {"source": origin.described(), "output": None, "engine": None}
            | {"settings": self._request.settings, "notes": self._notes + doubts}
            | {"history": history}
        )
        if self._request.settings["frames"] == [0, None]:
            work.discard_others()
        work.discard()
        return made

    def _divide(self, length: int) -> list[Span]:
        start = max((part.stop for part in self._work.parts(self._first)), default=self._first)
        left = (self._total or 0) + self._first - start
        if self._restorer.strengths.off or self._restorer.as_published or left < 2 * length:
            return []
        stamps: list[int | None] = []

        def pictures(run: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
            for frame in run:
                stamps.append(frame.pts)
                yield frame

        starts = [start]
        with closing(self._runs(Span(start))) as runs:
            for first, run in runs:
                cuts = self._restorer.find_cuts(pictures(run), interlaced=self._by_field)
                for cut in first, *(first + cut for cut in cuts):
                    if cut - starts[-1] >= length:
                        starts.append(cut)
        trusted = len(set(stamps) - {None}) == len(stamps) and stamps == sorted(stamps)  # type: ignore[type-var]
        return [
            Span(first, stop, stamps[first - start] if trusted else None)
            for first, stop in zip(starts, [*starts[1:], None], strict=True)
        ]

    def _restore(self, span: Span, progress: Progress | None) -> None:
        at: int | None = span.start
        while at is not None and (span.stop is None or at < span.stop):
            if part := self._work.part(at):
                at = None if part.last else part.stop
                self._report(progress, part.stop)
            else:
                at = self._restore_missing(
                    span if at == span.start else Span(at, span.stop), progress
                )

    def _check(self) -> list[Holding]:
        """Raise now what would be raised at the end. Returns the source's own records."""
        if not self._destination.has_frame(self._first):
            raise MediaError(f"{self._source.path}: it ends before frame {self._first}")
        earlier = records_beside(self._source)
        self._assembly.check()
        if self._stop is None:
            self._source.check_whole()
        return earlier

    def _announce(self) -> None:
        path = self._source.path
        for note in self._notes:
            log.warning("%s: %s", path, note)
        if self._by_field:
            log.info("%s: it is interlaced, and is restored by field", path)
        if self._work.has_other_work():
            log.info("%s: unfinished work on another source or other settings is not used", path)
        if done := max((part.stop for part in self._work.parts(self._first)), default=0):
            log.info("%s: resuming at frame %d", path, done)

    @contextmanager
    def _hashing(self) -> Iterator[None]:
        """Take the source's checksum meanwhile, and wait for it at the end."""
        if (self._first, self._stop) != (0, None) and self._origin.bytes > PREVIEW_BYTES:
            yield
            return
        stop = Event()
        with ThreadPoolExecutor(1) if self._restorer.threads > 1 else Inline() as pool:
            try:
                hashed = pool.submit(self._work.hash_source, self._origin, stop)
                yield
                hashed.result()
            finally:
                stop.set()

    def _restore_missing(self, span: Span, progress: Progress | None) -> int | None:
        """Restore up to the first cut at which work can stop. Returns it, or None at the end."""
        source, threads = self._source, self._restorer.threads
        watch, index = notes.FieldWatch(source.reel), None
        with (
            PartWriter(self._work, source, self._products, threads) as writer,
            closing(self._restored(span, watch)) as frames,
        ):
            for restored, before in frames:
                index = restored.index
                copied = self._restorer.strengths.off and index % COPY_PART == 0
                if index > span.start and (restored.cut or copied):
                    writer.end_part(record.engine(self._restorer), list(watch.notes), last=False)
                    if index >= (span.stop or index + 1) or self._work.part(index):
                        return index
                writer.add(restored, before)
                self._report(progress, index + 1)
            if index is None:
                raise MediaError(f"{source.path}: it ends before frame {span.start}")
            writer.end_part(record.engine(self._restorer), watch.notes, last=True)
        return None

    def _restored(
        self, span: Span, watch: notes.FieldWatch
    ) -> Generator[tuple[Restored, np.ndarray | None], None, None]:
        """Each restored frame, numbered within the source, and the preview of what it was."""
        source, off = self._source, self._restorer.strengths.off
        previews: deque[np.ndarray | None] = deque()
        watching = not (self._by_field or self._options.fields)

        def observed(run: Iterator[av.VideoFrame], first: int) -> Iterator[av.VideoFrame]:
            for index, frame in enumerate(run, first):
                if watching and (note := watch.look(frame, index)):
                    log.warning("%s: %s", source.path, note)
                wanted = self._products.need_previews
                previews.append(evidence.preview(frame, source.reel) if wanted else None)
                yield frame

        with closing(self._runs(span)) as runs:
            for first, run in runs:
                frames = observed(run, first)
                if off:
                    results = (Restored(frame, index) for index, frame in enumerate(frames))
                else:
                    results = self._restorer.process(
                        frames, details=True, interlaced=self._by_field
                    )
                opens_shot = first > self._first and (first in source.gaps or not off)
                try:
                    with closing(results):
                        for result in results:
                            cut = result.cut or (opens_shot and not result.index)
                            yield (
                                replace(result, index=first + result.index, cut=cut),
                                previews.popleft(),
                            )
                except (FrameError, EngineError) as error:
                    counted = f"counting from frame {first}, " if first else ""
                    raise type(error)(f"{source.path}: {counted}{error}") from error

    def _runs(self, span: Span) -> Generator[tuple[int, Iterator[av.VideoFrame]], None, None]:
        """The frames from the span's start to the job's end, in runs that no gap breaks."""
        gaps = sorted(self._source.gaps)
        with closing(self._source.frames(span.start, span.stamp)) as frames:
            count = None if self._stop is None else self._stop - span.start
            numbered = enumerate(islice(frames, count), span.start)
            for passed, run in groupby(numbered, lambda pair: bisect(gaps, pair[0])):
                yield max([span.start, *gaps[:passed][-1:]]), (frame for _, frame in run)

    @property
    def _total(self) -> int | None:
        ends = [end for end in (self._source.expected, self._stop) if end is not None]
        return min(ends) - self._first if ends else None

    def _report(self, progress: Progress | None, reached: int) -> None:
        if progress:
            done = reached - self._first
            progress(done, self._total and max(self._total, done))
