"""Putting encoded frames into their container, with all else that the source's container held."""

from __future__ import annotations

import hashlib
import heapq
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Disposition

from ofr_sdk.media.formats import matroska
from ofr_sdk.media.formats.still import credited
from ofr_sdk.media.reading.decoding import keep_tag_bytes
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.reel import fraction
from ofr_sdk.media.tags import CREDIT, lasting_tags, name_of
from ofr_sdk.media.timing import Timeline, later_timecode
from ofr_sdk.media.writing.encoding import Encoding
from ofr_sdk.media.writing.feeds import Cut, Feeds, Timed

CONTAINERS = {".mkv": "matroska", ".mov": "mov", ".mp4": "mp4", ".m4v": "mp4"}
HOLDS = {"matroska": ("ffv1", "prores", "h264"), "mov": ("prores", "h264"), "mp4": ("h264",)}
"""Each container's codecs, the default first."""
_QUICKTIME_TAGS = {
    *("title", "artist", "album", "comment", "date", "genre", "copyright", "creation_time")
}
_FINGERPRINT = 64
"""The bytes at the end of each packet that go into a Matroska file's unique ID."""


@dataclass(frozen=True)
class Excerpt:
    """Which of the source's frames are written."""

    first: int = 0
    to_end: bool = True
    dropped: frozenset[int] = frozenset()
    """Repeats, which are left out."""


