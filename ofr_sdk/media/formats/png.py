"""The chunks around a PNG's pixels, most of which FFmpeg would drop."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ofr_sdk.media import orientation
from ofr_sdk.media.formats import exif
from ofr_sdk.media.formats.still import Parts, Still, stated_chromaticities
from ofr_sdk.media.reel import Reel

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_INCHES_IN_A_METRE = 1 / 0.0254
_MOST_PROFILE = 2**26
_PIXELS = b"IHDR", b"IDAT", b"IEND"
_COLOUR = b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP"
_TEXT = b"tEXt", b"zTXt", b"iTXt", b"eXIf"
_LASTING = *_COLOUR, *_TEXT, b"pHYs", b"mDCV", b"cLLI"

Chunk = tuple[bytes, bytes | memoryview]


def describe(still: Still, data: memoryview) -> None:
    for name, content in _chunks(data):
        if name == b"pHYs" and len(content) == 9:
            across, down, in_metres = struct.unpack(">IIB", content)
            if in_metres and across and down:
                still.resolution = _per_inch(across), _per_inch(down)
        elif name == b"cHRM" and len(content) == 32:
            xy = [value / 100000 for value in struct.unpack(">8I", content)]
            still.chromaticities = stated_chromaticities(xy[2:] + xy[:2])  # white comes first
        elif name == b"iCCP":
            with suppress(zlib.error):  # after its name, and a byte for the method
                packed = bytes(content).partition(b"\0")[2][1:]
                still.profile = zlib.decompressobj().decompress(packed, _MOST_PROFILE) or None
        elif name == b"eXIf":
            still.orientation = exif.orientation_in(content)
        if name in _TEXT:
            still.extras = ["the PNG files' text and Exif"]


def is_animated(data: memoryview) -> bool:
    return any(name == b"acTL" and int.from_bytes(held[:4]) > 1 for name, held in _chunks(data))


def lasting_chunks(source: Path) -> tuple[list[Chunk], int]:
    """What a source says of its picture, and the orientation that this includes."""
    kept = [chunk for chunk in _chunks(memoryview(source.read_bytes())) if chunk[0] in _LASTING]
    return kept, exif.orientation_in(dict(kept).get(b"eXIf", b""))


def with_chunks(encoded: memoryview, reel: Reel, kept: list[Chunk] | None) -> Parts:
    """An encoded PNG, made to say what its source said: `kept`, or else what `reel` knows."""
    chunks = list(_chunks(encoded))
    if kept is None:
        kept = _new_chunks(reel, {name: content for name, content in chunks if name in _LASTING})
    if reel.credit:
        credit = b"tEXt", b"Software\0" + reel.credit.encode("latin-1", "replace")
        kept = kept if credit in kept else [*kept, credit]
    heading, *pixels = (chunk for chunk in chunks if chunk[0] in _PIXELS)
    parts = [memoryview(_SIGNATURE)]
    for name, content in heading, *kept, *pixels:
        checksum = zlib.crc32(content, zlib.crc32(name)).to_bytes(4)
        parts += map(memoryview, (len(content).to_bytes(4) + name, content, checksum))
    return parts


def _new_chunks(reel: Reel, encoders: dict[bytes, bytes | memoryview]) -> list[Chunk]:
    chunks = {name: content for name, content in encoders.items() if name not in _TEXT}
    if reel.profile:
        chunks = {name: content for name, content in chunks.items() if name not in _COLOUR}
        chunks[b"iCCP"] = b"ICC profile\0\0" + zlib.compress(reel.profile)
    elif (xy := reel.chromaticities) and all(0 <= value <= 1 for value in xy):
        chunks[b"cHRM"] = struct.pack(">8I", *(round(100000 * value) for value in xy[6:] + xy[:6]))
    if reel.resolution:
        per_metre = (round(side * _INCHES_IN_A_METRE) for side in reel.resolution)
        chunks[b"pHYs"] = struct.pack(">IIB", *per_metre, 1)
    turn = orientation.of_display_matrix(reel.display_matrix)
    if turn and turn != orientation.UPRIGHT:
        chunks[b"eXIf"] = exif.stating(turn)
    return list(chunks.items())


def _chunks(data: memoryview) -> Iterator[Chunk]:
    at = len(_SIGNATURE)
    while at + 12 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        yield name, data[at + 8 : at + 8 + size]
        at = len(data) if name == b"IEND" else at + 12 + size


def _per_inch(per_metre: int) -> float:
    """Undoing the rounding of a whole number of pixels to the inch."""
    exact = per_metre / _INCHES_IN_A_METRE
    return round(exact) if abs(exact - round(exact)) * _INCHES_IN_A_METRE < 1 <= exact else exact
