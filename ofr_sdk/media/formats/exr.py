"""Checking an OpenEXR file, since FFmpeg leaves its missing or damaged blocks black."""

from __future__ import annotations

import struct
import zlib
from pathlib import Path

from ofr_sdk.errors import MediaError

TILED, MULTI_PART = 0x200, 0x1000
ZIP_LINES = {2: 1, 3: 16}  # scan lines in a block, by compression method
HALF = 1


def check(path: Path, data: bytes) -> None:
    try:
        _check(path, data)
    except (struct.error, ValueError, KeyError) as error:
        raise MediaError(f"{path} is cut short, or is not an EXR file") from error
    except zlib.error as error:
        raise MediaError(f"{path} fails its checksum") from error


def _check(path: Path, data: bytes) -> None:
    (flags,) = struct.unpack_from("<I", data, 4)
    if flags & MULTI_PART:
        raise MediaError(f"{path} holds several parts, and only one can be read")
    attributes, at = {}, 8
    while (name_end := data.index(0, at)) > at:
        value = data.index(0, name_end + 1) + 5
        (size,) = struct.unpack_from("<I", data, value - 4)
        attributes[data[at:name_end]], at = data[value : value + size], value + size
    left, _, right, bottom = struct.unpack("<4i", attributes[b"dataWindow"])
    line = (right - left + 1) * _pixel_bytes(attributes[b"channels"])
    lines = 0 if flags & TILED else ZIP_LINES.get(attributes[b"compression"][0], 0)
    head = struct.Struct("<i12xI" if flags & TILED else "<iI")
    # The table of blocks runs up to the first of them.
    at, first = at + 1, len(data)
    while at < first:
        (offset,) = struct.unpack_from("<Q", data, at)
        at, first = at + 8, min(first, offset)
        row, size = head.unpack_from(data, min(offset, len(data)))
        block = memoryview(data)[offset + head.size :][:size]
        if len(block) < size or offset < at:
            raise MediaError(f"{path} is cut short")
        if lines and size < line * min(lines, bottom - row + 1):  # a larger block is stored raw
            zlib.decompressobj().decompress(block, line * lines + 1)


def _pixel_bytes(channels: bytes) -> int:
    total = at = 0
    while (end := channels.index(0, at)) > at:
        total += 2 if channels[end + 1] == HALF else 4
        at = end + 17
    return total
