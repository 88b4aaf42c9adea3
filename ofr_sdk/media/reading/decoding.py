"""Decoding one video stream so that a missing or damaged frame is an error."""

from __future__ import annotations

import logging
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from ofr_sdk.errors import MediaError
from ofr_sdk.media.reading.integrity import Ffv1Checksums, is_cut_short
from ofr_sdk.media.reading.parts import Joined, parts_of
from ofr_sdk.media.reel import Colour, fraction
from ofr_sdk.media.timing import standard_rate

# Frame threads each hold a frame and a packet.
THREAD_BYTES = 192 * 2**20
# A WAV's packets are kept short, since an excerpt's sound is cut between them.
_WAV_OPTIONS = {"max_size": "4096"}
_WAV_HEAD = re.compile(rb"(RIFF|RIFX|RF64|BW64)....WAVE|riff", re.DOTALL)
# These decoders flag a picture that has lost data.
_SELF_CHECKING = "h264", "mpeg2video"
# Recorders and discs cut these into files at any byte, which leaves a frame in two halves.
_SPLITTABLE = "mpeg", "mpegts", "mpegvideo"
# A parser may hand on a transport stream's break this many pictures before the place itself.
_PARSER_DELAY = 3

Streams = tuple[list[Stream], Iterator[av.Packet | None]]
"""Streams and their packets. None stands for packets of a pipe that have yet to arrive."""

log = logging.getLogger(__name__)


def open_container(path: Path) -> InputContainer:
    """Open a file by its absolute path, so that no name is read as a protocol.

    Any part of a DVD's title stands for all of them.
    """
    if not path.stat().st_size:
        raise MediaError(f"{path}: the file is empty")
    with path.open("rb") as file:
        head = file.read(12)
    parts, options = parts_of(path), _WAV_OPTIONS if _WAV_HEAD.match(head) else {}
    try:
        whole = Joined(parts) if len(parts) > 1 else str(path.absolute())
        container = av.open(whole, "r", container_options=options, **keep_tag_bytes())
    except (av.FFmpegError, EOFError) as error:
        if isinstance(error, PermissionError):
            raise
        known = head[4:8] in (b"ftyp", b"mdat", b"wide") or head[:4] in (b"\x1aE\xdf\xa3", b"RIFF")
        cause = "cannot be opened, and may be an unfinished copy" if known else "not a media file"
        raise MediaError(f"{path}: {cause}") from error
    if container.format.name == "tty":  # FFmpeg would film a text file scrolling by
        container.close()
        raise MediaError(f"{path}: not a media file")
    return container


@contextmanager
def demuxing(path: Path, indices: Collection[int]) -> Iterator[Streams]:
    """Some of a file's streams, and their packets."""
    with open_container(path) as container:
        for stream in container.streams:
            if stream.index not in indices:
                stream.discard = Discard.all
        streams = [container.streams[index] for index in indices]
        yield streams, container.demux(*streams)


def keep_tag_bytes() -> dict:
    """Arguments for `av.open` under which tags that are not UTF-8 pass through, as on PyAV 19."""
    return {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}


def moving_picture(container: InputContainer, name: object) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise MediaError(f"{name}: it has no moving picture")
    readable = [stream for stream in streams if stream.codec_context]
    if not readable:
        raise MediaError(f"{name}: there is no decoder for its picture")
    # A proxy or a thumbnail track may come first.
    return max(readable, key=lambda s: s.codec_context.width * s.codec_context.height)


def frames_of(source: InputContainer | av.VideoStream) -> Iterator[av.VideoFrame]:
    """The frames of a caller's container or stream, from where it stands."""
    stream = source if isinstance(source, av.VideoStream) else moving_picture(source, source.name)
    decoder = Decoder(stream, Path(str(stream.container.name)))
    for index, frame in enumerate(decoder.frames()):
        if not index and (loss := decoder.loss_at_start):
            log.warning("%s: %s", decoder.path, loss)
        yield frame


