"""Putting encoded frames into their container, with all else that the source's container held."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Disposition

from ofr_sdk.media.formats import matroska
from ofr_sdk.media.reading.decoding import keep_tag_bytes, open_container
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.reel import fraction
from ofr_sdk.media.timing import Timeline, later_timecode
from ofr_sdk.media.writing.companions import Copied, carrier_for, lasting_tags, others
from ofr_sdk.media.writing.encoding import Encoding

CONTAINERS = {".mkv": "matroska", ".mov": "mov", ".mp4": "mp4", ".m4v": "mp4"}
HOLDS = {"matroska": ("ffv1", "prores", "h264"), "mov": ("prores", "h264"), "mp4": ("h264",)}
"""Each container's codecs, the default first."""
_QUICKTIME_TAGS = {
    *("title", "artist", "album", "comment", "date", "genre", "copyright", "creation_time")
}

Timed = tuple[Fraction, av.Packet]


@dataclass(frozen=True)
class Excerpt:
    """Which part of the source a frame range covers."""

    first: int = 0
    to_end: bool = True


class Muxer:
    """Plans a container before any work is done, and writes it once all frames are encoded."""

    def __init__(
        self, container: str, encoding: Encoding, source: VideoSource | None = None
    ) -> None:
        self._container, self._encoding = container, encoding
        self._source = source and source.path
        self._kinds: dict[int, type[Copied]] = {}
        self._tags: dict[str, str] = {}
        self._picture_tags: dict[str, str] = {}
        self._chapters: list[Any] = []
        self._disposition = Disposition.default
        self._file_timecode = self._any_tags = False
        self.notes: list[str] = []
        if source:
            self._tags = source.tags
            self._plan(source.decoder.container, source.decoder.stream)

    def _plan(self, source: InputContainer, picture: av.VideoStream) -> None:
        self._picture_tags = lasting_tags(picture.metadata)
        self._file_timecode = "timecode" in map(str.lower, source.metadata)
        self._chapters, self._disposition = source.chapters(), picture.disposition
        for stream in others(source, picture.index):
            kind, note = carrier_for(stream, self._container)
            if kind:
                self._kinds[stream.index] = kind
            if note:
                self.notes.append(note)
        unusual = [key for key in self._tags if key.lower() not in _QUICKTIME_TAGS]
        # FFmpeg writes either tags of any name or iTunes' own, which alone can hold a cover.
        covers = (source.streams[i].disposition & Disposition.attached_pic for i in self._kinds)
        if self._container == "mp4" and unusual and any(covers):
            self.notes.append(f"beside cover art, mp4 may not hold the tags {', '.join(unusual)}")
        else:
            self._any_tags = bool(unusual)

    def write(
        self, path: Path, packets: Iterable[av.Packet], timeline: Timeline, excerpt: Excerpt
    ) -> list[str]:
        """Write `packets`, whose timestamps are frame numbers. An excerpt is moved to time 0.

        Returns the notes that could not be known until the other streams were read.
        """
        shift = timeline.start if excerpt.first else Fraction(0)
        carriers: dict[int, Copied] = {}
        with ExitStack() as stack:
            source = None
            if self._source and self._kinds:
                source = stack.enter_context(open_container(self._source))
            options = self._options(timeline)
            output = av.open(
                str(path.absolute()),
                "w",
                self._container,
                container_options=options,
                **keep_tag_bytes(),
            )
            stack.enter_context(output)
            picture = self._add_picture(output, timeline, excerpt.first)
            self._add_chapters(output, shift, None if excerpt.to_end else timeline.end)
            tracks = [self._pictures(picture, packets, timeline, excerpt.first, shift)]
            if source:
                carriers = {i: kind(source.streams[i], output) for i, kind in self._kinds.items()}
                tracks.append(self._others(source, carriers, timeline, excerpt, shift))
            for _, packet in heapq.merge(*tracks, key=lambda timed: timed[0]):
                output.mux(packet)
        if shape := self._display_shape():
            matroska.write_display_shape(path, shape)
        return [note for carrier in carriers.values() for note in carrier.findings.values()]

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
        self, output: OutputContainer, timeline: Timeline, first: int
    ) -> av.VideoStream:
        reel = self._encoding.reel
        stream = output.add_stream(self._encoding.encoder, reel.rate)
        assert isinstance(stream, av.VideoStream)
        # This encoder is given no frames. It supplies the same header as those that had them.
        self._encoding.configure(stream.codec_context)
        stream.time_base, stream.disposition = timeline.time_base, self._disposition
        stream.set_display_matrix(reel.display_matrix)
        output.metadata.update(self._tags)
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

    def _add_chapters(self, output: OutputContainer, start: Fraction, end: Fraction | None) -> None:
        kept = []
        for chapter in self._chapters:
            tick = fraction(chapter["time_base"]) or Fraction(1, 1000)
            begins, ends = max(chapter["start"] * tick, start), chapter["end"] * tick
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
        first: int,
        shift: Fraction,
    ) -> Iterator[Timed]:
        origin = int(shift / timeline.time_base)
        ticks = [tick - origin for tick in timeline.ticks]
        for position, packet in enumerate(packets, -self._encoding.delay):
            number = (packet.pts or 0) - first
            packet.pts, packet.duration = ticks[number], ticks[number + 1] - ticks[number]
            early = ticks[0] + position * (ticks[1] - ticks[0])
            packet.dts = due = ticks[position] if position >= 0 else early
            packet.time_base, packet.stream = timeline.time_base, stream
            yield due * timeline.time_base, packet

    def _others(
        self,
        source: InputContainer,
        carriers: dict[int, Copied],
        timeline: Timeline,
        excerpt: Excerpt,
        shift: Fraction,
    ) -> Iterator[Timed]:
        for stream in source.streams:
            if stream.index not in carriers:
                stream.discard = Discard.all
        hidden: dict[int, av.Packet] = {}
        for packet in source.demux([carrier.source for carrier in carriers.values()]):
            index = packet.stream.index
            if not packet.size:
                continue
            carrier = carriers[index]
            time = carrier.time_of(packet)
            if not carrier.source.disposition & Disposition.attached_pic:
                if not excerpt.to_end and time >= timeline.end + 30:
                    break
                if (excerpt.first and time < shift) or (
                    not excerpt.to_end and time >= timeline.end
                ):
                    carrier.pass_over(packet)
                    continue
            if (
                packet.is_discard
                and self._container == "matroska"
                and carrier.source.type == "audio"
            ):
                # Matroska would play what an edit list hides. The decoder needs only its end.
                hidden[index] = packet
                continue
            for kept in [hidden.pop(index), packet] if index in hidden else [packet]:
                yield from ((time - shift, out) for out in carrier.carried(kept, shift))
        for carrier in carriers.values():
            yield from ((timeline.end - shift, packet) for packet in carrier.finish())
