"""Reading Kodak's Cineon format (version 4.5), from which DPX grew."""

from __future__ import annotations

import os
import struct
from dataclasses import replace
from pathlib import Path

from ofr_sdk.errors import MediaError
from ofr_sdk.media.formats import dpx
from ofr_sdk.media.formats.raster import (
    FILLED_HIGH,
    FILLED_LOW,
    PACKED,
    Raster,
    aligned,
    components_of,
)
from ofr_sdk.media.formats.still import Still, check_sides, stated_rate, unread

# Byte offsets of fields. Each further channel's depth and size are `_CHANNEL_BYTES` later.
_DATA_OFFSET, _ORIENTATION, _DEPTH, _INTERLEAVE, _FILM_RATE = 4, 192, 198, 680, 1072
_CHANNEL_BYTES, _GENERIC, _STANDARD = 28, 1024, 2048
_ORIENTATIONS = dict(enumerate((1, 4, 2, 3, 5, 6, 8, 7)))  # in TIFF's numbers
# For each depth, the packings that are read. They put samples in cells of 1, 2 or 4 bytes.
_PACKINGS = {
    8: dict.fromkeys((0, 1, 2, 5, 6), PACKED),
    10: {0: PACKED, 5: FILLED_HIGH, 6: FILLED_LOW},
    12: {0: PACKED, 3: FILLED_HIGH, 4: FILLED_LOW, 5: FILLED_HIGH},
    16: dict.fromkeys(range(7), PACKED),
}
_MOST_PADDING = 2**16


def read(path: Path) -> Still:
    with path.open("rb", buffering=0) as file:
        header = file.read(_STANDARD)
        if len(header) < _GENERIC:
            raise MediaError(f"{path} is cut short")
        raster = _raster(path, header)
        length = file.seek(0, os.SEEK_END)
        if raster.offset + (unpadded := replace(raster, stride=raster.row_bytes)).size == length:
            raster = unpadded
        if length < (needed := raster.offset + raster.size):
            raise MediaError(f"{path} is cut short: it has {length} of {needed} bytes")
        frame = dpx.frame_for([raster])
        raster.read(file, components_of(frame))
    rate = None
    if raster.offset >= _FILM_RATE + 4:
        rate = stated_rate(*struct.unpack_from(raster.order + "f", header, _FILM_RATE))
    turn = _ORIENTATIONS.get(header[_ORIENTATION], 1)
    return Still(frame, turn, rate, log=True, extras=["the Cineon headers"])


def _raster(path: Path, header: bytes) -> Raster:
    order, channels = ">" if header[0] == 0x80 else "<", header[_ORIENTATION + 1]
    if channels not in (1, 3, 4):
        raise unread(path, f"holds {channels} channels")
    (bits, width, height), *others = {
        struct.unpack_from(order + "BxII", header, _DEPTH + channel * _CHANNEL_BYTES)
        for channel in range(channels)
    }
    if others:
        raise unread(path, "holds channels of several sizes or depths")
    check_sides(path, height, width)
    interleave, packing, signed, padding = struct.unpack_from(order + "3BxI", header, _INTERLEAVE)
    packing &= 0x7F  # the top bit only says that pixels may share a word
    if channels > 1 and interleave in (1, 2):
        raise unread(path, "stores its channels one after another")
    if signed == 1 or packing not in _PACKINGS.get(bits, ()):
        raise unread(
            path, f"holds {'signed ' * (signed == 1)}{bits}-bit samples, packing {packing}"
        )
    (offset,) = struct.unpack_from(order + "I", header, _DATA_OFFSET)
    group = "RGBA"[:channels] if channels > 1 else "Y"
    raster = Raster(offset, width, height, group, bits, order, _PACKINGS[bits][packing])
    return replace(raster, stride=aligned(raster.row_bytes) + padding * (padding < _MOST_PADDING))
