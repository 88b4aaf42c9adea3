"""Encoded frames kept in a plain file, until all of a film's shots can be put in one container."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import av

from ofr_sdk.media.writing.encoding import Encoder, Encoding

_HEAD = struct.Struct("<IQ?")  # size, frame number, key frame


class PacketWriter:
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
