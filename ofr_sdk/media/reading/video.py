"""A video file as a job's source."""

from __future__ import annotations

import struct
from collections.abc import Generator, Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media.formats.matroska import chroma_siting
from ofr_sdk.media.overlap import read_ahead
from ofr_sdk.media.reading.decoding import Decoder, moving_picture, open_container
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reel import BOTTOM_FIRST, PROGRESSIVE, TOP_FIRST, Colour, Reel, fraction
from ofr_sdk.media.writing.companions import lasting_tags
from ofr_sdk.pictures.video import filter_graph


class VideoSource(Source):
    def __init__(self, path: Path, threads: int = 1, rate: Fraction | None = None) -> None:
        self.path, self.files, self.notes = path, [path], []
        self._threads = threads
        self._begun: Iterator[av.VideoFrame] | None = None
        self.decoder = self._open()
        try:
            self._probe()
        except BaseException:
            self.close()
            raise
        if rate and rate != self.reel.rate:
            self.notes.append(
                "a video file keeps its own timing, so the given frame rate is unused"
            )

    def close(self) -> None:
        self.decoder.container.close()

    def check_whole(self) -> None:
        if self.decoder.cut_short:
            for _ in self._rewound().packets():  # counts the frames, and raises
                pass

    def _open(self) -> Decoder:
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
            self._check_size(context.height, context.width)
        self.expected, self.tags = decoder.expected, lasting_tags(decoder.container.metadata)
        order = context.field_order
        subsampled = context.format and context.format.chroma_width(4) < 4
        siting = chroma_siting(stream) if subsampled else None
        frames = decoder.frames()
        stored = next(frames, None)
        if stored is None:
            raise MediaError(f"{self.path}: it holds no frames")
        self._check_size(stored.height, stored.width)
        # The frame that was probed is kept, so as not to decode it twice.
        self._begun = chain([stored], frames)
        first = self._usable(stored)
        if first.format.name != stored.format.name:
            self.notes.append(f"{stored.format.name} is read as {first.format.name}")
        if order <= PROGRESSIVE and stored.interlaced_frame:
            order = TOP_FIRST if _top_field_first(stored) else BOTTOM_FIRST
        tags = [s.metadata for s in (stream, *decoder.container.streams.data)]
        tags.append(decoder.container.metadata)
        rotation = stored.side_data.get("DISPLAYMATRIX")
        self.reel = Reel(
            first.width,
            first.height,
            first.format.name,
            decoder.rate,
            decoder.time_base,
            Colour.of(first),
            fraction(stream.sample_aspect_ratio) or fraction(context.sample_aspect_ratio),
            order,
            siting,
            struct.unpack("9i", bytes(rotation)) if rotation else None,
            _tag(tags, "timecode"),
            _tag(tags, "reel_name"),
        )

    def _decoded(self, start: int, stamp: int | None) -> Generator[av.VideoFrame, None, None]:
        # AVI stores only decoding times, and those that FFmpeg makes up for display jump about.
        by_decoding = self.decoder.container.format.name == "avi"

        def stamped(frame: av.VideoFrame) -> av.VideoFrame:
            frame.pts = frame.dts if by_decoding else frame.best_effort_timestamp
            return frame

        frames = map(stamped, self._positioned(start, stamp))
        return read_ahead(frames, self._threads, self.reel.frame_bytes)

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
        decoder = self._rewound()
        try:
            decoder.container.seek(stamp, stream=decoder.stream)
            frames = decoder.frames(index, after=stamp)
            first = next(frames, None)
        except (av.FFmpegError, MediaError):
            return None  # if the fault is the file's, reading from the start meets it too
        return chain([first], frames) if first and first.pts == stamp else None

    def _name(self, index: int) -> str:
        return f"{self.path}: frame {index}"


def _tag(tag_sets: list[dict[str, str]], name: str) -> str | None:
    found = (value for tags in tag_sets for key, value in tags.items() if key.lower() == name)
    return next(found, None)


def _top_field_first(frame: av.VideoFrame) -> bool:
    """PyAV does not show this flag, but a filter can test it."""
    graph = filter_graph(
        frame.width, frame.height, frame.format.name, ("select", "eq(interlace_type,TOPFIRST)")
    )
    graph.vpush(frame)
    try:
        graph.vpull()
    except BlockingIOError:
        return False
    return True
