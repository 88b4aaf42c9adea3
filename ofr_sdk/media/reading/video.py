"""A video file as a job's source."""

from __future__ import annotations

import struct
from collections.abc import Collection, Generator, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media.formats.matroska import chroma_siting
from ofr_sdk.media.formats.still import check_sides, usable
from ofr_sdk.media.overlap import read_ahead
from ofr_sdk.media.reading.decoding import (
    Decoder,
    Streams,
    demuxing,
    moving_picture,
    open_container,
)
from ofr_sdk.media.reading.parts import parts_of
from ofr_sdk.media.reading.sequences import refuse_raw
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reel import (
    BOTTOM_FIRST,
    PROGRESSIVE,
    TOP_FIRST,
    Colour,
    Reel,
    fraction,
)
from ofr_sdk.media.tags import lasting_tags
from ofr_sdk.media.timing import timecode_at
from ofr_sdk.pictures.video import filter_graph

_RESHAPING = "dvvideo", "mpeg2video"  # whose pixel shape may change from frame to frame
_SEEK_FRAMES = 12  # a seek costs about as much as decoding this many


class VideoSource(Source):
    """A video file's picture. Its frames are as stored: a rotation stays a flag."""

    stretch = Fraction(1)
    """How many times as long the film lasts at the rate that was given as at its own."""

    def __init__(self, path: Path, threads: int = 1, rate: Fraction | None = None) -> None:
        super().__init__(path, threads)
        self._begun: Iterator[av.VideoFrame] | None = None
        self.decoder, self._files = self._open(), parts_of(path)
        try:
            self._probe()
        except BaseException:
            self.close()
            raise
        if len(self.files) > 1:
            self.notes.append(f"the title is read whole: {', '.join(p.name for p in self.files)}")
        if rate:
            self._retime(rate)

    @property
    def files(self) -> list[Path]:
        return self._files

    def other_streams(self, indices: Collection[int]) -> AbstractContextManager[Streams]:
        """These streams of the source's container, from their start."""
        return demuxing(self.path, indices)

    def close(self) -> None:
        self.decoder.container.close()

    def samples(self, count: int) -> Iterator[av.VideoFrame]:
        total = self.expected or count
        if total <= count * _SEEK_FRAMES:
            step = max(total // count, 1)
            frames = islice(self._rewound().frames(), step // 2, step * count, step)
            yield from (usable(self.path, frame) for frame in frames)
            return
        for number in range(count):
            decoder = self._rewound()
            seconds = total * Fraction(2 * number + 1, 2 * count) / self.reel.rate
            try:
                stamp = round((self.start + seconds) / self.reel.time_base)
                decoder.container.seek(stamp, stream=decoder.stream)
                found = list(islice(decoder.frames(), 1))
            except (av.FFmpegError, MediaError):
                continue  # some containers land inside a frame
            yield from (usable(self.path, frame) for frame in found)

    def check_whole(self) -> None:
        if self.decoder.cut_short:
            for _ in self._rewound().packets():  # counts the frames, and raises
                pass

    def _open(self) -> Decoder:
        refuse_raw(self.path)
        container = open_container(self.path)
        try:
            return Decoder(moving_picture(container, self.path), self.path, self._threads)
        except BaseException:
            container.close()
            raise

    def _rewound(self) -> Decoder:
        self._begun = None
        self.close()
        self.decoder = self._open()
        return self.decoder

    def _probe(self) -> None:
        decoder = self.decoder
        stream, context = decoder.stream, decoder.stream.codec_context
        if context.width and context.height:
            check_sides(self.path, context.height, context.width)
        self.expected, self.tags = decoder.expected, lasting_tags(decoder.container.metadata)
        order = context.field_order
        subsampled = context.format and context.format.chroma_width(4) < 4
        siting = chroma_siting(stream) if subsampled else None
        frames = decoder.frames()
        stored = next(frames, None)
        if stored is None:
            raise MediaError(f"{self.path}: it holds no frames")
        check_sides(self.path, stored.height, stored.width)
        # The frame that was probed is kept, so as not to decode it twice.
        self._begun = chain([stored], frames)
        first = usable(self.path, stored)
        if first.format.name != stored.format.name:
            self.notes.append(f"{stored.format.name} is read as {first.format.name}")
        if decoder.loss_at_start:
            self.notes.append(decoder.loss_at_start)
        self.start = (self._stamp(stored) or 0) * decoder.time_base
        self._coded_shape = fraction(context.sample_aspect_ratio)
        if order <= PROGRESSIVE and stored.interlaced_frame:
            order = TOP_FIRST if _top_field_first(stored) else BOTTOM_FIRST
        tags = [s.metadata for s in (stream, *decoder.container.streams.data)]
        tags.append(decoder.container.metadata)
        self.reel = Reel(
            first.width,
            first.height,
            first.format.name,
            decoder.rate,
            decoder.time_base,
            Colour.of(first),
            fraction(stream.sample_aspect_ratio) or self._coded_shape,
            order,
            siting,
            _display_matrix(stored),
            _tag(tags, "timecode"),
            _tag(tags, "reel_name"),
        )

    def take_shape_at(self, index: int) -> None:
        """Let an excerpt have the pixel shape of its own first frame, which a tape may change."""
        if self._coded_shape and self.decoder.stream.codec_context.name in _RESHAPING:
            next(self._positioned(index, None), None)
            shape = fraction(self.decoder.stream.codec_context.sample_aspect_ratio)
            if shape and shape != self._coded_shape:
                self._coded_shape, self.reel = shape, replace(self.reel, pixel_shape=shape)

    def _retime(self, rate: Fraction) -> None:
        """Frames keep their timestamps, and it is the length of a tick that changes."""
        reel = self.reel
        self.stretch = reel.rate / rate
        self.start *= self.stretch
        timecode = reel.timecode if self.stretch == 1 else timecode_at(reel.timecode, rate)
        tick = reel.time_base * self.stretch
        self.reel = replace(reel, rate=rate, time_base=tick, timecode=timecode, rate_is="given")

    def _decoded(self, start: int, stamp: int | None) -> Generator[av.VideoFrame, None, None]:
        frames = self._observed(self._positioned(start, stamp), start)
        return read_ahead(frames, self._threads, self.reel.frame_bytes)

    def _observed(self, frames: Iterator[av.VideoFrame], start: int) -> Iterator[av.VideoFrame]:
        reshaped = False
        for index, frame in enumerate(frames, start):
            frame.pts = self._stamp(frame)
            shape = fraction(self.decoder.stream.codec_context.sample_aspect_ratio)
            if not reshaped and shape and self._coded_shape and shape != self._coded_shape:
                old, new = (_aspect(frame, known) for known in (self._coded_shape, shape))
                self.findings[index] = (
                    f"the picture's shape changes from {old} to {new} at frame {index}, but an "
                    f"output has only one; --frames {index}: restores that part by itself"
                )
                reshaped = True
            yield usable(self.path, frame)

    def _stamp(self, frame: av.VideoFrame) -> int | None:
        # AVI stores only decoding times, and those that FFmpeg makes up for display jump about.
        by_decoding = self.decoder.container.format.name == "avi"
        return frame.dts if by_decoding else frame.best_effort_timestamp

    def _positioned(self, start: int, stamp: int | None) -> Iterator[av.VideoFrame]:
        begun, self._begun = self._begun, None
        if not start:
            return begun or self._rewound().frames()
        context = self.decoder.stream.codec_context
        indexed = self.decoder.container.format.name.startswith(("mov", "matroska"))
        if indexed or context.codec.intra_only or context.name == "ffv1":
            stamp = self._stamp_of(start) if stamp is None else stamp
            if stamp is not None and (sought := self._sought(start, stamp)):
                return sought
        return islice(self._rewound().frames(), start, None)

    def _stamp_of(self, index: int) -> int | None:
        """A frame's timestamp, from packets alone; None if they cannot be trusted to tell."""
        first = next(self._rewound().frames()).pts
        shown = (p.pts for p in self._rewound().packets() if not p.is_discard)
        stamps = list(islice(shown, index + 64))  # enough to cover reordering
        known = sorted({stamp for stamp in stamps if stamp is not None})
        return known[index] if len(known) == len(stamps) > index and known[0] == first else None

    def _sought(self, index: int, stamp: int) -> Iterator[av.VideoFrame] | None:
        """The frames from the one nearest to `stamp`, if a seek finds one within half a frame."""
        decoder = self._rewound()
        slack = int(1 / (2 * decoder.rate * decoder.time_base))
        near: list[av.VideoFrame] = []
        try:
            decoder.container.seek(stamp, stream=decoder.stream)
            frames = decoder.frames(index, after=stamp - slack)
            for frame in frames:
                near = [*near[-1:], frame]
                if (frame.pts or 0) >= stamp:
                    break
        except (av.FFmpegError, MediaError):
            return None  # if the fault is the file's, reading from the start meets it too
        misses = [abs((frame.pts or 0) - stamp) for frame in near]
        if not near or min(misses) > slack:
            return None
        return chain(near[misses.index(min(misses)) :], frames)

    def _name(self, index: int) -> str:
        return f"{self.path}: frame {index}"


def _aspect(frame: av.VideoFrame, pixel_shape: Fraction) -> str:
    shape = (pixel_shape * frame.width / frame.height).limit_denominator(20)
    return f"{shape.numerator}:{shape.denominator}"


def _tag(tag_sets: list[dict[str, str]], name: str) -> str | None:
    found = (value for tags in tag_sets for key, value in tags.items() if key.lower() == name)
    return next(found, None)


def _display_matrix(frame: av.VideoFrame) -> tuple[int, ...] | None:
    """How a decoded frame is to be turned or mirrored for showing."""
    # Once a frame's side data has been looked at, PyAV frees a PNG profile's twice.
    no_profile = "sidedata", {"mode": "delete", "type": "ICC_PROFILE"}
    graph = filter_graph(frame.width, frame.height, frame.format.name, no_profile)
    graph.vpush(frame)
    matrix = graph.vpull().side_data.get("DISPLAYMATRIX")
    return struct.unpack("9i", bytes(matrix)) if matrix else None


def _top_field_first(frame: av.VideoFrame) -> bool:
    """PyAV does not show this flag, but a filter can test it."""
    top_first = "select", {"expr": "eq(interlace_type,TOPFIRST)"}
    graph = filter_graph(frame.width, frame.height, frame.format.name, top_first)
    graph.vpush(frame)
    try:
        graph.vpull()
    except BlockingIOError:
        return False
    return True
