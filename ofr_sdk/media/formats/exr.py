"""Reading and writing OpenEXR. The picture is what the display window shows."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import cv2
import numpy as np
import OpenEXR

from ofr_sdk.errors import MediaError
from ofr_sdk.media import orientation
from ofr_sdk.media.colours import chromaticities_of
from ofr_sdk.media.formats.raster import components_of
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
from ofr_sdk.media.frames import FLOAT, HALF, blank, views_of
from ofr_sdk.media.reel import Reel
from ofr_sdk.media.timing import packed_timecode
from ofr_sdk.pictures.video import BT709, LINEAR, MATRICES

_MULTIPART = 0x1000
_ORIENTATION = "Orientation"  # OpenImageIO's attribute, in TIFF's numbers
_LOSSLESS = "NO", "RLE", "ZIPS", "ZIP", "PIZ", "HTJ2K256", "HTJ2K32", "ZSTD"
_LUMA_CHROMA = ["Y", "RY", "BY"]
_MOST_SAMPLES = 2**30
"""In all of a file's layers and parts, which are read together."""
# Attributes that describe how the old pixels were stored, or that show them.
_STALE = "channels", "chunkCount", "tiles", "type", "lineOrder", "preview"

Header = dict[str, Any]


def read(path: Path) -> Still:
    outline = _outline(path)
    number, names = _picture(path, outline)
    parts = _whole(path, outline)
    header, channels = parts[number].header, parts[number].channels
    planes = [channels[name].pixels for name in names]
    if any(plane.dtype.kind != "f" for plane in planes):
        raise unread(path, "holds 32-bit integers", "save it with half or float samples")
    depth = HALF if all(plane.dtype == np.float16 for plane in planes) else FLOAT
    if names[:3] == _LUMA_CHROMA:
        planes[:3] = _as_rgb(*planes[:3])
    elif any(plane.shape != _shape(header["dataWindow"]) for plane in planes):
        raise unread(path, "holds subsampled channels")
    height, width = _shape(header["displayWindow"])
    frame = blank(width, height, "rgb" if len(names) > 2 else "grey", depth, len(names) in (2, 4))
    frame.color_trc = LINEAR
    shown, stored = _overlap(header)
    for view, plane in zip(views_of(frame), planes, strict=True):
        if view[shown].shape != view.shape:
            view[...] = 0
        view[shown] = plane[stored]
    still = Still(frame, extras=["the EXR attributes"])
    _describe(still, header)
    if len(parts) > 1 or len(channels) > len(names):
        still.extras.append("the other layers")
    if planes[0][stored].shape != planes[0].shape:
        still.extras.append("what lies outside the display window")
    return still


def encode(frame: av.VideoFrame, reel: Reel, source: Path | None) -> Parts:
    """The file for a frame. All of `source`, if that is an EXR file too, is kept around it."""
    picture = components_of(frame)
    parts = _within(source, picture) if source else [(_new_header(reel), picture)]
    for header, _ in parts:
        if reel.credit:
            header["software"] = credited(str(header.get("software", "")), reel.credit)
        if reel.rate_is == "given":
            header["framesPerSecond"] = reel.rate
    made = [
        OpenEXR.Part(header, {n: _channel(c) for n, c in channels.items()}, header.get("name", ""))
        for header, channels in parts
    ]
    data = io.BytesIO()
    OpenEXR.File(made, num_threads=0).write(data)
    return [data.getbuffer()]


def _outline(path: Path) -> list[Any]:
    """The file's parts, with their headers but no pixels."""
    with path.open("rb") as file:
        return _parts(path, file, header_only=True)


def _whole(path: Path, outline: list[Any]) -> list[Any]:
    """The file's parts, with their pixels."""
    with path.open("rb") as file:
        # OpenEXR would find this too, but it prints what it finds, and cannot be told not to.
        if _is_cut_short(file, outline):
            raise MediaError(f"{path} is cut short")
        parts = _parts(path, file, header_only=False)
    if len(parts) < len(outline):  # it leaves out a part that it cannot decode, and raises nothing
        raise MediaError(f"{path} fails its checksum")
    return parts


