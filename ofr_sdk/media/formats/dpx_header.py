"""The header of a DPX file (SMPTE ST 268), and where it puts the file's pixels."""

from __future__ import annotations

import os
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from ofr_sdk.errors import MediaError
from ofr_sdk.media.formats.raster import FILLED_HIGH, PACKED, RUN_ON, WORD, Raster, aligned
from ofr_sdk.media.formats.still import check_sides, unread

# Byte offsets of fields.
DATA_OFFSET, FILE_SIZE, INDUSTRY_SIZE, CREATOR, ORIENTATION, ELEMENTS = 4, 16, 28, 160, 768, 770
VERSION, DIRECTION = 8, 668
SIZE, DEVICE, ASPECT, FILM_RATE, TIMECODE, VIDEO_RATE = 772, 1556, 1628, 1724, 1920, 1940
# Those of the first image element. Each further element's are `ELEMENT_BYTES` later.
SIGN, LOW_CODE, HIGH_CODE, DESCRIPTOR, TRANSFER, COLORIMETRY = 780, 784, 792, 800, 801, 802
DEPTH, PACKING, ELEMENT_BYTES = 803, 804, 72
GENERIC, STANDARD = 1664, 2048
"""The length of the header without, and with, its film and television parts."""
UNDEFINED = 0xFFFFFFFF
ORIENTATIONS = 1, 2, 4, 3, 5, 6, 8, 7
"""DPX's orientations, in TIFF's numbers."""
_BOTTOM_UP, _HALF_TURN = 2, 3
GROUPS = {
    6: "Y",
    50: "RGB",
    51: "RGBA",
    52: "ABGR",
    100: "UYVY",
    101: "UYAVYA",
    102: "UYV",
    103: "UYVA",
}
"""The descriptors of elements that are a picture by themselves."""
_PLANES = {1: "R", 2: "G", 3: "B", 4: "A", 7: "UV"}
_ANY_GREY = 0, 1, 2, 3, 4, 8, 9  # a lone separation, matte or composite is shown as grey
# These run their 10-bit rows on, and other readers go by their names.
_RUNNING_ON = (DEVICE, b"Scanity"), (CREATOR, b"Lasergraphics Inc."), (CREATOR, b"DIAMANT-Film")
# Some little-endian writers forget to swap this field.
_PACKINGS = {0: 0, 1: 1, 2: 2, 0x100: 1, 0x200: 2}


class Header:
    """The fields of a header, which may be changed. Any past its end are undefined."""

    def __init__(self, data: bytes | bytearray) -> None:
        self.data = bytearray(data)
        self.order = ">" if data[0] == ord("S") else "<"

    def get(self, code: str, at: int) -> Any:
        """A field's value, or a tuple of several, by `struct`'s code."""
        form = struct.Struct(self.order + code)
        values = form.unpack(self.data[at : at + form.size].ljust(form.size, b"\xff"))
        return values if len(values) > 1 else values[0]

    def set(self, code: str, at: int, *values: Any) -> None:
        struct.pack_into(self.order + code, self.data, at, *values)

    @property
    def orientation(self) -> int:
        code = self.get("H", ORIENTATION)
        if code == _HALF_TURN and self.data.startswith(b"OpenImageIO", CREATOR):
            code = _BOTTOM_UP  # its writer (3.2) puts the one for the other
        return ORIENTATIONS[code if code < len(ORIENTATIONS) else 0]

    @property
    def elements(self) -> int:
        count = self.get("H", ELEMENTS)
        return count if 1 <= count <= 8 else 1

    def from_top(self, group: str) -> bool:
        """Whether samples run from the top of a word down.

        ST 268-2 has a field for it. Before that, colour's did and grey's did not.
        """
        return self.data[DIRECTION] == 1 if self.states_direction else len(group) > 1

    @property
    def states_direction(self) -> bool:
        return self.data.startswith(b"V2.0HDR", VERSION) and self.data[DIRECTION] in (0, 1)

    @property
    def names_a_writer_that_runs_on(self) -> bool:
        return any(self.data.startswith(name, at) for at, name in _RUNNING_ON)


def parse(path: Path, file: BinaryIO) -> tuple[Header, list[Raster]]:
    """The header, as far as `STANDARD`, and the rasters that make up the picture."""
    start = file.read(STANDARD)
    if len(start) < GENERIC:
        raise MediaError(f"{path} is cut short")
    header = Header(start)
    check_sides(path, *header.get("II", SIZE)[::-1])
    length = file.seek(0, os.SEEK_END)
    rasters: list[Raster] = []
    for element, group in _picture_elements(path, header).items():
        raster = _stated(path, header, element, group)
        if rasters and (raster.bits != rasters[0].bits or raster.offset <= rasters[0].offset):
            raise unread(path, "has image elements of several depths, or with no place stated")
        rasters.append(_located(path, file, length, header, element, raster))
    del header.data[rasters[0].offset :]
    return header, rasters


