"""The front door: frames in, restored frames out."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ofr_sdk.backends import open_runner
from ofr_sdk.engine import Engine
from ofr_sdk.errors import FrameError, OfrError, SettingError
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.fields import FieldPicture, unfold
from ofr_sdk.pipeline.scheduler import Scheduler
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths

if TYPE_CHECKING:
    from ofr_sdk.backends.base import Runner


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
        dirt, scratch, flicker, grain: How much of each to remove, from 0 to 1.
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
        dirt: float = 1.0,
        scratch: float = 1.0,
        flicker: float = 1.0,
        grain: float = 1.0,
        as_published: bool = False,
        interlaced: bool | None = None,
        threads: int | None = None,
    ) -> None:
        self.strengths = Strengths(dirt, scratch, flicker, grain)
        if as_published and set(astuple(self.strengths)) != {1}:
            raise SettingError("as_published gives the authors' output, so it takes no strengths")
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise SettingError(f"threads must be a whole number from 1 up, not {threads!r}")
        self.engine = Engine.load(engine)
        self.as_published, self.interlaced = as_published, interlaced
        self.threads = threads or usable_cores()
        self._backend, self._device = backend, device
        self._stream: _Stream | None = None
        # Faults in the back end or the settings show now. A plain copy need not load either.
        if not self.strengths.off or backend != "auto":
            self._new_scheduler()

    @cached_property
    def runner(self) -> Runner:
        """The engine, loaded on its device. `runner.name` is the back end that was chosen."""
        return open_runner(self.engine, self._backend, self._device, self.threads)

    def process(
        self, stream: Any, *, details: bool = False, interlaced: bool | None = None
    ) -> Generator[Any, None, None]:
        """Lazily yield one restored frame for each frame in.

        `stream` is an iterable of frames, or a PyAV container or video stream. With `details`,
        each item is a `Restored`: the frame with its masks, cut and statistics. `interlaced`
        overrides the restorer's setting for this stream. Raises FrameError for a bad frame.
        """
        if self._stream and self._stream.pushed and self._stream.open and self._stream.count:
            raise OfrError("pushed frames are still waiting; call flush() or reset() first")
        run = self._begin(pushed=False, interlaced=interlaced)
        try:
            for frame in _frames(stream):
                run.push(frame)
                while run.ready:
                    yield _shown(run.ready.pop(0), details)
                self._check_current(run)
            for item in run.rest():
                yield _shown(item, details)
                if item.index + 1 < run.count:
                    self._check_current(run)
        finally:
            if self._stream is run:
                self.reset()

    def push(self, frames: Any, *, details: bool = False) -> list[Any]:
        """Add a frame, or an iterable of them, and return the restored frames that are now ready.

        After a FrameError, `flush` still returns the good frames before the bad one, and the next
        `push` begins a new stream.
        """
        run = self._stream
        if not (run and run.pushed and run.open):
            run = self._begin(pushed=True, interlaced=None)
        try:
            for frame in _frames(frames):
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

        with Job(self, Path(source), Path(output), Options(**options)) as job:
            return job.run(progress)

    def reset(self) -> None:
        """Drop the current stream and any frames still in it."""
        run, self._stream = self._stream, None
        if run:
            run.scheduler.close()

    def _begin(self, pushed: bool, interlaced: bool | None) -> _Stream:
        self.reset()
        scheduler = self._new_scheduler()
        by_field = self.interlaced if interlaced is None else interlaced
        self._stream = _Stream(scheduler, False if self.as_published else by_field, pushed)
        return self._stream

    def _check_current(self, run: _Stream) -> None:
        if self._stream is not run:
            raise OfrError("this stream was abandoned when the restorer began another")

    def _new_scheduler(self) -> Any:
        if self.as_published:
            from ofr_sdk.pipeline.published import PublishedScheduler

            return PublishedScheduler(self.runner)
        return Scheduler(self.runner, self.strengths, self.threads)


class _Stream:
    """Holds one stream's frames to the first one's size and format."""

    def __init__(self, scheduler: Any, by_field: bool | None, pushed: bool) -> None:
        self.scheduler, self.pushed = scheduler, pushed
        self.open = True
        self.count = 0
        self.ready: list[Restored] = []
        self._by_field = by_field
        self._first = ""

    def push(self, frame: Any) -> None:
        try:
            picture = picture_of(frame)
        except FrameError as error:
            raise FrameError(f"frame {self.count}: {error}") from None
        self._first = self._first or picture.describe()
        if picture.describe() != self._first:
            raise FrameError(
                f"frame {self.count}: {picture.describe()} follows {self._first}; "
                "a stream keeps one size and format"
            )
        if self._by_field is None:
            self._by_field = getattr(frame, "interlaced_frame", False)
        self.count += 1
        done = self.scheduler.push(FieldPicture(picture) if self._by_field else picture)
        self.ready += map(self._woven, done)

    def rest(self) -> Iterator[Restored]:
        yield from self.ready
        yield from map(self._woven, self.scheduler.flush())

    def _woven(self, item: Restored) -> Restored:
        if self._by_field and item.masks is not None:
            return replace(item, masks=unfold(item.masks))
        return item


def _shown(item: Restored, details: bool) -> Any:
    return item if details else item.frame


def _frames(source: Any) -> Iterable[Any]:
    """The frames of an iterable, a stack, a lone frame, or a PyAV container or stream."""
    if isinstance(source, str | bytes | os.PathLike):
        raise FrameError("expected frames, found a path; Restorer.restore_file restores files")
    if isinstance(source, np.ndarray) or hasattr(source, "__cuda_array_interface__"):
        # No film is 4 pixels wide, so such an axis holds channels, and this is no stack of greys.
        shape = source.shape
        lone = len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4)
        return [source] if lone else source
    av = sys.modules.get("av")
    if av and isinstance(source, av.container.InputContainer | av.VideoStream):
        from ofr_sdk.media.reading.decoding import frames_of

        return frames_of(source)
    return source if isinstance(source, Iterable) else [source]
