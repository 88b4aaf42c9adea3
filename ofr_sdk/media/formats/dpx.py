"""Reading DPX, and writing it under the scanner's own header."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import av

from ofr_sdk.media import orientation
from ofr_sdk.media.formats import dpx_header as at
from ofr_sdk.media.formats.dpx_header import GENERIC, GROUPS, STANDARD, UNDEFINED, Header, parse
from ofr_sdk.media.formats.raster import (
    FILLED_HIGH,
    PACKED,
    RUN_ON,
    Components,
    Raster,
    aligned,
    components_of,
)
from ofr_sdk.media.formats.still import Parts, Still, credited, stated_rate, stated_shape
from ofr_sdk.media.frames import FLOAT, blank
from ofr_sdk.media.reel import Reel
from ofr_sdk.media.timing import packed_timecode, unpacked_timecode
from ofr_sdk.pictures.samples import Family
from ofr_sdk.pictures.video import FULL, LIMITED, UNSPECIFIED

PRINTING_DENSITY, LOGARITHMIC, UNSPECIFIED_VIDEO = 1, 3, 4
# DPX's transfers and colorimetries, as ITU-T H.273 numbers them. Of equals, the last is written.
_TRANSFERS = {2: 8, 5: 1, 6: 1, 7: 6, 9: 6, 8: 6, 10: 5}
_PRIMARIES = {5: 1, 6: 1, 10: 5, 7: 5, 9: 6, 8: 6}
_CREATOR_BYTES = 100
# Numeric fields, which are undefined when all their bits are set.
_NUMERIC = (660, 664), (784, 800), (1408, 1432), (1620, 1644), (1712, 1732), (1920, 1972)


def read(path: Path) -> Still:
    with path.open("rb", buffering=0) as file:
        header, rasters = parse(path, file)
        frame = frame_for(rasters)
        for raster in rasters:
            raster.read(file, components_of(frame))
    _tag_colour(frame, header, rasters[0].bits)
    rate = stated_rate(header.get("f", at.FILM_RATE), header.get("f", at.VIDEO_RATE))
    still = Still(
        frame,
        header.orientation,
        rate,
        unpacked_timecode(header.get("I", at.TIMECODE), rate),
        stated_shape(*header.get("II", at.ASPECT)),
        log=header.data[at.TRANSFER] in (PRINTING_DENSITY, LOGARITHMIC),
        extras=["the DPX headers"],
    )
    if header.elements > len(rasters):
        still.extras.append("the other image elements")
    if rasters[0].bits == 64:
        still.notes.append("64-bit floats are read as 32-bit ones")
    return still


def frame_for(rasters: list[Raster]) -> av.VideoFrame:
    """A blank frame with the components of these rasters."""
    first, letters = rasters[0], "".join(raster.group for raster in rasters)
    family: Family = "rgb" if "R" in letters else "yuv" if "U" in letters else "grey"
    halved = any(raster.group.count("Y") == 2 or raster.group == "UV" for raster in rasters)
    depth = first.bits if first.bits <= 16 else FLOAT
    return blank(first.width, first.height, family, depth, "A" in letters, (1, 1 + halved))


def encode(frame: av.VideoFrame, reel: Reel, source: Path | None) -> Parts:
    """The file for a frame. All of `source`, if that is a DPX file too, is kept around it."""
    components = components_of(frame)
    if source is None:
        return _afresh(_new_header(reel), components, reel)
    with source.open("rb", buffering=0) as file:
        header, rasters = parse(source, file)
        file.seek(len(header.data))
        header.data += file.read(rasters[0].offset - len(header.data))
        stored = {c: orientation.as_stored(v, header.orientation) for c, v in components.items()}
        same = next(iter(stored.values())).shape == (rasters[0].height, rasters[0].width)
        same = same and frame_for(rasters).format.name == frame.format.name
        if not same or (reel.rate_is == "given" and len(header.data) < STANDARD):
            header.set("H", at.ORIENTATION, 0)
            return _afresh(header, components, reel)
        _restate(header, reel)
        parts = [memoryview(header.data)]
        ordered = sorted(rasters, key=lambda raster: raster.offset)
        for raster, following in zip(ordered, [*ordered[1:], None], strict=True):
            end = file.seek(raster.offset + raster.size)
            between = file.read(max(following.offset - end, 0) if following else -1)
            parts += [raster.written(stored), memoryview(between)]
    return parts


def _tag_colour(frame: av.VideoFrame, header: Header, bits: int) -> None:
    frame.color_trc = _TRANSFERS.get(header.data[at.TRANSFER], UNSPECIFIED)
    frame.color_primaries = _PRIMARIES.get(header.data[at.COLORIMETRY], UNSPECIFIED)
    codes = header.get("I", at.LOW_CODE), header.get("I", at.HIGH_CODE)
    if "U" in components_of(frame):
        frame.colorspace = frame.color_primaries  # these standards' matrices have the same numbers
        frame.color_range = FULL if codes == (0, 2**bits - 1) else LIMITED
    elif codes == (16 << bits - 8, 235 << bits - 8):
        frame.color_range = LIMITED


def _new_header(reel: Reel) -> Header:
    header = Header(b"SDPX".ljust(STANDARD, b"\0"))
    for start, end in _NUMERIC:
        header.data[start:end] = b"\xff" * (end - start)
    header.set("8s4x4I", at.VERSION, b"V2.0", 1, GENERIC, STANDARD - GENERIC, 0)
    header.set("7s", at.CREATOR, b"" if reel.credit else b"ofr-sdk")
    for place, codes, tag in (
        (at.TRANSFER, _TRANSFERS, reel.colour.color_trc),
        (at.COLORIMETRY, _PRIMARIES, reel.colour.color_primaries),
    ):
        code = {theirs: ours for ours, theirs in codes.items()}.get(tag, UNSPECIFIED_VIDEO)
        header.data[place] = PRINTING_DENSITY if reel.log else code
    if reel.pixel_shape:
        header.set("II", at.ASPECT, *reel.pixel_shape.as_integer_ratio())
    if reel.rate_is != "assumed":
        _set_rate(header, reel)
    packed = packed_timecode(reel.timecode)
    header.set("I", at.TIMECODE, UNDEFINED if packed is None else packed)
    return header


def _afresh(header: Header, components: Components, reel: Reel) -> Parts:
    """A file of one element in the usual layout, under a header that is made to describe it."""
    if len(header.data) < STANDARD:
        header.data += _new_header(reel).data[len(header.data) :]
        header.set("I", at.INDUSTRY_SIZE, STANDARD - GENERIC)
        header.set("I", at.TIMECODE, packed_timecode(reel.timecode) or UNDEFINED)
    _restate(header, reel)
    if header.states_direction:
        header.set("8s", at.VERSION, b"V2.0")
    halved = reel.layout.subsampling == (1, 2)
    descriptor, group = next(
        (descriptor, group)
        for descriptor, group in GROUPS.items()
        if set(group) == set(components) and halved == (group.count("Y") == 2)
    )
    bits, offset = reel.layout.bits or 32, len(header.data)
    packing = FILLED_HIGH if bits in (10, 12) else PACKED
    raster = Raster(offset, reel.width, reel.height, group, bits, header.order, packing)
    raster = replace(raster, stride=aligned(raster.row_bytes), from_top=header.from_top(group))
    header.set("I", at.DATA_OFFSET, offset)
    header.set("I", at.FILE_SIZE, offset + raster.size)
    header.set("HIII", at.ELEMENTS, 1, reel.width, reel.height, 0)
    header.set("B", at.DESCRIPTOR, descriptor)
    # Rows end on a word, as the standard says. Some readers see that only if it is stated too.
    header.set("BHHIII", at.DEPTH, bits, packing, 0, offset, raster.stride - raster.row_bytes, 0)
    if bits == 10 and header.names_a_writer_that_runs_on:
        pixels = replace(raster, stride=RUN_ON).written(components)
        return [memoryview(header.data), pixels, memoryview(bytes(raster.size - len(pixels)))]
    return [memoryview(header.data), raster.written(components)]


def _restate(header: Header, reel: Reel) -> None:
    """Say what the job changed. The creator's name stays first, since readers go by it."""
    if reel.rate_is == "given":
        _set_rate(header, reel)
    if reel.credit:
        credit = reel.credit.encode("ascii", "replace").decode()[: _CREATOR_BYTES * 3 // 4]
        old = header.get(f"{_CREATOR_BYTES}s", at.CREATOR).partition(b"\0")[0].strip(b" \xff")
        if credit.encode() not in old:
            kept = old[: _CREATOR_BYTES - len(credit) - len("; \0")].decode("latin-1")
            header.set(f"{_CREATOR_BYTES}s", at.CREATOR, credited(kept, credit).encode("latin-1"))


def _set_rate(header: Header, reel: Reel) -> None:
    for place in at.FILM_RATE, at.VIDEO_RATE:
        header.set("f", place, reel.rate)