def _picture_elements(path: Path, header: Header) -> dict[int, str]:
    """The elements that are restored, each with its components. A matte element is alpha."""
    places = [element * ELEMENT_BYTES for element in range(header.elements)]
    codes = [header.data[DESCRIPTOR + place] for place in places]
    groups = [GROUPS.get(code) or _PLANES.get(code, "") for code in codes]
    count = 3 if sorted(groups[:3]) == list("BGR") else 2 if groups[:2] == ["Y", "UV"] else 1
    if count == 1 and codes[0] not in GROUPS:
        if codes[0] not in _ANY_GREY:
            raise unread(path, f"holds components of descriptor {codes[0]}")
        groups[0] = "Y"
    letters, depths = "".join(groups[:count]), [header.data[DEPTH + place] for place in places]
    has_room = "A" not in letters and (letters != "Y" or depths[0] not in (10, 12))
    count += has_room and groups[count : count + 1] == ["A"] and depths[count] == depths[0]
    return dict(enumerate(groups[:count]))


def _stated(path: Path, header: Header, element: int, group: str) -> Raster:
    """An element as its own fields describe it."""
    at = element * ELEMENT_BYTES
    width, height = header.get("II", SIZE)
    bits, packing, encoding, offset = header.get("BHHI", DEPTH + at)
    if encoding not in (0, 0xFFFF):
        raise unread(path, "is run-length encoded")
    if bits not in (8, 10, 12, 16, 32, 64) or (bits > 16 and "U" in group):
        raise unread(path, f"holds {bits}-bit {'YCbCr ' * ('U' in group)}samples")
    if bits <= 16 and header.get("I", SIGN + at) == 1:
        raise unread(path, "holds signed samples")
    if bits in (10, 12) and packing not in _PACKINGS:
        raise unread(path, f"packs its samples by method {packing}")
    if width % 2 and group in ("UYVY", "UYAVYA", "UV"):
        raise unread(path, "is 4:2:2 with an odd width")
    if not GENERIC <= offset < UNDEFINED:
        offset = header.get("I", DATA_OFFSET)
    if offset < GENERIC:
        raise MediaError(f"{path} is damaged: its header puts the picture at byte {offset}")
    packing = _PACKINGS.get(packing, FILLED_HIGH)
    from_top = header.from_top(group)
    if header.states_direction and bits <= 16 and (bits != 10 or packing == PACKED):
        # Packed samples are read from the bottom of each word, and others in the file's order.
        usual = header.order == ">" and (bits in (8, 16) or packing != PACKED)
        if from_top != usual:
            raise unread(path, f"holds each word's {bits}-bit samples in reverse (ST 268-2)")
    return Raster(offset, width, height, group, bits, header.order, packing, from_top=from_top)


def _located(
    path: Path, file: BinaryIO, length: int, header: Header, element: int, stated: Raster
) -> Raster:
    """An element as it really lies in the file, since writers depart from the standard.

    A layout that exactly fills the file is the best evidence, and the header's word comes next.
    """
    row_padding, end_padding = (
        0 if padding == UNDEFINED else padding
        for padding in header.get("II", PACKING + 8 + element * ELEMENT_BYTES)
    )
    end = length
    if element + 1 < header.elements:
        following = header.get("I", PACKING + 4 + (element + 1) * ELEMENT_BYTES)
        end = following if stated.offset < following < length else length
    tight = stated.row_bytes
    # Stated padding may or may not count the bytes that complete a row's last word.
    strides = [aligned(tight) + row_padding, tight + row_padding][
        :: -1 if row_padding % WORD else 1
    ]
    standard = [replace(stated, stride=stride) for stride in (*strides, aligned(tight))]
    likely = [*standard, stated]
    if stated.packing == PACKED and stated.bits in (10, 12):  # filled, but not flagged so
        filled = replace(stated, packing=FILLED_HIGH)
        likely.append(replace(filled, stride=aligned(filled.row_bytes)))
    if not element and (offset := header.get("I", DATA_OFFSET)) >= GENERIC:
        likely += [replace(raster, offset=offset) for raster in likely]
    named = stated.bits == 10 and header.names_a_writer_that_runs_on
    fitting = [raster for raster in standard if raster.offset + raster.size <= end]
    exact = (r for r in likely if end - r.offset in (r.size, aligned(r.size), r.size + end_padding))
    if not (named and fitting) and (found := next(exact, None)):
        return found
    if fitting:
        return stated if _runs_on(file, fitting[0], named) else fitting[0]
    whole = named or header.get("I", FILE_SIZE) == length
    if whole and stated.offset + stated.size <= end:
        return stated
    needed = stated.offset + standard[-1].size
    raise MediaError(f"{path} is cut short: it has {length} of {max(needed, length + 1)} bytes")


def _runs_on(file: BinaryIO, padded: Raster, named: bool) -> bool:
    """Whether rows run on in a file that is long enough for padded ones, going by its blanks."""
    if not padded.rows_can_part or padded.stride != aligned(padded.row_bytes):
        return False
    shorter = replace(padded, stride=RUN_ON).size
    file.seek(padded.offset + shorter)
    blank_tail = len(set(file.read(padded.size - shorter))) <= 1
    if blank_tail == named:
        return named
    return not padded.has_blank_row_ends(file)
