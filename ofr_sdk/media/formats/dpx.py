"""Writing DPX (SMPTE ST 268) under a scanner's own header, which FFmpeg's encoder would discard."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ofr_sdk.errors import MediaError
from ofr_sdk.media.reel import Reel

# Byte offsets of header fields.
DATA_OFFSET, FILE_SIZE, ELEMENTS, SIZE, DESCRIPTOR, TRANSFER, DEPTH = 4, 16, 770, 772, 800, 801, 803
PACKING, ASPECT, FILM_RATE, TIMECODE, VIDEO_RATE = 804, 1628, 1724, 1920, 1940
CREATOR, DEVICE = 160, 1556
GENERIC, STANDARD = 1664, 2048
_NUMERIC = (660, 664), (780, 800), (1408, 1432), (1620, 1644), (1712, 1732), (1920, 1972)
DESCRIPTORS = {1: 6, 3: 50, 4: 51}
PRINTING_DENSITY, LOGARITHMIC = 1, 3
# ITU-T H.273's transfers and primaries, as DPX numbers them. 4 is "unspecified video".
TRANSFERS, PRIMARIES = {1: 6, 6: 8, 8: 2}, {1: 6, 5: 7, 6: 8}


def check(path: Path, data: memoryview) -> tuple[int, int]:
    """The height and width of a DPX file that holds all of its one picture."""
    if len(data) < GENERIC:
        raise MediaError(f"{path} is cut short")
    if bytes(data[:4]) not in (b"SDPX", b"XPDS"):
        raise MediaError(f"{path} is not a DPX file")
    order = _order(data)
    elements, width, height = struct.unpack_from(f"{order}HII", data, ELEMENTS)
    if 1 < elements <= 8:
        raise MediaError(f"{path} holds {elements} image elements, and only one can be read")
    if data[DEPTH] == 10 and not any(data[PACKING : PACKING + 2]):
        raise MediaError(
            f"{path} packs its 10-bit samples across words, and cannot be read; "
            "save it filled (method A), or with 16 bits"
        )
    channels = {50: 3, 51: 4, 52: 4, 100: 2, 102: 3, 103: 4}.get(data[DESCRIPTOR], 1)
    least = _data_offset(data) + width * height * channels * data[DEPTH] // 8
    declared = struct.unpack_from(f"{order}I", data, FILE_SIZE)[0]
    # Some writers get the size field wrong, so it counts only where the picture could be in it.
    if len(data) < least or len(data) < declared <= least + (least - GENERIC) // 15:
        raise MediaError(f"{path} is cut short: it has {len(data)} of {max(declared, least)} bytes")
    return height, width


def header_of(path: Path) -> bytearray:
    """All that precedes the pixels, user data included."""
    with path.open("rb") as file:
        header = file.read(GENERIC)
        return bytearray(header + file.read(max(0, _data_offset(header) - GENERIC)))


def is_log(path: Path) -> bool:
    return header_of(path)[TRANSFER] in (PRINTING_DENSITY, LOGARITHMIC)


def new_header(reel: Reel, timecode: str | None) -> bytearray:
    header = bytearray(STANDARD)
    # Numeric fields with all bits set are undefined.
    for start, end in _NUMERIC:
        header[start:end] = b"\xff" * (end - start)
    struct.pack_into(">4sI8s4x4I", header, 0, b"SDPX", STANDARD, b"V2.0", 1, GENERIC, 384, 0)
    struct.pack_into("7s", header, CREATOR, b"ofr-sdk")
    struct.pack_into(">HIII", header, ELEMENTS, 1, reel.width, reel.height, 0)
    header[TRANSFER] = TRANSFERS.get(reel.colour.color_trc, 4)
    header[TRANSFER + 1] = PRIMARIES.get(reel.colour.color_primaries, 4)
    if reel.pixel_shape:
        struct.pack_into(">II", header, ASPECT, *reel.pixel_shape.as_integer_ratio())
    for place in FILM_RATE, VIDEO_RATE:
        struct.pack_into(">f", header, place, reel.rate)
    digits = "".join(filter(str.isdecimal, timecode or ""))
    if timecode and len(digits) == 8:
        drop_frame = 0x40 if timecode[8] != ":" else 0
        struct.pack_into(">I", header, TIMECODE, int(digits, 16) | drop_frame)
    return header


def encode(header: bytearray, components: Sequence[np.ndarray], bits: int) -> list[memoryview]:
    """The parts of a file: `header`, corrected to describe the pixels, and then the pixels."""
    order, (height, width) = _order(header), components[0].shape
    if bits == 10:
        # These two scanners run rows on without padding, and readers go by their names.
        unpadded = header.startswith(b"Scanity", DEVICE) or header.startswith(
            b"Lasergraphics Inc.", CREATOR
        )
        pixels = _ten_bit_words(components, unpadded).astype(f"{order}u4", copy=False)
    else:
        sample = np.dtype(f"{order}u{-(-bits // 8)}")
        count, per_word = width * len(components), 4 // sample.itemsize
        # Rows should end on a word. A source that runs them on has readers that expect it.
        declared = struct.unpack_from(f"{order}I", header, FILE_SIZE)[0]
        if declared == len(header) + height * count * sample.itemsize:
            per_word = 1
        pixels = np.zeros((height, -(-count // per_word) * per_word), sample)
        for index, plane in enumerate(components):
            pixels[:, index : count : len(components)] = plane << 4 if bits == 12 else plane
    header[DESCRIPTOR] = DESCRIPTORS[len(components)]
    packing = int(bits in (10, 12))  # method A: each word is filled from its top
    struct.pack_into(f"{order}BHHIII", header, DEPTH, bits, packing, 0, len(header), 0, 0)
    struct.pack_into(f"{order}I", header, FILE_SIZE, len(header) + pixels.nbytes)
    return [memoryview(header), pixels.reshape(-1).view(np.uint8).data]


def _ten_bit_words(components: Sequence[np.ndarray], unpadded: bool) -> np.ndarray:
    """Three samples to a word: colour from the top bits down, and grey from the bottom up."""
    thirds = list(components)
    if len(components) != 3:
        rows = np.stack(components, axis=-1).reshape(len(components[0]), -1)
        spare = -rows.shape[1] % 3
        # Older readers want the padded length even of an unpadded file.
        if unpadded:
            rows, spare = rows.reshape(1, -1), spare * len(rows)
        rows = np.pad(rows, ((0, 0), (0, spare)))
        thirds = [rows[:, start::3] for start in ((2, 1, 0) if len(components) == 1 else range(3))]
    words = thirds[0].astype(np.uint32)
    for start in range(0, len(words), 32):  # in strips that stay in the cache
        strip = words[start : start + 32]
        for third in thirds[1:]:
            strip <<= 10
            strip |= third[start : start + 32]
        strip <<= 2
    return words


def _order(header: bytes | bytearray | memoryview) -> str:
    return ">" if header[0] == ord("S") else "<"


def _data_offset(header: bytes | memoryview) -> int:
    return struct.unpack_from(f"{_order(header)}I", header, DATA_OFFSET)[0]
