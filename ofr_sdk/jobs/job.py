"""One film, from its source to its output."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Self

import av

from ofr_sdk import __version__
from ofr_sdk.errors import MediaError, SettingError
from ofr_sdk.jobs import evidence, notes, record
from ofr_sdk.jobs.assembly import UNUSED_DECISION, Assembly
from ofr_sdk.jobs.checksums import Checksums
from ofr_sdk.jobs.destination import Destination
from ofr_sdk.jobs.history import history_of, records_beside
from ofr_sdk.jobs.holdings import Holding, holdings_at
from ofr_sdk.jobs.opening import open_source, sign
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.origin import origin_of
from ofr_sdk.jobs.rendering import Renderer, Span
from ofr_sdk.jobs.request import Request
from ofr_sdk.jobs.restoring import Restoring
from ofr_sdk.jobs.reuse import Reuse
from ofr_sdk.jobs.sidecars import COMPARISON, MASKS
from ofr_sdk.jobs.viewing import viewing_of
from ofr_sdk.jobs.workspace import Part, Workspace
from ofr_sdk.jobs.writer import PICTURE, PartWriter, Products
from ofr_sdk.media.writing.encoding import plan
from ofr_sdk.pipeline.tasks import Inline

Progress = Callable[[int, int | None], object]

PREVIEW_BYTES = 2**30
"""A frame range of a larger source does not wait for all of it to be hashed."""

log = logging.getLogger(__name__)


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

    @property
    def sound(self) -> tuple[Path, ...]:
        """The files of sound that are added to the output."""
        return tuple(self._source.sound_files) if self._destination.container else ()

    def _plan(self, output: Path) -> None:
        source, options, restorer = self._source, self._options, self._restorer
        self._first, self._stop = options.frames
        self._renderer = Renderer(restorer, source, options)
        destination = self._destination = Destination(output, source, options.codec)
        sign(source, restorer)
        viewing = viewing_of(restorer, source, options, has_times=bool(destination.container))
        encoding, losses = plan(destination.codec, source.reel, output, viewing)
        encodings = {PICTURE: encoding}
        if options.masks:
            encodings[MASKS] = evidence.mask_encoding(source.reel, output)
        if options.side_by_side:
            encodings[COMPARISON] = evidence.comparison_encoding(source.reel, output)
        self._products = Products(destination, encodings, options.report, self._first)
        checksums = Checksums(restorer.threads)
        origin = self._origin = origin_of(source, checksums)
        settings = record.settings(restorer, options)
        self._request = Request(
            origin, restorer.engine, settings, checksums, restorer.decisions, restorer.matte
        )
        identity = {
            "source": origin.outline,
            "engine": record.engine(restorer) | {"name": None, "path": None},  # mere labels
            "settings": settings,
            "matte": restorer.matte and restorer.matte.signature,
            "versions": [__version__, av.__version__],  # PyAV's decides the encoders' headers
        }
        self._work = Workspace(destination, identity, checksums)
        self._assembly = Assembly(self._work, self._request, self._products, options.overwrite)
        self._notes = source.notes + losses + notes.header_losses(source, encoding)
        self._notes += self._checked_marks()
        if destination.container:
            self._notes += self._assembly.notes
        else:
            self._notes += notes.sequence_losses(source, destination.codec)

    def _checked_marks(self) -> list[str]:
        """Raise if the decisions or the matte are another film's. Returns notes on any doubt."""
        source, decisions, matte = self._source, self._restorer.decisions, self._restorer.matte
        size, length = (source.reel.height, source.reel.width), source.expected
        exact = length if source.sequence else None
        decisions.check_fit(size, exact)
        doubts: list[str] = []
        if matte:
            matte.check_fit(size, exact)
            doubts += filter(None, [matte.misfit(length)])
        try:
            decisions.check_fit(size, length)
        except SettingError as error:  # but a video's header may be wrong about its length
            doubts.append(f"{UNUSED_DECISION}: {error}")
        return doubts

    def run(self, progress: Progress | None = None) -> record.Record:
        """Do whatever is still to do, and return the record."""
        was_stopped = self._work.root.exists()
        with self._work.held():
            if was_stopped and not self._options.overwrite and (done := self.finished()):
                self._work.discard()  # all that was left to do
                return done.record
            try:
                return self._finish(progress)
            finally:
                if not self._source.files:  # a pipe's work can never be taken up again
                    self._work.discard()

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
        """Divide what is left of the job into spans of `length` frames or more."""
        with self._work.held("divide"):
            self._check()
            self._work.open(self._origin)
            self._reuse()
            with self._hashing():
                stop = self._first + (self._total or 0)
                return self._renderer.spans(self._saved_to(), stop, length)

    def restore(self, span: Span) -> None:
        """Add the span's missing parts to the workspace."""
        with self._work.held(str(span.start)):
            self._restore(span, None)

    def _finish(self, progress: Progress | None) -> record.Record:
        source, origin, work = self._source, self._origin, self._work
        earlier = self._check()
        work.open(origin)
        self._announce()
        self._reuse()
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
            | record.marks(self._restorer)
            | {"history": history}
        )
        if self._request.settings["frames"] == [0, None]:
            work.discard_others()
        work.discard()
        return made

    def _restore(self, span: Span, progress: Progress | None) -> None:
        rest = span
        while span.stop is None or rest.start < span.stop:
            part = self._work.part(rest.start)
            if part:
                self._report(progress, part.stop)
            else:
                # Told where to stop, the restorer does not work ahead on frames that are saved.
                stops = filter(None, (span.stop, self._work.next_start(rest.start)))
                part = self._restore_missing(replace(rest, stop=min(stops, default=None)), progress)
            if not part or part.last:
                return
            rest = Span(part.stop, span.stop, part.before_cut, part.next_stamp)

    def _reuse(self) -> None:
        if self._options.overwrite:
            engine = record.engine(self._restorer)
            Reuse(self._work, self._request, self._products, engine).take_over()

    def _saved_to(self) -> int:
        """The first frame that has still to be restored."""
        return max((part.stop for part in self._work.parts(self._first)), default=self._first)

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
        if self._renderer.by_field:
            log.info("%s: it is interlaced, and is restored by field", path)
        if self._work.has_other_work():
            log.info("%s: unfinished work on another source or other settings is not used", path)
        if (done := self._saved_to()) > self._first:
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

    def _restore_missing(self, span: Span, progress: Progress | None) -> Part | None:
        """Restore up to the span's end, or to a part that is saved. Returns the last new part."""
        source, renderer, restorer = self._source, self._renderer, self._restorer
        watch, index = renderer.watch(for_times=not self._destination.container), None
        with (
            PartWriter(self._work, source, self._products, restorer.threads) as writer,
            closing(renderer.frames(span, watch, self._products.need_previews)) as frames,
        ):
            for restored, before in frames:
                index = restored.index
                if index > span.start and renderer.can_stop_before(restored):
                    writer.end_part(record.engine(restorer), watch.notes, before_cut=restored.cut)
                    if self._work.part(index):
                        break
                writer.add(restored, before)
                self._report(progress, index + 1)
            else:
                if index is not None:
                    writer.end_part(record.engine(restorer), watch.notes, renderer.is_last(index))
        # A later span may lie past the end, if the source's header promised too many frames.
        if span.start == self._first and not writer.last_part:
            raise MediaError(f"{source.path}: it ends before frame {span.start}")
        return writer.last_part

    @property
    def _total(self) -> int | None:
        ends = [end for end in (self._source.expected, self._stop) if end is not None]
        return min(ends) - self._first if ends else None

    def _report(self, progress: Progress | None, reached: int) -> None:
        if progress:
            done = reached - self._first
            progress(done, self._total and max(self._total, done))