def _parts(path: Path, file: BinaryIO, header_only: bool) -> list[Any]:
    file.seek(0)
    try:
        return list(OpenEXR.File(file, True, header_only, 0).parts)
    except (RuntimeError, ValueError, OverflowError) as error:
        raise MediaError(f"{path} is cut short, or its header is damaged") from error


def _is_cut_short(file: BinaryIO, outline: list[Any]) -> bool:
    """Whether the table of chunks is unfilled, or its last chunk runs past the file's end."""

    def number(size: int) -> int:
        return int.from_bytes(file.read(size), "little")

    def text() -> bytes:
        return bytes(iter(lambda: number(1), 0))

    length = file.seek(0, os.SEEK_END)
    file.seek(4)  # to the flags
    is_multipart = bool(number(4) & _MULTIPART)
    for _ in range(len(outline) + is_multipart):  # several headers end with an empty one
        while text():  # an attribute's name, and then its type, size and value
            text()
            file.seek(number(4), os.SEEK_CUR)
    first, last = length, 0
    while file.tell() < first:  # the table ends where the first chunk begins
        offset = number(8)
        if offset >= length:
            return True
        if offset < file.tell():  # padding, or an entry that was never filled
            break
        first, last = min(first, offset), max(last, offset)
    file.seek(last)
    part = outline[min(number(4 * is_multipart), len(outline) - 1)]
    file.seek(16 if part.type() == OpenEXR.tiledimage else 4, os.SEEK_CUR)  # where it is shown
    return not last or file.tell() + 4 + number(4) > length


def _picture(path: Path, parts: list[Any]) -> tuple[int, list[str]]:
    """The number of the part that holds the picture, and its channels, with any alpha last."""
    samples = 0
    for part in parts:
        if part.type() in (OpenEXR.deepscanline, OpenEXR.deeptile):
            raise unread(path, "is a deep image", "flatten it")
        check_sides(path, *_shape(part.header["displayWindow"]))
        height, width = _shape(part.header["dataWindow"])
        samples += height * width * len(part.header["channels"])
    if samples > _MOST_SAMPLES:
        raise MediaError(f"{path} holds {samples} samples, and the limit is {_MOST_SAMPLES}")
    named = [[channel.name for channel in part.header["channels"]] for part in parts]
    for wanted in [*"RGB"], _LUMA_CHROMA, ["Y"]:
        for number, names in enumerate(named):
            for layer in sorted({name[: name.rfind(".") + 1] for name in names}):
                if all(layer + name in names for name in wanted):
                    return number, [layer + n for n in (*wanted, "A") if layer + n in names]
    if len(named[0]) == 1:
        return 0, named[0]
    raise unread(path, f"holds only the channels {', '.join(named[0][:8])}", "name them R, G and B")


def _describe(still: Still, header: Header) -> None:
    still.orientation = orientation.known(header.get(_ORIENTATION))
    still.pixel_shape = stated_shape(header["pixelAspectRatio"], 1)
    if isinstance(rate := header.get("framesPerSecond"), Fraction):
        still.rate = stated_rate(float(rate))
    if isinstance(code := header.get("timeCode"), OpenEXR.TimeCode):
        time = f"{code.hours:02}:{code.minutes:02}:{code.seconds:02}"
        still.timecode = f"{time}{';' if code.dropFrame else ':'}{code.frame:02}"
    if isinstance(chromaticities := header.get("chromaticities"), tuple):
        still.chromaticities = stated_chromaticities(chromaticities)
    if isinstance(density := header.get("xDensity"), float) and 0 < density < 2**24:
        still.resolution = density, density * float(still.pixel_shape or 1)


