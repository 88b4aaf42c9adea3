"""What a job needs of its input, be that a video file or an image sequence."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media.reel import BOTTOM_FIRST, PROGRESSIVE, TOP_FIRST, Reel
from ofr_sdk.pictures.video import BT709, BT2020, SMPTE170M

if TYPE_CHECKING:
    from ofr_sdk.media.reading.sequences import ImageSequence

MATRIX_TAGS = {"bt601": SMPTE170M, "bt709": BT709, "bt2020": BT2020}
FIELD_ORDERS = {"progressive": PROGRESSIVE, "tff": TOP_FIRST, "bff": BOTTOM_FIRST}


class Source(ABC):
    """A film to be read. It is checked as far as it can be when it is opened."""

    path: Path
    reel: Reel
    expected: int | None
    """The number of frames, if only as a header claims it."""
    tags: dict[str, str]
    notes: list[str]
    """What was assumed or found, for the user to read."""
    sound_files: Sequence[Path] = ()
    """Files beside the picture's own, whose sound goes into the output."""
    sequence: ImageSequence | None = None
    gaps: frozenset[int] = frozenset()
    """The frames that follow missing ones."""
    start = Fraction(0)
    """The first frame's time, in seconds."""
    extras: Sequence[str] = ()
    """What a sequence's files hold that only an output of their own format keeps."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self._threads = path, threads
        self.notes, self.tags = [], {}
        self.findings: dict[int, str] = {}
        """Notes that arise in reading, each under its frame's number."""

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """The picture's files, in order."""

    @abstractmethod
    def _decoded(self, start: int, stamp: int | None) -> Generator[av.VideoFrame, None, None]: ...

    @abstractmethod
    def _name(self, index: int) -> str:
        """How messages name a frame."""

    @abstractmethod
    def samples(self, count: int) -> Iterator[av.VideoFrame]:
        """Up to `count` frames from all through the film, in order; the same ones each time."""

    @abstractmethod
    def check_whole(self) -> None:
        """Raise now, if it is already plain that the end cannot be reached."""

    @abstractmethod
    def close(self) -> None: ...

    def frames(
        self, start: int = 0, stamp: int | None = None
    ) -> Generator[av.VideoFrame, None, None]:
        """Frames from number `start` on, all as `reel` describes them, or a MediaError.

        `stamp` is that frame's timestamp, to within half a frame, which saves counting up to it.
        """
        with closing(self._decoded(start, stamp)) as frames:
            for index, frame in enumerate(frames, start):
                yield self._conformed(frame, index)

    def override(self, matrix: str | None, fields: str | None) -> None:
        """Take the user's word over the file's."""
        if matrix and self.reel.layout.family == "yuv":
            colour = replace(self.reel.colour, colorspace=MATRIX_TAGS[matrix])
            self.reel = replace(self.reel, colour=colour)
        if fields:
            self.reel = replace(self.reel, field_order=FIELD_ORDERS[fields])

    def signature(self) -> str:
        """Changes whenever the files do, and costs no reading."""
        digest = hashlib.sha256()
        for path in self.files + self.newcomers():
            stat = path.stat()
            digest.update(
                ascii((path.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()
            )
        return digest.hexdigest()

    def newcomers(self) -> list[Path]:
        """Files of the source that have appeared since it was opened."""
        return []

    def _conformed(self, frame: av.VideoFrame, index: int) -> av.VideoFrame:
        reel = self.reel
        if (frame.width, frame.height) != (reel.width, reel.height):
            raise MediaError(
                f"{self._name(index)} is {frame.width}x{frame.height} "
                f"where {reel.width}x{reel.height} was expected"
            )
        if frame.format.name != reel.format:
            raise MediaError(
                f"{self._name(index)} is {frame.format.name} where {reel.format} was expected"
            )
        reel.colour.tag(frame)
        return frame
