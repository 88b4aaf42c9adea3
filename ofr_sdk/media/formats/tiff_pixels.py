"""A TIFF page's samples as a frame, whatever their depth and colour model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import av
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from ofr_sdk.media.formats.raster import Raster, components_of
from ofr_sdk.media.formats.still import Still, unread
from ofr_sdk.media.frames import FLOAT, HALF, blank, separated, views_of
from ofr_sdk.pictures.samples import BT601, Family
from ofr_sdk.pictures.video import FULL, LIMITED, MATRICES, SMPTE170M

CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
"""The colour models that are read, and how many samples of a pixel each takes."""
_COEFFICIENTS, _REFERENCE = 529, 532
_JPEG = COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG  # decoded to RGB
_LIMITED_BLACK = 8  # a reference black above this is video's 16, or the 15 that FFmpeg writes


def read(path: Path, page: Any) -> Still:
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG:
        return Still(_ycbcr(path, page))
    if frame := _plain(page):
        return Still(frame)
    planes, bits, notes = _planes(page), page.bitspersample, []
    count = CHANNELS[page.photometric]
    if len(planes) > count + 1:
        notes.append(f"only {count + 1} of each TIFF's {len(planes)} channels are carried over")
    colours, alpha = planes[:count], planes[count : count + 1]
    floating = planes[0].dtype.kind == "f"
    white = 1 if floating else 2**bits - 1
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colours = [white - colours[0]]
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        paper = 1 - colours[3] / np.float32(white)
        colours = [(white - ink) * paper for ink in colours[:3]]
        notes.append("CMYK is read as RGB, with no profile")
    elif page.photometric == PHOTOMETRIC.PALETTE:
        colours = [column[colours[0]] for column in page.colormap]
        alpha, bits, white = [plane * (65535 / white) for plane in alpha], 16, 65535
    family: Family = "rgb" if len(colours) == 3 else "grey"
    if floating or bits > 16:
        depth = HALF if planes[0].dtype == np.float16 else FLOAT
    else:
        exact = bits in (10, 12, 14) and not (alpha and family == "grey")
        depth = bits if exact else 8 if bits <= 8 else 16
    if bits > (32 if floating else 16):
        notes.append(f"{bits}-bit samples are read as 32-bit floats")
    frame = blank(page.imagewidth, page.imagelength, family, depth, bool(alpha))
    peak = 1 if depth < 0 else 2**depth - 1
    for view, plane in zip(views_of(frame), colours + alpha, strict=True):
        plane = plane if peak == white else plane * (peak / white)
        view[...] = np.rint(plane) if depth > 0 and plane.dtype.kind == "f" else plane
    return Still(frame, notes=notes)


def ratios(page: Any, code: int) -> list[float]:
    """The values of a tag of rationals; none if it is missing or is something else."""
    tag = page.tags.get(code)
    if tag is None or tag.dtype not in (5, 10) or not all(tag.value[1::2]):
        return []
    return [above / below for above, below in zip(tag.value[::2], tag.value[1::2], strict=True)]


def _plain(page: Any) -> av.VideoFrame | None:
    """Uncompressed pixels, as scanners write them, go from the file to the planes in one pass."""
    groups = {PHOTOMETRIC.MINISBLACK: ("Y", "YA"), PHOTOMETRIC.RGB: ("RGB", "RGBA")}
    group = {len(g): g for g in groups.get(page.photometric, ())}.get(page.samplesperpixel)
    usual = page.dtype.kind == "u" and page.bitspersample in (8, 16) and page.planarconfig == 1
    if not (group and usual and page.is_final):
        return None
    size, bits = (page.imagewidth, page.imagelength), page.bitspersample
    frame = blank(*size, "rgb" if "R" in group else "grey", bits, "A" in group)
    raster = Raster(page.dataoffsets[0], *size, group, bits, page.parent.byteorder)
    raster.read(page.parent.filehandle, components_of(frame))
    return frame


def _planes(page: Any) -> list[np.ndarray]:
    samples = page.asarray(squeeze=False, maxworkers=1)
    samples = samples.astype(np.uint8) if samples.dtype == bool else samples
    return [plane for layer in samples for plane in separated(layer[0])]


def _ycbcr(path: Path, page: Any) -> av.VideoFrame:
    """The samples stay as they are. Unless the file says otherwise, they are full-range BT.601."""
    across, down = page.subsampling or (2, 2)
    kind = f"holds {page.bitspersample}-bit YCbCr, subsampled {across} by {down}"
    whole = across == down == 1
    if not whole and (page.is_tiled or page.planarconfig != 1 or page.bitspersample != 8):
        raise unread(path, kind)
    try:
        size = page.imagewidth, page.imagelength
        frame = blank(*size, "yuv", page.bitspersample, subsampling=(down, across))
    except ValueError:
        raise unread(path, kind) from None
    planes = _planes(page)[:3] if whole else _subsampled(page, down, across)
    for view, plane in zip(views_of(frame), planes, strict=True):
        view[...] = plane[: len(view), : view.shape[1]]
    black = (*ratios(page, _REFERENCE), 0)[0]
    frame.color_range = LIMITED if black > _LIMITED_BLACK else FULL
    weights = ratios(page, _COEFFICIENTS)[::2] or BT601
    nearest = min(MATRICES, key=lambda tag: np.abs(np.subtract(MATRICES[tag], weights)).max())
    frame.colorspace = SMPTE170M if MATRICES[nearest] == BT601 else nearest
    return frame


def _subsampled(page: Any, down: int, across: int) -> list[np.ndarray]:
    """Blocks of luma, each followed by its Cb and Cr, which tifffile does not unpack."""
    rows, columns = -(-page.imagelength // down), -(-page.imagewidth // across)
    row_bytes, strip_rows = columns * (down * across + 2), -(-page.rowsperstrip // down)
    decompress, file = tifffile.TIFF.DECOMPRESSORS[page.compression], page.parent.filehandle
    strips = []
    for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True):
        file.seek(offset)
        wanted = strip_rows * row_bytes
        strips.append(bytes(decompress(file.read(size), out=wanted))[:wanted])
    blocks = np.frombuffer(b"".join(strips), np.uint8, rows * row_bytes).reshape(rows, columns, -1)
    luma = blocks[..., :-2].reshape(rows, columns, down, across).transpose(0, 2, 1, 3)
    return [luma.reshape(rows * down, -1), blocks[..., -2], blocks[..., -1]]
