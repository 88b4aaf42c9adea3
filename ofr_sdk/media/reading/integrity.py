"""Damage that FFmpeg reads past without an error."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import BinaryIO

from ofr_sdk.media.formats.matroska import segment_end

_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# FFV1's CRC register starts, and so ends, at 0 in version 3 and at 0x7A8C4079 in version 4.
_FFV1_REGISTERS = [int(f"{start:032b}"[::-1], 2) ^ 0xFFFFFFFF for start in (0, 0x7A8C4079)]
_BOXES = (b"mdat", b"moov", b"moof")


def is_cut_short(path: Path, container: str) -> bool:
    """Whether the file's own structure promises more bytes than it has."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if "matroska" in container:
            return segment_end(file) > size
        return container.startswith(("mov", "avi")) and _chunks_end(file, container == "avi") > size


def _chunks_end(file: BinaryIO, riff: bool) -> int:
    """Where the last top-level RIFF chunk or QuickTime box with film in it says that it ends."""
    at = end = 0
    while len(head := file.read(16)) >= 8:
        if riff:
            name, size = head[:4], int.from_bytes(head[4:8], "little") + 8
            size += size % 2
        else:
            name, size = head[4:8], int.from_bytes(head[:4])
            size = int.from_bytes(head[8:]) if size == 1 else size
        if size < 8 or (riff and size > 0xFFFFFFFF) or not name.strip().isalnum():
            break  # written to a pipe, or followed by padding
        at += size
        end = at if name in (b"RIFF", *_BOXES) else end
        file.seek(min(at, 2**43))
    return end


class Ffv1Checksums:
    """Checks FFV1's slice CRCs (RFC 9043), whose failure FFmpeg only logs and conceals.

    Whether a stream has them is range-coded in its header, so it is seen from the packets instead.
    """

    def __init__(self) -> None:
        self._present = False
        self._suspect: int | None = None

    def failed_frame(self, packet: bytes, index: int) -> int | None:
        # Each slice ends with the CRC that returns the register to its start, so a whole packet
        # does too. zlib has the same polynomial, with the bits in the other order.
        flipped = packet.translate(_REVERSED)
        if any(zlib.crc32(flipped, start) == start for start in _FFV1_REGISTERS):
            self._present = True
            return self._suspect
        if self._present or _has_crc_footers(packet):
            return index
        self._suspect = index if self._suspect is None else self._suspect
        return None


def _has_crc_footers(packet: bytes) -> bool:
    """Whether 8-byte footers (size, status, CRC) chain from the packet's end to its start."""
    end = len(packet)
    while end >= 8 and packet[end - 5] == 0:
        end -= 8 + int.from_bytes(packet[end - 8 : end - 5])
    return end == 0