class Decoder:
    """Gives a stream's frames, and raises MediaError rather than pass over any but the first."""

    loss_at_start: str | None = None
    """A note, if frames came before the first that can be decoded. Known once that one is."""
    on_other: Callable[[av.Packet], object] | None = None
    """Is given the packets of the container's other streams."""

    def __init__(self, stream: av.VideoStream, path: Path, threads: int | None = None) -> None:
        self.stream, self.path = stream, path
        self.container: InputContainer = stream.container  # type: ignore[assignment]
        self.length: Callable[[], int] = partial(getattr, self.container, "size")
        """Gives the input's size in bytes, once all of it has been read."""
        context = stream.codec_context
        self.colour = Colour.of(context)  # the first decode overwrites the container's tags
        self.time_base = fraction(stream.time_base) or Fraction(1, 90000)
        self.rate = _rate(stream)
        self.expected = self._declared_frames()
        on_disk = os.path.isfile(path)  # noqa: PTH113 (a caller's URL may be too long for a path)
        self.cut_short = on_disk and is_cut_short(path, self.container.format.name)
        self._one_to_one = context.codec.intra_only or context.name == "ffv1"
        if threads and not context.is_open:
            # PyAV swallows errors from frame threads, which shows only if each packet is a frame.
            # H.264 flags no damage under slice threads.
            context.thread_count = count = 1 if context.name == "h264" else min(threads, 16)
            fits = count * 12 * context.width * context.height <= THREAD_BYTES
            context.thread_type = "AUTO" if self._one_to_one and fits else "SLICE"

    def frames(self, index: int = 0, after: int | None = None) -> Iterator[av.VideoFrame]:
        """Frames in display order, the first being number `index`.

        Those with a timestamp before `after` are the run-up from a seek, and are passed over.
        """
        context = self.stream.codec_context
        awaited: deque[int | None] = deque()
        keyed = False
        # Until a first frame comes: each packet's timestamp, and whether a key frame had been seen.
        leading: list[tuple[int | None, bool]] | None = [] if after is None else None
        for packet in self._with_flush(self.packets(index, after)):
            keyed = keyed or packet is None or packet.is_keyframe
            if packet and leading is not None and not packet.is_discard:
                leading.append((packet.pts, keyed))
            try:
                frames = context.decode(packet)
            except av.FFmpegError as error:
                if keyed or self._one_to_one:
                    raise self._fault(index, f"cannot be decoded ({error.strerror})") from error
                continue  # a capture that begins between key frames
            if packet and self._one_to_one and not packet.is_discard:
                awaited.append(packet.pts)
            for frame in frames:
                if awaited and awaited.popleft() != frame.pts:
                    raise self._fault(index, "cannot be decoded")
                if after is not None and (frame.pts is None or frame.pts < after):
                    continue
                if frame.is_corrupt:
                    raise self._fault(index, "is damaged")
                if leading is not None:
                    self.loss_at_start, leading = _loss_before(frame, leading), None
                frame.time_base = self.time_base
                Colour.of(frame).filled_from(self.colour).tag(frame)
                yield frame
                index += 1
        if awaited:
            raise self._fault(index, "cannot be decoded")

    def packets(self, index: int = 0, after: int | None = None) -> Iterator[av.Packet]:
        """The picture's packets, checked without decoding them."""
        checksums = Ffv1Checksums() if self.stream.codec_context.name == "ffv1" else None
        first: av.Packet | None = None
        last: av.Packet | None = None
        accounted, broken, watched = 0, False, 0
        # Files that were joined end to end break a transport stream's count, but lose nothing.
        joinable = self.container.format.name == "mpegts"
        joinable = joinable and self.stream.codec_context.name in _SELF_CHECKING
        for packet in self._demuxed():
            if packet.stream_index != self.stream.index:
                accounted += packet.size + 64
                if self.on_other:
                    self.on_other(packet)
                continue
            if broken:
                raise self._fault(index, "is damaged")
            if packet.is_corrupt and joinable and packet.dts is not None:
                watched = _PARSER_DELAY + 1
            elif broken := packet.is_corrupt:
                continue
            skips, watched = watched and last and self._skips(last, packet), max(watched - 1, 0)
            if skips or (last and self._follows_hole(last, packet, accounted)):
                raise self._fault(index, "is missing: the file is damaged there")
            if checksums and (bad := checksums.failed_frame(bytes(packet), index)) is not None:
                raise self._fault(bad, "fails its checksum")
            first, last, accounted = first or packet, packet, 0
            yield packet
            run_up = after is not None and packet.pts is not None and packet.pts < after
            index += not (packet.is_discard or run_up)
        broken = broken or watched == _PARSER_DELAY  # the very last packet is not whole
        if broken or self.cut_short or (first and last and self._stops_short(first, last)):
            expected = f" of {self.expected} expected" if self.expected else ""
            raise self._error(f"it ends early, at frame {index}: {index} frames read{expected}")

    def _demuxed(self) -> Iterator[av.Packet]:
        try:
            yield from (packet for packet in self.container.demux() if packet.size)
        except av.InvalidDataError:
            lost: av.Packet = av.Packet(1)
            lost.stream, lost.is_corrupt = self.stream, True
            yield lost

    @staticmethod
    def _with_flush(packets: Iterator[av.Packet]) -> Iterator[av.Packet | None]:
        yield from packets
        yield None

    def _skips(self, last: av.Packet, packet: av.Packet) -> bool:
        """Whether more time lies between two packets than a frame with a repeated field takes."""
        if last.dts is None or packet.dts is None:
            return False
        return (packet.dts - last.dts) * self.time_base * self.rate > 1.75

    def _follows_hole(self, last: av.Packet, packet: av.Packet, accounted: int) -> bool:
        """Whether both bytes and time were skipped, as when FFmpeg looks for the next cluster."""
        if "matroska" not in self.container.format.name:
            return False
        if last.pos is None or packet.pos is None or last.pts is None or packet.pts is None:
            return False
        accounted += last.size + sum(side.data_size for side in last.iter_sidedata())
        late = abs(packet.pts - last.pts) * self.time_base * self.rate > 1.5
        return late and packet.pos - last.pos - accounted > 256

    def _stops_short(self, first: av.Packet, last: av.Packet) -> bool:
        """For containers that `is_cut_short` cannot judge."""
        name = self.container.format.name
        if name in ("dv", "yuv4mpegpipe") and last.pos is not None:
            return self.length() != last.pos + last.size
        if name != "mxf" or first.dts is None or last.dts is None:
            return False
        # With reordering, the first frame is decoded before the start.
        start = min(first.dts, self.stream.start_time or 0)
        return (last.dts - start) * self.time_base * self.rate + 1.5 < (self.expected or 0)

    def _declared_frames(self) -> int | None:
        stream = self.stream
        if self.container.format.name == "avi" and stream.frames:
            return round(stream.frames * self.time_base * self.rate)
        if stream.duration:
            return round(
                stream.duration * self.time_base * (fraction(stream.average_rate) or self.rate)
            )
        # Matroska's lengths are counted from time 0, and the container's may be the sound's.
        end = (self.container.duration or 0) / av.time_base
        clock = stream.metadata.get("DURATION", "").split(":")
        if len(clock) == 3 and "".join(clock).replace(".", "", 1).isdecimal():
            end = sum(float(part) * unit for part, unit in zip(clock, (3600, 60, 1), strict=True))
        start = float((stream.start_time or 0) * self.time_base)
        return round((end - start if end > start else end) * self.rate) or None

    def _fault(self, index: int, cause: str) -> MediaError:
        return self._error(f"frame {index} {cause}")

    def _error(self, fault: str) -> MediaError:
        if self.container.format.name in _SPLITTABLE:
            fault += "; if this is one part of a film, join the parts first"
        return MediaError(f"{self.path}: {fault}")


def _loss_before(first: av.VideoFrame, packets: list[tuple[int | None, bool]]) -> str | None:
    """A note of those packets that are frames from before the first that was decoded."""
    lost = sum(
        (first.key_frame and not keyed)
        or (first.pts is not None and stamp is not None and stamp < first.pts)
        for stamp, keyed in packets
    )
    if not lost:
        return None
    return (
        f"it begins between key frames: the first {lost} frames cannot be decoded, and are left "
        "out; if this is a later part of a film, join the parts first"
    )


def _rate(stream: av.VideoStream) -> Fraction:
    """The nominal frame rate. FFmpeg's guess may be the field rate, or just the time base."""
    average = fraction(stream.average_rate)
    guess = fraction(stream.guessed_rate) or average or Fraction(24)
    if average and Fraction(19, 10) < guess / average and average <= 240:
        guess = guess / 2 if guess / average < Fraction(21, 10) else average
    return standard_rate(guess)
