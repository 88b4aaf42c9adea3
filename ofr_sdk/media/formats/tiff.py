"""Reading and writing TIFF, through tifffile and imagecodecs."""

from __future__ import annotations

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, SAMPLEFORMAT

from ofr_sdk.errors import MediaError
from ofr_sdk.media import orientation
from ofr_sdk.media.colours import chromaticities_of
from ofr_sdk.media.formats import DEVELOP, tiff_pixels
from ofr_sdk.media.formats.exif import ORIENTATION
from ofr_sdk.media.formats.raster import Raster, components_of
from ofr_sdk.media.formats.still import (
    Parts,
    Still,
    check_sides,
    credited,
    stated_chromaticities,
    stated_rate,
    stated_shape,
    unread,
)
from ofr_sdk.media.reel import Reel
from ofr_sdk.media.timing import unpacked_timecode

SOFTWARE, WHITE_POINT, PRIMARIES, PROFILE = 305, 318, 319, 34675
_DNG_VERSION, _TIMECODE, _RATE, _EXIF = 50706, 51043, 51044, 34665
_RAW = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
_PER_INCH = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
_MOST_PAGES = 16  # that are searched for the picture
# Tags that say how the old pixels were stored, that point into the old file, or that are
# written afresh. Photoshop's layers (37724) would be shown in place of the restored picture.
_NOT_COPIED = {
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 280, 281, 282, 283, 284),
    *(288, 289, 292, 293, 296, 317, 320, 322, 323, 324, 325, 330, 332, 338, 339, 340, 341),
    *(347, 400, *range(512, 522), 529, 530, 531, 532, 32997, 32998, 34853, 37724, 40965),
    *(ORIENTATION, SOFTWARE, PROFILE, _EXIF),
}
_IFD_TYPES = 13, 16, 17, 18  # pointers, and the types that only BigTIFF has

# tifffile logs each odd tag of each frame. What matters here is raised as an error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read(path: Path) -> Still:
    with _opened(path) as (page, others):
        check_sides(path, page.imagelength, page.imagewidth)
        _check_kind(path, page)
        _check_length(path, page)
        still = tiff_pixels.read(path, page)
        _describe(still, page)
        if others:
            still.notes.append("only the picture is carried over, not each TIFF's other pages")
    return still


def encode(frame: av.VideoFrame, reel: Reel, source: Path | None) -> Parts:
    """The file for a frame, uncompressed. It keeps the tags of `source`, if that is a TIFF too."""
    turn = orientation.of_display_matrix(reel.display_matrix) or orientation.UPRIGHT
    components, resolution = components_of(frame), reel.resolution
    options: dict[str, Any] = {"byteorder": "<", "software": reel.credit or "ofr-sdk"}
    options["extrasamples"] = ["unassalpha"] * reel.layout.alpha
    tags = _colour_tags(reel)
    if not resolution and reel.pixel_shape and reel.pixel_shape != 1:
        resolution, options["resolutionunit"] = reel.pixel_shape.as_integer_ratio()[::-1], "none"
    if source:
        with _opened(source) as (page, _):
            turn = _orientation(page)
            tags = [t for t in _lasting_tags(page) if t[0] != _RATE or reel.rate_is != "given"]
            options["byteorder"] = page.parent.byteorder
            options["software"] = credited(page.software, reel.credit).encode() or False
            if reel.layout.alpha and page.extrasamples:
                options["extrasamples"] = page.extrasamples[:1]
        components = {c: orientation.as_stored(view, turn) for c, view in components.items()}
        if resolution and orientation.is_sideways(turn):
            resolution = resolution[::-1]
    if turn != orientation.UPRIGHT:
        tags.append((ORIENTATION, "H", 1, turn, True))
    options |= {"resolution": resolution, "iccprofile": reel.profile, "extratags": tags}
    plane, group = next(iter(components.values())), "".join(components)
    height, width = plane.shape
    # Half floats go through as the 16 bits that they are.
    components = {c: v.view(np.uint16) if v.itemsize == 2 else v for c, v in components.items()}
    raster = Raster(0, width, height, group, 8 * plane.itemsize, options["byteorder"])
    return [_directory(raster, plane.dtype, options), raster.written(components)]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, bool]]:
    """The page that holds the picture, and whether there are others besides previews of it."""
    with path.open("rb") as stream:
        try:
            with tifffile.TiffFile(stream, _useframes=False, is_ome=False) as file:
                yield _picture(path, file)
        except (MediaError, MemoryError, PermissionError):
            raise
        except Exception as error:  # tifffile raises whatever a damaged file happens to cause
            raise MediaError(f"{path} is cut short, damaged, or fails its checksum") from error


def _picture(path: Path, file: Any) -> tuple[Any, bool]:
    """A preview may come first, with the picture after it or in a directory beneath it."""
    pages = [page for page, _ in zip(file.pages, range(_MOST_PAGES), strict=False)]
    if _DNG_VERSION in pages[0].tags:
        raise unread(path, "is a camera raw file (DNG)", DEVELOP)
    pages += list(pages[0].pages or ())[:_MOST_PAGES]
    best = max(pages, key=lambda page: (page.imagewidth * page.imagelength, page.samplesperpixel))
    others = [p for p in pages if p is not best and p.imagewidth == best.imagewidth]
    if best.imagedepth > 1 or any(page.shape == best.shape and not page.is_mask for page in others):
        raise MediaError(f"{path} holds several pages; save one frame in each file")
    return best, bool(others)


