"""An image sequence as a job's source."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media import colours, orientation
from ofr_sdk.media.formats import coded
from ofr_sdk.media.formats.still import Still
from ofr_sdk.media.overlap import in_parallel
from ofr_sdk.media.reading.sequences import IMAGE_CODECS, ImageSequence, find_sequence
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reel import Colour, Reel
from ofr_sdk.media.timing import timecode_at

ASSUMED_RATE = Fraction(24)
_OWN_READERS = {"dpx": "a DPX", "cineon": "a Cineon", "tiff": "a TIFF", "exr": "an EXR"}
_MOST_NAMED = 20
_MAGIC: dict[str, tuple[bytes, ...]] = {
    ".dpx": (b"SDPX", b"XPDS"),
    ".cin": (b"\x80\x2a\x5f\xd7", b"\xd7\x5f\x2a\x80"),
    ".tif": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    ".exr": (b"\x76\x2f\x31\x01",),
    ".png": (b"\x89PNG",),
    ".jp2": (b"\0\0\0\x0cjP", b"\xff\x4f\xff\x51"),
    ".jpg": (b"\xff\xd8\xff",),
}


class SequenceSource(Source):
    """A reel of picture files. Its frames are upright, however they are stored."""

    sequence: ImageSequence

    def __init__(
        self, path: Path, threads: int = 1, rate: Fraction | None = None, allow_gaps: bool = False
    ) -> None:
        super().__init__(path, threads)
        self.sequence, others = find_sequence(path)
        self.expected, self._codec = len(self.sequence.names), self.sequence.codec
        self.notes += [f"{other.names[0]} is not part of the sequence" for other in others]
        self._check_numbers(allow_gaps)
        first = self._read(0)
        self.notes += first.notes
        self.extras = first.extras
        self.reel = self._described(first, rate)

    @property
    def files(self) -> list[Path]:
        return self.sequence.files

    def close(self) -> None:
        """No file is held open."""

    def samples(self, count: int) -> Iterator[av.VideoFrame]:
        total = len(self.sequence.names)
        for index in sorted({total * (2 * n + 1) // (2 * count) for n in range(count)}):
            yield self._conformed(self._read(index).frame, index)

    def check_whole(self) -> None:
        for path in self.files:
            _size_of(path)

    def newcomers(self) -> list[Path]:
        pattern, folder = self.sequence.pattern, self.sequence.folder
        unknown = set(os.listdir(folder)).difference(self.sequence.names)  # noqa: PTH208
        return [folder / name for name in sorted(unknown) if pattern and pattern.matches(name)]

    def _check_numbers(self, allow_gaps: bool) -> None:
        for index, (before, after) in enumerate(pairwise(self.sequence.numbers)):
            if before == after:
                first, second = self.sequence.names[index : index + 2]
                raise MediaError(f"{self.path}: {first} and {second} are both frame {after}")
        gaps = self.sequence.gaps()
        missing = ", ".join(list(gaps.values())[:_MOST_NAMED]) + " ..." * (len(gaps) > _MOST_NAMED)
        if gaps and not allow_gaps:
            raise MediaError(
                f"{self.path}: missing frame numbers {missing}; --allow-gaps treats a gap as a cut"
            )
        self.gaps = frozenset(gaps)
        if gaps:
            self.notes.append(f"missing frame numbers {missing}; each gap is treated as a cut")
        if self.sequence.step > 1:
            self.notes.append(f"the frames are numbered in steps of {self.sequence.step}")

    def _described(self, first: Still, given: Fraction | None) -> Reel:
        frame, rate = first.frame, given or first.rate or ASSUMED_RATE
        if not (given or first.rate):
            self.notes.append(f"no frame rate is stored, so {rate} fps is assumed; --fps sets it")
        shape, resolution = first.pixel_shape, first.resolution
        if orientation.is_sideways(first.orientation):
            shape, resolution = shape and 1 / shape, resolution and resolution[::-1]
        return Reel(
            frame.width,
            frame.height,
            frame.format.name,
            rate,
            1 / rate,
            colours.tagged(Colour.of(frame), first.profile, first.chromaticities),
            shape,
            timecode=timecode_at(first.timecode, rate) if given else first.timecode,
            rate_is="given" if given else "stored" if first.rate else "assumed",
            still_codec=self._codec,
            profile=first.profile,
            chromaticities=first.chromaticities,
            resolution=resolution,
            log=first.log,
        )

    def _decoded(self, start: int, stamp: int | None) -> Generator[av.VideoFrame, None, None]:
        rest = range(start, len(self.sequence.names))
        read = in_parallel(
            lambda at: self._read(at).frame, rest, self._threads, self.reel.frame_bytes
        )
        with closing(read):
            for index, frame in enumerate(read, start):
                frame.pts, frame.duration, frame.time_base = index, 1, self.reel.time_base
                yield frame

    def _read(self, index: int) -> Still:
        return read_still(self.sequence.folder / self.sequence.names[index])

    def _name(self, index: int) -> str:
        return str(self.files[index])


def read_still(path: Path) -> Still:
    """One picture file, with its frame turned upright. Any thread may call it."""
    codec = IMAGE_CODECS[path.suffix.lower()]
    _size_of(path)
    _check_format(path, codec)
    try:
        if codec in _OWN_READERS:  # each imports its libraries, so only when it is needed
            still: Still = import_module(f"ofr_sdk.media.formats.{codec}").read(path)
        else:
            still = coded.read(path, codec)
    except EOFError:
        raise MediaError(f"{path} is cut short") from None
    still.frame = orientation.upright(still.frame, still.orientation)
    return still


def _check_format(path: Path, codec: str) -> None:
    """Raise if the file is not of the format that its name says."""
    with path.open("rb") as file:
        head = file.read(8)
    for suffix, magic in _MAGIC.items():
        if head.startswith(magic):
            if IMAGE_CODECS[suffix] == codec:
                return
            raise MediaError(f"{path} is really a {suffix} file; give the frames that extension")
    if codec in _OWN_READERS:
        raise MediaError(f"{path} is not {_OWN_READERS[codec]} file")


def _size_of(path: Path) -> int:
    size = path.stat().st_size
    if not size:
        raise MediaError(f"{path} is empty")
    if size >= 2**31 - 64:
        raise MediaError(f"{path} is too large to be a frame of 8K or less")
    return size
