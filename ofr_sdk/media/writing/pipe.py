"""Writing frames down a pipe as they are finished, as Y4M or as NUT with the source's sound."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction

import av

from ofr_sdk.media.formats import nut, y4m
from ofr_sdk.media.reading.decoding import keep_tag_bytes
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.tags import CREDIT
from ofr_sdk.media.timing import Clock, Timeline
from ofr_sdk.media.writing.encoding import Encoder, Encoding
from ofr_sdk.media.writing.feeds import UNSTRETCHED, Cut, Feeds, Timed


class Outlet:
    """A file descriptor that takes all it is given. Nothing is buffered, to be flushed at exit."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.held: io.BytesIO | None = None
        """Collects what is written, while it is set."""

    def write(self, data: bytes | memoryview) -> int:
        if self.held is not None:
            return self.held.write(data)
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
        return len(data)


class Y4mWriter:
    """Y4M holds only the picture, at one rate."""

    def __init__(self, outlet: Outlet, encoding: Encoding) -> None:
        self._outlet, self._encoding = outlet, encoding
        self._header = y4m.header(encoding.reel)

    def write(self, frame: av.VideoFrame) -> None:
        for part in memoryview(self._header), *y4m.encode(self._encoding.converted(frame)):
            self._outlet.write(part)
        self._header = b""

    def finish(self, to_end: bool) -> list[str]:
        return []

    def close(self) -> None:
        """Nothing is held."""


class NutWriter:
    """NUT holds any pixel format, each frame's own time, and the other streams."""

    def __init__(
        self, outlet: Outlet, encoding: Encoding, source: Source, feeds: Feeds, excerpt: bool
    ) -> None:
        self._outlet, self._encoding, self._source, self._feeds = outlet, encoding, source, feeds
        self._excerpt, self._encoder, self._stack = excerpt, Encoder(encoding), ExitStack()
        reel = encoding.reel
        # With a rate that was given, the frames that are not repeats are shown at that rate.
        self._respaced = encoding.viewing.drop_repeats and reel.rate_is == "given"
        self._tick = Timeline.steady(Fraction(0), reel.rate, 1).time_base
        self._clock, self._count = Clock(self._tick), 0
        self._first = self._latest = Fraction(0)
        self._tracks: list[Iterator[Timed | None]] = []
        self._waiting: list[Timed | None] = []

    def write(self, frame: av.VideoFrame) -> None:
        time = self._time_of(frame)
        if not self._count:
            self._begin(time)
        self._latest = time - (self._cut.start or 0)
        self._carry(self._latest)
        (packet,) = self._encoder.encode(frame, self._count)
        packet.pts = packet.dts = round(self._latest / self._tick)
        packet.duration = round(1 / self._encoding.reel.rate / self._tick)
        packet.time_base, packet.stream = self._tick, self._picture
        self._output.mux(packet)
        self._count += 1

    def finish(self, to_end: bool) -> list[str]:
        """Write the rest of the other streams. Returns the notes that arose in reading them."""
        if self._count:
            end = self._latest + 1 / self._encoding.reel.rate
            self._cut.reading = False
            self._cut.end = None if to_end else end + (self._cut.start or 0)
            self._waiting = [w if w and (to_end or w[0] < end) else None for w in self._waiting]
            self._carry(None)
        self._stack.close()
        return self._feeds.findings

    def close(self) -> None:
        self._outlet.held = io.BytesIO()  # the pipe may have closed
        with suppress(av.FFmpegError, OSError):
            self._stack.close()

    def _time_of(self, frame: av.VideoFrame) -> Fraction:
        """Times that only round a constant rate are put back on it."""
        reel = self._source.reel
        stated = None if frame.pts is None else frame.pts * reel.time_base
        time = self._clock.place(stated, 1 / reel.rate)
        self._first = self._first if self._count else time
        steps = self._count if self._respaced else round((time - self._first) * reel.rate)
        even = self._first + steps / reel.rate
        near = abs(even - time) <= min(reel.time_base, 1 / (4 * reel.rate))
        return even if near or self._respaced else time

    def _begin(self, time: Fraction) -> None:
        reel, held = self._encoding.reel, io.BytesIO()
        self._outlet.held = held
        options = {"fflags": "+bitexact", "max_interleave_delta": "100000"}
        self._output = self._stack.enter_context(
            av.open(self._outlet, "w", "nut", container_options=options, **keep_tag_bytes())
        )
        self._picture = self._output.add_stream("rawvideo", reel.rate)
        self._encoding.configure(self._picture.codec_context)
        self._picture.time_base = self._tick
        self._output.metadata.update(self._source.tags)
        self._output.metadata.update({CREDIT: reel.credit} if reel.credit else {})
        self._picture.metadata.update({"timecode": reel.timecode} if reel.timecode else {})
        stretch = UNSTRETCHED if self._respaced else self._feeds.stretch
        self._cut = Cut(time if self._excerpt else None, None, stretch, self._feeds.origin, True)
        self._tracks = self._feeds.tracks(self._stack, self._output, self._cut)
        self._waiting = [None] * len(self._tracks)
        self._output.start_encoding()
        header, self._outlet.held = held.getvalue(), None
        self._outlet.write(
            nut.with_pixel_shape(header, reel.pixel_shape) if reel.pixel_shape else header
        )

    def _carry(self, until: Fraction | None) -> None:
        """Write the other streams' packets that are due by then, of those that have arrived."""
        for number, track in enumerate(self._tracks):
            timed = self._waiting[number] or next(track, None)
            while timed and (until is None or timed[0] <= until):
                self._output.mux(timed[1])
                timed = next(track, None)
            self._waiting[number] = timed
