"""Taking a caller's frames in: what counts as one, and holding a stream to one size and format."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from ofr_sdk.backends.requirements import require_gpu
from ofr_sdk.errors import FrameError
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.samples import SamplePicture
from ofr_sdk.results import Restored


class Scheduling(Protocol):
    """A way to put one stream of pictures through an engine."""

    delay: int

    def push(self, picture: SamplePicture) -> list[Restored]:
        """Add a picture, and return the frames that are ready."""

    def flush(self) -> Iterable[Restored]:
        """The rest."""

    def close(self) -> None:
        """Drop the stream."""


class Copier:
    """The scheduling of a restorer whose strengths are all 0."""

    delay = 0

    def __init__(self, first: int) -> None:
        self._index = first - 1

    def push(self, picture: SamplePicture) -> list[Restored]:
        self._index += 1
        return [Restored(picture.edited(), self._index)]

    def flush(self) -> Iterable[Restored]:
        return ()

    def close(self) -> None:
        """It holds nothing."""


class Stream:
    """One stream of a restorer. Its first frame settles the size, the format and the fields."""

    def __init__(
        self,
        scheduler: Callable[[bool], Scheduling],
        by_field: bool | None,
        pushed: bool,
        first: int,
        wanted: range,
        host_only: bool = False,
    ) -> None:
        self.pushed = pushed
        """Whether the caller feeds it, rather than `process`."""
        self.open = True
        self.count = 0
        self.owed = len(wanted)
        """The wanted frames that are not yet ready."""
        self.ready: list[Restored] = []
        self._new_scheduler, self._by_field = scheduler, by_field
        self._scheduler: Scheduling = Copier(first)
        self._first, self._wanted = first, wanted
        self._form, self._host_only = "", host_only

    def push(self, frame: Any, borrow: bool = False) -> None:
        """Add a frame. Raises FrameError, with its number, if it does not belong."""
        try:
            picture = _picture(frame, borrow, self._host_only)
            if self.count and picture.describe() != self._form:
                raise FrameError(
                    f"{picture.describe()} follows {self._form}; a stream keeps one size and format"
                )
        except FrameError as error:
            raise FrameError(f"frame {self._first + self.count}: {error}") from None
        if not self.count:
            self._form = picture.describe()
            flagged = getattr(frame, "interlaced_frame", False)
            by_field = flagged if self._by_field is None else self._by_field
            self._scheduler = self._new_scheduler(by_field)
        self.count += 1
        done = [item for item in self._scheduler.push(picture) if item.index in self._wanted]
        self.ready += done
        self.owed -= len(done)

    def rest(self) -> Iterator[Restored]:
        """End the stream, and yield all that has not been taken."""
        yield from self.ready
        yield from (item for item in self._scheduler.flush() if item.index in self._wanted)

    def close(self) -> None:
        self._scheduler.close()


def frames_of(source: Any) -> Iterable[Any]:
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
        from ofr_sdk.media.reading import decoding

        return decoding.frames_of(source)
    return source if isinstance(source, Iterable) else [source]


def _picture(frame: Any, borrow: bool, host_only: bool) -> SamplePicture:
    if not hasattr(frame, "__cuda_array_interface__"):
        return picture_of(frame, borrow)
    if host_only:
        raise FrameError("stabilise resamples on the host, so give it NumPy or PyAV frames")
    require_gpu("a frame on the GPU")
    from ofr_sdk.backends.cuda.frames import CudaPicture

    return CudaPicture(frame)