class Muxer:
    """Plans a container before any work is done, and writes it once all frames are encoded."""

    def __init__(self, container: str, encoding: Encoding, source: Source | None = None) -> None:
        self._container, self._encoding = container, encoding
        self._feeds = Feeds(source, container, encoding.viewing.drop_repeats)
        self.notes = self._feeds.notes
        self._tags = dict(source.tags) if source else {}
        self._picture_tags: dict[str, str] = {}
        self._chapters: list[Any] = []
        self._disposition, self._file_timecode = Disposition.default, False
        if isinstance(source, VideoSource):
            whole, picture = source.decoder.container, source.decoder.stream
            self._picture_tags = lasting_tags(picture.metadata)
            self._file_timecode = "timecode" in map(str.lower, whole.metadata)
            self._chapters, self._disposition = whole.chapters(), picture.disposition
        self._credit()
        unusual = [key for key in self._tags if key.lower() not in _QUICKTIME_TAGS]
        # FFmpeg writes either tags of any name or iTunes' own, which alone can hold a cover.
        covered = container == "mp4" and self._feeds.has_cover
        self._any_tags = bool(unusual) and not covered
        if unusual and covered:
            self.notes.append(f"beside cover art, mp4 may not hold the tags {', '.join(unusual)}")
        if encoding.reel.profile and container != "matroska":
            self.notes.append(f"{container} does not hold the colour profile")

    def write(
        self, path: Path, packets: Iterable[av.Packet], timeline: Timeline, excerpt: Excerpt
    ) -> list[str]:
        """Write `packets`, whose timestamps are frame numbers. An excerpt is moved to time 0.

        `timeline` has the dropped frames too. Returns the notes that could not be known until the
        other streams were read.
        """
        count, reel = len(timeline.ticks) - 1, self._encoding.reel
        kept = [at for at in range(count) if excerpt.first + at not in excerpt.dropped]
        shown, rate = timeline, reel.rate
        if excerpt.dropped:
            shown = timeline.thinned(kept, rate if reel.rate_is == "given" else None)
            rate = shown.rate
        cut = self._feeds.cut(timeline, shown, excerpt.first > 0, excerpt.to_end)
        places = {excerpt.first + at: place for place, at in enumerate(kept)}
        identity = hashlib.sha256(ascii((self._tags, shown.ticks[-1])).encode())
        with ExitStack() as stack:
            options = self._options(shown)
            output = av.open(
                str(path.absolute()),
                "w",
                self._container,
                container_options=options,
                **keep_tag_bytes(),
            )
            stack.enter_context(output)
            picture = self._add_picture(output, rate, shown.time_base, excerpt.first)
            self._add_chapters(output, cut)
            origin = 0 if cut.start is None else shown.ticks[0]
            tracks = [self._pictures(picture, packets, shown, places, origin)]
            tracks += [filter(None, t) for t in self._feeds.tracks(stack, output, cut)]
            if reel.profile and self._container == "matroska":
                output.add_attachment("picture.icc", "application/vnd.iccprofile", reel.profile)
            for _, packet in heapq.merge(*tracks, key=lambda timed: timed[0]):
                identity.update(memoryview(packet)[-_FINGERPRINT:] if packet.size else b"")
                output.mux(packet)
        if self._container == "matroska":
            matroska.write_identity(path, identity.digest()[:16])
        if shape := self._display_shape():
            matroska.write_display_shape(path, shape)
        return self._feeds.findings

    def _credit(self) -> None:
        """QuickTime players show no tag of ours, so there the comment is used if it is free."""
        if credit := self._encoding.reel.credit:
            free = (
                self._container != "matroska" and name_of(self._tags, "comment") not in self._tags
            )
            key = name_of(self._tags, "comment" if free else CREDIT)
            self._tags[key] = credited(self._tags.get(key, ""), credit)

    def _options(self, timeline: Timeline) -> dict[str, str]:
        # Sparse streams would otherwise make FFmpeg hold back ten seconds of picture in memory.
        options = {"fflags": "+bitexact", "max_interleave_delta": "250000"}
        if self._container == "matroska":
            # By default, the lead-in of AAC sound pushes the picture's start back.
            return options | {"avoid_negative_ts": "disabled" if timeline.start >= 0 else "auto"}
        scale = str(timeline.time_base.denominator)
        flags = "+faststart" if self._container == "mp4" else ""
        if self._any_tags:
            flags += "+use_metadata_tags"
        options |= {"video_track_timescale": scale, "movie_timescale": scale}
        return options | ({"movflags": flags} if flags else {})

    def _display_shape(self) -> Fraction | None:
        """The display aspect ratio, where PyAV fails to pass the pixel shape to the container."""
        reel = self._encoding.reel
        if self._container != "matroska" or not reel.pixel_shape:
            return None
        return (reel.pixel_shape * Fraction(reel.width, reel.height)).limit_denominator(2**20)

    def _add_picture(
        self, output: OutputContainer, rate: Fraction, tick: Fraction, first: int
    ) -> av.VideoStream:
        reel = self._encoding.reel
        stream = output.add_stream(self._encoding.encoder, rate)
        assert isinstance(stream, av.VideoStream)
        # This encoder is given no frames. It supplies the same header as those that had them.
        self._encoding.configure(stream.codec_context)
        stream.time_base, stream.disposition = tick, self._disposition
        stream.set_display_matrix(reel.display_matrix)
        output.metadata.update(self._tags)
        if self._container == "matroska":
            title = name_of(self._tags, "title")
            output.metadata[title] = self._tags.get(title, "") + matroska.ROOM
        stream.metadata.update(self._picture_tags)
        if reel.timecode:
            stream.metadata["timecode"] = later_timecode(reel.timecode, first, reel.rate)
            if self._file_timecode:
                output.metadata["timecode"] = stream.metadata["timecode"]
        if reel.reel_name:
            stream.metadata["reel_name"] = reel.reel_name
        if self._display_shape():
            stream.metadata["title"] = stream.metadata.get("title", "") + matroska.ROOM
        return stream

    def _add_chapters(self, output: OutputContainer, cut: Cut) -> None:
        kept, start, end = [], cut.start or Fraction(0), cut.end
        for chapter in self._chapters:
            tick = fraction(chapter["time_base"]) or Fraction(1, 1000)
            begins, ends = (chapter[key] * tick * cut.stretch for key in ("start", "end"))
            begins = max(begins, start)
            if ends > start or not start:
                ends = ends if end is None else min(ends, end)
                if begins <= ends and begins != end:
                    times = {
                        "start": round((begins - start) / tick),
                        "end": round((ends - start) / tick),
                    }
                    kept.append(chapter | times)
        output.set_chapters(kept)

    def _pictures(
        self,
        stream: av.VideoStream,
        packets: Iterable[av.Packet],
        timeline: Timeline,
        places: dict[int, int],
        origin: int,
    ) -> Iterator[Timed]:
        ticks = [tick - origin for tick in timeline.ticks]
        for position, packet in enumerate(packets, -self._encoding.delay):
            number = places[packet.pts or 0]
            packet.pts, packet.duration = ticks[number], ticks[number + 1] - ticks[number]
            early = ticks[0] + position * (ticks[1] - ticks[0])
            packet.dts = due = ticks[position] if position >= 0 else early
            packet.time_base, packet.stream = timeline.time_base, stream
            yield due * timeline.time_base, packet
