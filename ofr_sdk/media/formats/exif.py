"""Exif, which PNG and JPEG hold as a small TIFF directory. Only the orientation matters here."""

from __future__ import annotations

import struct
from contextlib import suppress

from ofr_sdk.media import orientation

ORIENTATION = 274
_SHORT, _ENTRY_BYTES = 3, 12


def orientation_in(exif: bytes | memoryview) -> int:
    order = ">" if exif[:1] == b"M" else "<"
    with suppress(struct.error):
        (start,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, start)
        for at in range(start + 2, start + 2 + count * _ENTRY_BYTES, _ENTRY_BYTES):
            tag, kind = struct.unpack_from(order + "HH", exif, at)
            if tag == ORIENTATION:
                code = order + ("H" if kind == _SHORT else "I")
                return orientation.known(*struct.unpack_from(code, exif, at + 8))
    return orientation.UPRIGHT


def stating(turn: int) -> bytes:
    """A block with only this orientation."""
    return struct.pack(">4sIHHHIH6x", b"MM\0*", 8, 1, ORIENTATION, _SHORT, 1, turn)