def _new_header(reel: Reel) -> Header:
    header: Header = {
        "compression": OpenEXR.ZIP_COMPRESSION,
        "pixelAspectRatio": float(reel.pixel_shape or 1),
    }
    if reel.rate_is != "assumed":
        header["framesPerSecond"] = reel.rate
    if reel.timecode and packed_timecode(reel.timecode) is not None:
        code = header["timeCode"] = OpenEXR.TimeCode()
        numbers = (int(reel.timecode[at : at + 2]) for at in range(0, 12, 3))
        code.hours, code.minutes, code.seconds, frame = numbers
        code.frame, code.dropFrame = min(frame, 39), reel.timecode[8] != ":"  # all that fits
    if chromaticities := chromaticities_of(reel):
        header["chromaticities"] = chromaticities
    if reel.resolution:
        header["xDensity"] = float(reel.resolution[0])
    return header


def _within(source: Path, picture: dict[str, np.ndarray]) -> list[tuple[Header, dict[str, Any]]]:
    """The parts of `source`, with `picture` in the place of its own."""
    parts = _outline(source)
    number, names = _picture(source, parts)
    header = _lasting(parts[number].header)
    turn = orientation.known(header.get(_ORIENTATION))
    picture = {name: orientation.as_stored(plane, turn) for name, plane in picture.items()}
    if _shape(header["displayWindow"]) != next(iter(picture.values())).shape:  # it is cropped
        del header["displayWindow"], header["dataWindow"]
        return [(header, picture)]
    if names[:3] != _LUMA_CHROMA:
        picture = dict(zip(names, picture.values(), strict=True))
    alone = len(parts) == 1 and len(parts[0].header["channels"]) == len(names)
    if alone and np.array_equal(header["dataWindow"], header["displayWindow"]):
        return [(header, picture)]
    kept = [(_lasting(part.header), dict(part.channels)) for part in _whole(source, parts)]
    channels, (shown, stored) = kept[number][1], _overlap(header)
    planes = [channels.pop(name).pixels for name in names]
    if names[:3] == _LUMA_CHROMA:
        planes[:3] = _as_rgb(*planes[:3])
    for plane, (name, restored) in zip(planes, picture.items(), strict=True):
        plane[stored] = restored[shown]
        channels[name] = plane
    return kept


def _lasting(header: Header) -> Header:
    """A header for new pixels. A lossy compression would alter them, so it becomes ZIP."""
    kept = {name: value for name, value in header.items() if name not in _STALE}
    if kept["compression"].name.removesuffix("_COMPRESSION") not in _LOSSLESS:
        kept["compression"] = OpenEXR.ZIP_COMPRESSION
    return kept | {"type": OpenEXR.scanlineimage}


def _channel(channel: Any) -> Any:
    """OpenEXR takes no notice of an array's strides."""
    return np.ascontiguousarray(channel) if isinstance(channel, np.ndarray) else channel


def _shape(window: Iterable[np.ndarray]) -> tuple[int, int]:
    (left, top), (right, bottom) = (corner.tolist() for corner in window)
    return bottom - top + 1, right - left + 1


def _overlap(header: Header) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where the two windows meet, as an index into the display window and into the data window."""
    windows = np.array([header["displayWindow"], header["dataWindow"]], np.int64)[..., ::-1]
    first = windows[:, 0].max(axis=0)
    stop = np.maximum(windows[:, 1].min(axis=0) + 1, first)
    shown, stored = (tuple(map(slice, first - at, stop - at)) for at in windows[:, 0])
    return shown, stored


def _as_rgb(luma: np.ndarray, *chroma: np.ndarray) -> list[np.ndarray]:
    """From luminance and (R - Y) / Y and (B - Y) / Y, which may be subsampled."""
    red, blue = ((cv2.resize(c.astype(np.float32), luma.shape[::-1]) + 1) * luma for c in chroma)
    kr, kb = MATRICES[BT709]
    green = (luma - kr * red - kb * blue) / (1 - kr - kb)
    return [plane.astype(luma.dtype) for plane in (red, green, blue)]
