"""Encoded frames kept in a plain file, until all of a film's shots can be put in one container."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media.reading.decoding import keep_tag_bytes
from ofr_sdk.media.writing.encoding import Encoder, Encoding

_HEAD = struct.Struct("<IQ?")  # size, frame number, key frame


class PacketWriter:
    """Encodes one run of frames into such a file."""

    def __init__(self, path: Path, encoding: Encoding, threads: int) -> None:
        self._encoder = Encoder(encoding, threads)
        self._file = path.open("wb")

    def write(self, frame: av.VideoFrame, number: int) -> None:
        self._keep(self._encoder.encode(frame, number))

    def finish(self) -> None:
        self._keep(self._encoder.finish())
        self._file.close()

    def close(self) -> None:
        """Let go of the file without flushing it, which a full disk would refuse again."""
        self._file.raw.close()

    def _keep(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            self._file.write(_HEAD.pack(packet.size, packet.pts, packet.is_keyframe))
            self._file.write(memoryview(packet))


class PacketSource:
    """The picture of a video that we wrote, taken apart again into the runs that it was made of."""

    def __init__(self, path: Path) -> None:
        self._path, self._container = path, av.open(str(path.absolute()), **keep_tag_bytes())
        stream = self._container.streams.video[0]
        self._is_h264 = stream.codec_context.name == "h264"
        self._packets = (packet for packet in self._container.demux(stream) if packet.size)
        self._passed = 0

    def skip(self, count: int) -> None:
        """Pass the next run by. It is read only if a later one is copied."""
        self._passed += count

    def copy(self, numbers: Sequence[int], path: Path) -> None:
        """Write the next run, whose frames have these numbers, as a `PacketWriter` did."""
        run = islice(self._packets, self._passed, self._passed + len(numbers))
        self._passed, heads = 0, []
        with path.open("wb") as file:
            for packet in run:
                data = _with_start_codes(packet) if self._is_h264 else memoryview(packet)
                heads.append((packet.pts, file.tell(), packet.size, packet.is_keyframe))
                file.write(bytes(_HEAD.size))
                file.write(data)
            if len(heads) != len(numbers):
                raise MediaError(f"{self._path}: it holds fewer frames than its record lists")
            # They are stored in the order of decoding, so their numbers are known only now.
            for (_, place, size, key), number in zip(sorted(heads), numbers, strict=True):
                file.seek(place)
                file.write(_HEAD.pack(size, number, key))

    def close(self) -> None:
        self._container.close()


def _with_start_codes(packet: av.Packet) -> bytearray:
    """H.264 as its encoder gives it. A container has a length in each start code's place."""
    data, place = bytearray(memoryview(packet)), 0
    while place < len(data):
        length = int.from_bytes(data[place : place + 4])
        data[place : place + 4] = b"\0\0\0\1"
        place += 4 + length
    return data


def read_packets(paths: Iterable[Path]) -> Iterator[av.Packet]:
    """The packets of these files, in decoding order, with frame numbers for timestamps."""
    for path in paths:
        with path.open("rb") as file:
            while head := file.read(_HEAD.size):
                size, number, key = _HEAD.unpack(head)
                packet: av.Packet = av.Packet(size)
                file.readinto(memoryview(packet))
                packet.pts, packet.is_keyframe = number, key
                yield packet