def _check_kind(path: Path, page: Any) -> None:
    if page.photometric in _RAW:
        raise unread(path, "holds a camera's raw samples", DEVELOP)
    if page.photometric not in tiff_pixels.CHANNELS:
        raise unread(path, f"holds {getattr(page.photometric, 'name', page.photometric)} colours")
    if page.sampleformat not in (SAMPLEFORMAT.UINT, SAMPLEFORMAT.IEEEFP, SAMPLEFORMAT.VOID):
        raise unread(path, "holds signed or complex samples")
    if page.dtype is None or not isinstance(page.bitspersample, int) or page.samplesperpixel > 8:
        raise unread(path, f"holds {page.samplesperpixel} samples of {page.bitspersample} bits")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.compression == COMPRESSION.OJPEG:
        raise unread(path, f"has compression {getattr(page.compression, 'name', page.compression)}")
    check_sides(path, page.tilelength or 1, page.tilewidth or 1)


def _check_length(path: Path, page: Any) -> None:
    """tifffile leaves black the strips that a file does not hold."""
    offsets, sizes = page.dataoffsets, page.databytecounts
    if min(len(offsets), len(sizes)) < math.prod(page.chunked) or not all((*offsets, *sizes)):
        raise MediaError(f"{path} is cut short: some of its strips are missing")
    needed, length = max(map(sum, zip(offsets, sizes, strict=False))), page.parent.filehandle.size
    if page.is_contiguous:  # some writers count a last strip as a whole one
        needed = min(needed, offsets[0] + page.nbytes)
    if length < needed:
        raise MediaError(f"{path} is cut short: it has {length} of {needed} bytes")


def _describe(still: Still, page: Any) -> None:
    tags = page.tags
    still.orientation = _orientation(page)
    if page.photometric != PHOTOMETRIC.SEPARATED and isinstance(page.iccprofile, bytes):
        still.profile = page.iccprofile
    still.chromaticities = stated_chromaticities(
        [*tiff_pixels.ratios(page, PRIMARIES), *tiff_pixels.ratios(page, WHITE_POINT)]
    )
    across, down = ((*tiff_pixels.ratios(page, code), 0)[0] for code in (282, 283))
    if shape := stated_shape(down, across):
        still.pixel_shape = shape if shape != 1 else None
        if (scale := _PER_INCH.get(page.resolutionunit)) and 1 < across < 2**24:
            still.resolution = across * scale, down * scale
    still.rate = stated_rate(*tiff_pixels.ratios(page, _RATE))
    if isinstance(code := tags.valueof(_TIMECODE), bytes):
        still.timecode = unpacked_timecode(int.from_bytes(code[:4], "little"), still.rate)
    if any(tag[0] not in (WHITE_POINT, PRIMARIES) for tag in _lasting_tags(page)):
        still.extras.append("the other TIFF tags")
    if _EXIF in tags:
        still.notes.append("each TIFF's Exif directory is not carried over")


def _orientation(page: Any) -> int:
    first = page.parent.pages.first  # TIFF/EP states it only beside the preview
    return orientation.known(page.tags.valueof(ORIENTATION, first.tags.valueof(ORIENTATION)))


def _lasting_tags(page: Any) -> list[tuple]:
    """The tags that still hold for a restored picture, with their values as stored."""
    tags = (tag for tag in page.tags if tag.code not in _NOT_COPIED and tag.dtype not in _IFD_TYPES)
    # tifffile's own description gives the shape of the old pixels.
    return [tag.astuple() for tag in tags if not (tag.code == 270 and page.is_shaped)]


def _colour_tags(reel: Reel) -> list[tuple]:
    xy = chromaticities_of(reel)
    if not xy or reel.layout.family == "grey" or not all(0 <= value <= 1 for value in xy):
        return []
    ratios = [n for value in xy for n in Fraction(value).limit_denominator().as_integer_ratio()]
    return [(PRIMARIES, "2I", 6, ratios[:12], True), (WHITE_POINT, "2I", 2, ratios[12:], True)]


def _directory(raster: Raster, dtype: np.dtype, options: dict[str, Any]) -> memoryview:
    """All that precedes the pixels. It is written for one row, which saves copying them all."""
    data, channels = io.BytesIO(), len(raster.group)
    tifffile.imwrite(
        data,
        np.zeros((1, raster.width, channels)[: 2 + (channels > 1)], dtype),
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        metadata=None,
        **options,
    )
    data.seek(0)
    with tifffile.TiffFile(data) as file:
        page = file.pages.first
        start = page.dataoffsets[0]
        for name in "ImageLength", "RowsPerStrip", "StripByteCounts":
            value = raster.size if name == "StripByteCounts" else raster.height
            page.tags[name].overwrite(value, dtype="I")
    return data.getbuffer()[:start]
