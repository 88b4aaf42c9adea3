"""Standard input as a job's source. It can be read only once, from its start."""

from __future__ import annotations

import hashlib
import os
import struct
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media.reading.decoding import Decoder, Streams, keep_tag_bytes, moving_picture
from ofr_sdk.media.reading.video import VideoSource

PIPE = Path("-")
_READ_BYTES = 2**20
_LOOK_AHEAD = 12
"""The most frames that are held back to be looked at."""
_HEAD = struct.Struct("<IIqqq?")  # size, stream, display time, decoding time, length, key frame
_NO_TIME = -(2**63)


class PipeSource(VideoSource):
    """Y4M or NUT, or anything else that FFmpeg can read without seeking."""

    failures: list[MediaError] | None = None
    """If it is set, a fault in the input is put here and ends the frames, and is not raised."""

    def __init__(self, threads: int = 1, rate: Fraction | None = None) -> None:
        if sys.stdin is None or sys.stdin.isatty():
            raise MediaError("-: nothing is piped in; send it Y4M or NUT")
        self.input, self._spool = _Input(sys.stdin.fileno()), _Spool()
        super().__init__(PIPE, threads, rate)
        self.expected = None

    @property
    def files(self) -> list[Path]:
        return []

    def other_streams(self, indices: Collection[int]) -> AbstractContextManager[Streams]:
        streams = self.decoder.container.streams
        packets = self._spool.packets({index: streams[index] for index in indices})
        return nullcontext(([streams[index] for index in indices], packets))

    def discard_other_streams(self) -> None:
        self.decoder.on_other = None

    def samples(self, count: int) -> Iterator[av.VideoFrame]:
        assert self._begun
        first = list(islice(self._begun, min(count, _LOOK_AHEAD)))
        self._begun = chain(first, self._begun)
        return iter(first)

    def take_shape_at(self, index: int) -> None:
        """A pipe states its shape only once."""

    def close(self) -> None:
        super().close()
        self._spool.close()

    def _open(self) -> Decoder:
        try:
            container = av.open(self.input, "r", buffer_size=_READ_BYTES, **keep_tag_bytes())
        except (av.FFmpegError, EOFError) as error:
            cause = "is neither Y4M nor NUT" if self.input.bytes else "closed with nothing in it"
            raise MediaError(f"-: the pipe {cause}") from error
        decoder = Decoder(moving_picture(container, PIPE), PIPE, self._threads)
        decoder.on_other, decoder.length = self._spool.add, lambda: self.input.bytes
        return decoder

    def _positioned(self, start: int, stamp: int | None) -> Iterator[av.VideoFrame]:
        begun, self._begun = self._begun, None
        if not begun:
            raise MediaError("-: a pipe can be read only once")
        try:
            yield from islice(begun, start, None)
        except MediaError as error:
            if self.failures is None:
                raise
            self.failures.append(error)


class _Input:
    """A pipe, with the count and the checksum of what has been read."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self.bytes, self.sha256 = descriptor, 0, hashlib.sha256()

    def read(self, size: int) -> bytes:
        data = os.read(self._descriptor, min(size, _READ_BYTES))
        self.bytes += len(data)
        self.sha256.update(data)
        return data


class _Spool:
    """A queue of packets on the disk, where a film's sound waits for its picture."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (see close)
        self._lock, self._read_to = threading.Lock(), 0

    def add(self, packet: av.Packet) -> None:
        times = (_NO_TIME if time is None else time for time in (packet.pts, packet.dts))
        facts = packet.size, packet.stream_index, *times, packet.duration or 0, packet.is_keyframe
        with self._lock:
            self._file.seek(0, os.SEEK_END)
            self._file.writelines([_HEAD.pack(*facts), memoryview(packet)])

    def packets(self, streams: dict[int, av.stream.Stream]) -> Iterator[av.Packet | None]:
        """Gives None whenever the queue is empty, and never ends."""
        while True:
            taken = self._take()
            if not taken:
                yield None
            elif stream := streams.get(taken[0]):
                packet = taken[1]
                packet.stream, packet.time_base = stream, stream.time_base
                yield packet

    def close(self) -> None:
        self._file.close()

    def _take(self) -> tuple[int, av.Packet] | None:
        with self._lock:
            self._file.seek(self._read_to)
            if not (head := self._file.read(_HEAD.size)):
                self._read_to = self._file.truncate(0)
                return None
            size, index, pts, dts, duration, key = _HEAD.unpack(head)
            packet: av.Packet = av.Packet(size)
            self._file.readinto(memoryview(packet))
            self._read_to = self._file.tell()
        packet.pts, packet.dts = (None if time == _NO_TIME else time for time in (pts, dts))
        packet.duration, packet.is_keyframe = duration, key
        return index, packet
