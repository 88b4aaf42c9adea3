"""Checking a TIFF file, since FFmpeg passes over strips that it cannot unpack."""

from __future__ import annotations

import struct
from pathlib import Path

from ofr_sdk.errors import MediaError

SUBFILE, BITS, FILL_ORDER, STRIPS, SAMPLE_FORMAT = 254, 258, 266, 273, 339
# Size, depth, compression, colour model, strips, planes, predictor, palette and subsampling.
_PICTURE_TAGS = {256, 257, 258, 259, 262, 273, 277, 278, 279, 284, 292, 293, 317, 320, 530}
_UNSIGNED, _SHORT = 1, 3


def check(path: Path, data: memoryview) -> bool:
    """Refuse what would be misread. True if the strict decoder can now be used.

    That decoder also refuses tags that it does not know, so `data` loses all but the picture's.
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
        if number("H", 2) != 42:
            raise MediaError(f"{path} is not a classic TIFF file")
        start = number("I", 4)
        entries = directory(start)
        following = number("I", start + 2 + 12 * number("H", start))
        if following and not value(directory(following), SUBFILE, 0) & 1:  # unless a thumbnail
            raise MediaError(f"{path} holds several pages; save one frame in each file")
        if value(entries, SAMPLE_FORMAT, _UNSIGNED) != _UNSIGNED and value(entries, BITS, 1) < 32:
            raise MediaError(f"{path} holds signed or half-float samples, which cannot be read")
        if value(entries, FILL_ORDER, 1) != 1 or STRIPS not in entries:
            return False
    except struct.error as error:
        raise MediaError(f"{path} is cut short") from error
    kept = [bytes(data[at : at + 12]) for tag, at in entries.items() if tag in _PICTURE_TAGS]
    table = struct.pack(order + "H", len(kept)) + b"".join(kept) + bytes(4)
    data[start : start + len(table)] = table
    return True
