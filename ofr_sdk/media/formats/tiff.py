"""Checking a TIFF file, since FFmpeg passes over strips that it cannot unpack."""

from __future__ import annotations

import struct
from pathlib import Path

from ofr_sdk.errors import MediaError

SUBFILE, BITS, COMPRESSION, STRIPS, SAMPLES, SAMPLE_FORMAT = 254, 258, 259, 273, 277, 339
# Size, depth, compression, colours, bit order, strips, planes, predictor, palette and subsampling.
_PICTURE_TAGS = {256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 292, 293, 317, 320, 530}
_UNSIGNED, _FLOAT = 1, 3
_SHORT = 3
_ZIP = (8, 32946)
_READABLE = (1, 2, 3, 4, 5, *_ZIP, 32773)  # also none, the fax codes, LZW and PackBits


def check(path: Path, data: memoryview) -> None:
    """Refuse what would be misread: tiles and JPEG strips, for instance, would come out black.

    The strict decoder refuses tags that it does not know, so `data` loses all but the picture's.
    """
    order = ">" if data[0] == ord("M") else "<"

    def number(code: str, at: int) -> int:
        return struct.unpack_from(order + code, data, at)[0]

    def directory(at: int) -> dict[int, int]:
        return {number("H", e): e for e in range(at + 2, at + 2 + 12 * number("H", at), 12)}

    def value(entries: dict[int, int], tag: int, default: int) -> int:
        if (at := entries.get(tag)) is None:
            return default
        if number("H", at + 2) != _SHORT:
            return number("I", at + 8)
        return number("H", at + 8 if number("I", at + 4) <= 2 else number("I", at + 8))

    try:
        if number("H", 2) == 43:
            raise _unreadable(path, "is a BigTIFF")
        if number("H", 2) != 42:
            raise MediaError(f"{path} is not a TIFF file")
        start = number("I", 4)
        entries = directory(start)
        following = number("I", start + 2 + 12 * number("H", start))
        if following and not value(directory(following), SUBFILE, 0) & 1:  # unless a thumbnail
            raise MediaError(f"{path} holds several pages; save one frame in each file")
        kind, bits, samples, compression = (
            value(entries, tag, 1) for tag in (SAMPLE_FORMAT, BITS, SAMPLES, COMPRESSION)
        )
    except struct.error as error:
        raise MediaError(f"{path} is cut short") from error
    if STRIPS not in entries:
        raise _unreadable(path, "is stored in tiles")
    if compression not in _READABLE:
        raise _unreadable(path, "uses a compression other than LZW, ZIP or PackBits")
    if kind == _UNSIGNED:
        known = bits in (1, 2, 4, 8, 16) or (
            bits == 12 and samples == 1 and compression not in _ZIP
        )
    else:
        known = kind == _FLOAT and bits == 32 and samples >= 3
    if not known:
        name = {_UNSIGNED: "integer", _FLOAT: "float"}.get(kind, "signed")
        raise _unreadable(path, f"holds {bits}-bit {name} {'grey' if samples < 3 else 'colour'}")
    kept = [bytes(data[at : at + 12]) for tag, at in entries.items() if tag in _PICTURE_TAGS]
    table = struct.pack(order + "H", len(kept)) + b"".join(kept) + bytes(4)
    data[start : start + len(table)] = table


def _unreadable(path: Path, fact: str) -> MediaError:
    return MediaError(
        f"{path} {fact}, and cannot be read; save it as a plain 8-bit or 16-bit TIFF, or as EXR"
    )
