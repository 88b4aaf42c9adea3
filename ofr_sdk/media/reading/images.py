"""An image sequence as a job's source."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media.formats import dpx, exr, tiff
from ofr_sdk.media.overlap import in_parallel
from ofr_sdk.media.reading.sequences import ImageSequence, find_sequence
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reel import Colour, Reel, fraction
from ofr_sdk.media.timing import standard_rate
from ofr_sdk.pictures.samples import MAX_SIDE

ASSUMED_RATE = 24


class SequenceSource(Source):
    sequence: ImageSequence

    def __init__(
        self, path: Path, threads: int = 1, rate: Fraction | None = None, allow_gaps: bool = False
    ) -> None:
        self.path, self._threads = path, threads
        self.sequence, others = find_sequence(path)
        self.files, self.expected = self.sequence.files, len(self.sequence.files)
        self.notes = [f"{other.name} is not part of the sequence" for other in others]
        self.tags = {}
        self._codec = self.sequence.codec
        self._check_numbers(allow_gaps)
        self._first, context = self._read(self.files[0])
        self._check_size(self._first.height, self._first.width)
        first = self._usable(self._first)
        if first.format.name != self._first.format.name:
            self.notes.append(f"{self._first.format.name} is read as {first.format.name}")
        declared = fraction(context.framerate)
        rate = rate or (declared and standard_rate(declared))
        if not rate:
            rate = Fraction(ASSUMED_RATE)
            self.notes.append(f"no frame rate is stored, so {rate} fps is assumed; --fps sets it")
        self.reel = Reel(
            first.width,
            first.height,
            first.format.name,
            rate,
            1 / rate,
            Colour.of(first),
            fraction(context.sample_aspect_ratio),
            timecode=first.metadata.get("timecode") if self._codec == "dpx" else None,
        )

    def close(self) -> None:
        """No file is held open."""

    def check_whole(self) -> None:
        for path in self.files:
            _size_of(path)

    def newcomers(self) -> list[Path]:
        pattern, folder = self.sequence.pattern, self.files[0].parent
        unknown = {path.name for path in folder.iterdir()} - {path.name for path in self.files}
        return [folder / name for name in sorted(unknown) if pattern and pattern.matches(name)]

    def _check_numbers(self, allow_gaps: bool) -> None:
        for index, (before, after) in enumerate(pairwise(self.sequence.numbers)):
            if before == after:
                first, second = (path.name for path in self.files[index : index + 2])
                raise MediaError(f"{self.path}: {first} and {second} are both frame {after}")
        gaps = self.sequence.gaps()
        missing = ", ".join(list(gaps.values())[:20]) + (" ..." if len(gaps) > 20 else "")
        if gaps and not allow_gaps:
            raise MediaError(
                f"{self.path}: missing frame numbers {missing}; --allow-gaps treats a gap as a cut"
            )
        self.gaps = frozenset(gaps)
        if gaps:
            self.notes.append(f"missing frame numbers {missing}; each gap is treated as a cut")
        if self.sequence.step > 1:
            self.notes.append(f"the frames are numbered in steps of {self.sequence.step}")

    def _decoded(self, start: int, stamp: int | None) -> Generator[av.VideoFrame, None, None]:
        rest = self.files[max(start, 1) :]
        read = in_parallel(lambda p: self._read(p)[0], rest, self._threads, self.reel.frame_bytes)
        with closing(read):
            for index, frame in enumerate(read if start else chain([self._first], read), start):
                frame.pts, frame.duration, frame.time_base = index, 1, self.reel.time_base
                yield frame

    def _read(self, path: Path) -> tuple[av.VideoFrame, av.VideoCodecContext]:
        packet: av.Packet = av.Packet(_size_of(path))
        with path.open("rb", buffering=0) as file:
            file.readinto(memoryview(packet))
        if self._codec == "dpx":
            self._check_size(*dpx.check(path, memoryview(packet)))
        elif self._codec == "exr":
            exr.check(path, bytes(packet))
        elif self._codec == "tiff":
            tiff.check(path, memoryview(packet))
        context = av.CodecContext.create(self._codec, "r")
        assert isinstance(context, av.VideoCodecContext)
        context.thread_count = 1
        context.options = {
            "err_detect": "crccheck+explode",
            "max_pixels": str((MAX_SIDE + 64) ** 2),
        }
        try:
            frames = context.decode(packet) or context.decode(None)
        except av.ArgumentError as error:
            raise MediaError(
                f"{path} is damaged, or is past 8K ({MAX_SIDE} pixels a side)"
            ) from error
        except av.FFmpegError as error:
            raise MediaError(f"{path} is cut short, damaged or of an unknown kind") from error
        if not frames or frames[0].is_corrupt:
            raise MediaError(f"{path} is cut short or damaged")
        return frames[0], context

    def _name(self, index: int) -> str:
        return str(self.files[index])


def _size_of(path: Path) -> int:
    size = path.stat().st_size
    if not size:
        raise MediaError(f"{path} is empty")
    if size >= 2**31 - 64:
        raise MediaError(f"{path} is too large to be a frame of 8K or less")
    return size
