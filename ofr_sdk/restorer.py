"""The front door: frames in, restored frames out."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2

from ofr_sdk.backends import open_runner
from ofr_sdk.decisions import Decisions, changed_frames
from ofr_sdk.decisions.entries import STRENGTHS
from ofr_sdk.decisions.model import Given
from ofr_sdk.engine import Engine
from ofr_sdk.errors import FrameError, OfrError, SettingError
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.view import parse_area
from ofr_sdk.pipeline.scheduler import EVERY_FRAME, Scheduler, find_cuts
from ofr_sdk.pipeline.stream import Copier, Scheduling, Stream, frames_of
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths, strength

if TYPE_CHECKING:
    from ofr_sdk.backends.base import Runner
    from ofr_sdk.media.reading.matte import Matte


def usable_cores() -> int:
    """The cores that this process may use, under its affinity and its container's quota."""
    return cv2.getNumberOfCPUs()


class Restorer:
    """Restores one stream of frames at a time. Use it from one thread at a time.

    Frames are NumPy arrays, (H, W) or RGB (H, W, 3) of uint8, uint16 or float in 0..1, or
    `av.VideoFrame`s. They come out in the type, format and timing that they went in, and the
    result never depends on how the input was split. Each is copied, so its buffer may be reused.

    Args:
        engine: A `.ofr` path, a shipped name or an `Engine`. Omitted: the default.
        backend: "auto", "cpu", "cuda", "tensorrt" or "tensorrt-rtx".
        device: The GPU's index.
        dirt, scratch, flicker, grain: How much of each to remove, from 0 to 1. By default, as the
            engine says.
        area: The picture within the frame: "auto", "full" or (x, y, width, height). Samples
            outside it are copied, and have no say in any estimate.
        stabilise: How much gate weave to remove, from 0 to 1. It resamples every pixel.
        decisions: A person's decisions about the film: a `Decisions`, or the path of its file.
        matte: A scanner's matte of the film's dirt: an image sequence, a video, or "alpha".
        as_published: Run the authors' own windows on RGB, with none of this package's scheduling.
        interlaced: Whether to restore by field. By default, as the first frame is flagged.
        threads: CPU threads. By default, all usable cores.
    """

    def __init__(
        self,
        engine: Engine | str | os.PathLike[str] | None = None,
        *,
        backend: str = "auto",
        device: int = 0,
        dirt: float | None = None,
        scratch: float | None = None,
        flicker: float | None = None,
        grain: float | None = None,
        area: str | Sequence[int] = "auto",
        stabilise: float = 0.0,
        decisions: Given = None,
        matte: str | os.PathLike[str] | None = None,
        as_published: bool = False,
        interlaced: bool | None = None,
        threads: int | None = None,
    ) -> None:
        given = {"dirt": dirt, "scratch": scratch, "flicker": flicker, "grain": grain}
        chosen = {name: value for name, value in given.items() if value is not None}
        self.area = parse_area(area)
        self.stabilise = strength("stabilise", stabilise)
        plain = Strengths(**chosen) == Strengths() and isinstance(self.area, str) and not stabilise
        if as_published and not plain:
            raise SettingError(
                "as_published gives the authors' output: it takes no strengths, area or stabilise"
            )
        self.matte: Matte | None = None
        if matte is not None:
            from ofr_sdk.media.reading import matte as mattes

            self.matte = mattes.Matte(matte)
        if as_published and self.matte:
            raise SettingError("as_published gives the authors' output, so it takes no matte")
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise SettingError(f"threads must be a whole number from 1 up, not {threads!r}")
        self.engine = Engine.load(engine)
        self.strengths = replace(self.engine.manifest.traits.strengths, **chosen)
        self.as_published, self.interlaced = as_published, interlaced
        self.decide(decisions)
        self.threads = threads or usable_cores()
        self._backend, self._device = backend, device
        self._stream: Stream | None = None
        self._runner: Runner | None = None
        self._process = os.getpid()
        # Faults in the back end or the settings show now. A plain copy need not load either.
        if not self.copies or backend != "auto":
            self._new_scheduler(False)

    @property
    def runner(self) -> Runner:
        """The engine, loaded on its device. `runner.name` is the back end that was chosen."""
        self._notice_fork()
        if self._runner is None:
            self._runner = open_runner(self.engine, self._backend, self._device, self.threads)
        return self._runner

    @property
    def copies(self) -> bool:
        """Whether every frame comes out as it went in, with no engine loaded."""
        decided = self.decisions.marks_repairs or self.decisions.turns_on(*STRENGTHS, "stabilise")
        return self.strengths.off and not (self.stabilise or self.matte or decided)

    @property
    def delay(self) -> int:
        """A frame comes out before this many more have gone in."""
        return self._new_scheduler(False).delay

    def decide(self, decisions: Given) -> None:
        """Take other decisions, or none, for the streams that begin from now on."""
        loaded = Decisions.load(decisions)
        if self.as_published and changed_frames(Decisions(), loaded):
            raise SettingError("as_published gives the authors' output, so it takes no decisions")
        self.decisions = loaded

    def settings(self) -> dict[str, Any]:
        """All that shapes the restored frames, but for the engine, as data for JSON.

        The decisions are given by their checksum.
        """
        area = self.area if isinstance(self.area, str) else list(self.area)
        how = {"area": area, "as_published": self.as_published, "interlaced": self.interlaced}
        marks = {"decisions": self.decisions.digest, "matte": self.matte and self.matte.name}
        return asdict(self.strengths) | how | {"stabilise": self.stabilise} | marks

    def process(
        self,
        stream: Any,
        *,
        details: bool = False,
        interlaced: bool | None = None,
        first: int = 0,
        wanted: tuple[int, int | None] = (0, None),
        survey: bool = False,
        borrow: bool = False,
    ) -> Generator[Any, None, None]:
        """Lazily yield one restored frame for each frame in.

        `stream` is an iterable of frames, or a PyAV container or video stream. With `details`,
        each item is a `Restored`: the frame with its masks, cut and statistics. `interlaced`
        overrides the restorer's setting for this stream. Raises FrameError for a bad frame.

        For part of a film, `first` is the number of the stream's first frame, and `wanted` the
        first frame to yield and the one to stop before. The others are only context. With every
        strength at 0 frames are just copied, unless `survey` asks for cuts, repeats and areas.
        `borrow` spares the copy of each frame, if the caller never writes to one that it has given.
        """
        self._notice_fork()
        if self._stream and self._stream.pushed and self._stream.open and self._stream.count:
            raise OfrError("pushed frames are still waiting; call flush() or reset() first")
        start, stop = wanted[0], sys.maxsize if wanted[1] is None else wanted[1]
        run = self._begin(False, interlaced, first, range(max(first, start), stop), survey)
        try:
            for frame in frames_of(stream):
                run.push(frame, borrow)
                while run.ready:
                    yield _shown(run.ready.pop(0), details)
                if not run.owed:
                    return
                self._check_current(run)
            for item in run.rest():
                yield _shown(item, details)
                if item.index + 1 < min(first + run.count, stop):
                    self._check_current(run)
        finally:
            if self._stream is run:
                self.reset()

    def push(self, frames: Any, *, details: bool = False) -> list[Any]:
        """Add a frame, or an iterable of them, and return the restored frames that are now ready.

        After a FrameError, `flush` still returns the good frames before the bad one, and the next
        `push` begins a new stream.
        """
        self._notice_fork()
        run = self._stream
        if not (run and run.pushed and run.open):
            run = self._begin(pushed=True)
        try:
            for frame in frames_of(frames):
                run.push(frame)
        except FrameError:
            run.open = False
            raise
        except BaseException:
            self.reset()
            raise
        done, run.ready = run.ready, []
        return [_shown(item, details) for item in done]

    def flush(self, *, details: bool = False) -> list[Any]:
        """Return the rest of the pushed frames. The restorer is then ready for a new stream."""
        self._notice_fork()
        run = self._stream
        try:
            if not (run and run.pushed):
                return []
            return [_shown(item, details) for item in run.rest()]
        finally:
            self.reset()

    def restore_file(
        self,
        source: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        progress: Callable[[int, int | None], object] | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Restore a video file or an image sequence as `ofr restore` does, and return its record.

        `progress(done, total)` is called for each frame; `total` is None if the source does not
        say. `options` are the fields of `ofr_sdk.jobs.options.Options`. Raises MediaError if the
        film cannot be read or written whole.
        """
        from ofr_sdk.jobs.job import Job
        from ofr_sdk.jobs.options import Options

        if Path(output) == Path("-"):
            from ofr_sdk.jobs.pipe import restore_to_pipe

            return restore_to_pipe(self, Path(source), Options(**options), progress)
        with Job(self, Path(source), Path(output), Options(**options)) as job:
            return job.run(progress)

    def find_cuts(self, stream: Any, *, interlaced: bool = False, first: int = 0) -> Iterator[int]:
        """Yield the number of each frame that `process` would call a cut, and restore nothing."""
        pictures = map(picture_of, frames_of(stream))
        traits = self.engine.manifest.traits
        return find_cuts(pictures, traits, self.area, interlaced, self.decisions, first)

    def reset(self) -> None:
        """Drop the current stream and any frames still in it."""
        run, self._stream = self._stream, None
        if run:
            run.close()

    def _begin(
        self,
        pushed: bool,
        interlaced: bool | None = None,
        first: int = 0,
        wanted: range = EVERY_FRAME,
        survey: bool = False,
    ) -> Stream:
        self.reset()
        copies = self.copies and not survey

        def scheduler(by_field: bool) -> Scheduling:
            return Copier(first) if copies else self._new_scheduler(by_field, first, wanted)

        by_field = self.interlaced if interlaced is None else interlaced
        steadies = self.stabilise > 0 or self.decisions.turns_on("stabilise")
        self._stream = Stream(scheduler, by_field, pushed, first, wanted, steadies)
        return self._stream

    def _notice_fork(self) -> None:
        """A forked child has none of the threads of its parent's runner and stream."""
        if self._process != os.getpid():
            # They are never freed, since that would wait for those threads.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._runner, self._stream)))
            self._runner, self._stream, self._process = None, None, os.getpid()

    def _check_current(self, run: Stream) -> None:
        if self._stream is not run:
            raise OfrError("this stream was abandoned when the restorer began another")

    def _new_scheduler(
        self, by_field: bool, first: int = 0, wanted: range = EVERY_FRAME
    ) -> Scheduling:
        if self.as_published:
            from ofr_sdk.pipeline.published import PublishedScheduler

            return PublishedScheduler(self.runner, first)
        return Scheduler(
            self.runner,
            self.strengths,
            self.threads,
            area=self.area,
            stabilise=self.stabilise,
            decisions=self.decisions,
            matte=self.matte,
            by_field=by_field,
            first=first,
            wanted=wanted,
        )


def _shown(item: Restored, details: bool) -> Any:
    return item if details else item.frame
