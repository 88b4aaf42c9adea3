"""The stills that FFmpeg decodes: PNG, JPEG, JPEG 2000, BMP and TGA."""

from __future__ import annotations

import re
import struct
from pathlib import Path

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media.formats import exif, png
from ofr_sdk.media.formats.still import Still, check_sides, stated_shape, usable
from ofr_sdk.media.reel import fraction
from ofr_sdk.pictures.samples import MAX_SIDE

_JFIF = re.compile(rb"JFIF\0..([\x01\x02])(....)", re.DOTALL)
_EXIF, _PROFILE, _START_OF_SCAN = b"Exif\0\0", b"ICC_PROFILE\0", 0xDA
# JPEG 2000's boxes for Exif, a profile, and the resolution at which it was captured or is shown.
_EXIF_BOX = re.compile(rb"uuidJpgTiffExif->JP2(Exif\0\0)?")
_PROFILE_BOX = re.compile(rb"(....)colr[\x02\x03]..", re.DOTALL)
_RESOLUTION_BOX = re.compile(rb"\0\0\0\x12res[cd](.{10})", re.DOTALL)


def read(path: Path, codec: str) -> Still:
    packet: av.Packet = av.Packet(path.stat().st_size)
    with path.open("rb", buffering=0) as file:
        file.readinto(data := memoryview(packet))
    context = av.CodecContext.create(codec, "r")
    assert isinstance(context, av.VideoCodecContext)
    stored = _decoded(path, packet, context)
    if codec == "png" and png.is_animated(data):  # FFmpeg has given its first frame
        raise MediaError(f"{path} is an animated PNG; named .apng, it is read as a video")
    check_sides(path, stored.height, stored.width)
    still = Still(frame := usable(path, stored))
    if frame.format.name != stored.format.name:
        still.notes.append(f"{stored.format.name} is read as {frame.format.name}")
    still.pixel_shape = fraction(context.sample_aspect_ratio)
    # Not from the frame's side data: PyAV frees a PNG profile's twice.
    if describe := {"png": png.describe, "mjpeg": _jpeg, "jpeg2000": _jpeg2000}.get(codec):
        describe(still, data)
    if still.resolution:
        still.pixel_shape = stated_shape(*still.resolution[::-1])
    return still


def _decoded(path: Path, packet: av.Packet, context: av.VideoCodecContext) -> av.VideoFrame:
    context.thread_count = 1
    context.options = {"err_detect": "crccheck+explode", "max_pixels": str((MAX_SIDE + 64) ** 2)}
    try:
        frames = context.decode(packet) or context.decode(None)
    except av.ArgumentError as error:
        raise MediaError(f"{path} is damaged, or is past 8K ({MAX_SIDE} pixels a side)") from error
    except av.PatchWelcomeError as error:
        raise MediaError(f"{path} is a kind of {context.name} that FFmpeg does not read") from error
    except av.FFmpegError as error:
        raise MediaError(f"{path} is cut short, damaged or of an unknown kind") from error
    if not frames or frames[0].is_corrupt:
        raise MediaError(f"{path} is cut short or damaged")
    return frames[0]


def _jpeg(still: Still, data: memoryview) -> None:
    still.extras.append("the JPEG files' other tags")
    at, profile = 2, b""
    # Each segment is a marker, a length and its content. The picture follows them.
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != _START_OF_SCAN:
        size = int.from_bytes(data[at + 2 : at + 4])
        content, at = bytes(data[at + 4 : at + 2 + size]), at + 2 + size
        if found := _JFIF.match(content):
            scale = 1 if found[1] == b"\x01" else 2.54  # to the inch, or to the centimetre
            across, down = struct.unpack(">HH", found[2])
            still.resolution = (across * scale, down * scale) if across and down else None
        elif content.startswith(_EXIF):
            still.orientation = exif.orientation_in(content.removeprefix(_EXIF))
        elif content.startswith(_PROFILE):
            profile += content[len(_PROFILE) + 2 :]  # after its number, and the count of them
    still.profile = profile or None


def _jpeg2000(still: Still, data: memoryview) -> None:
    still.extras.append("the JPEG 2000 files' other tags")
    if found := _EXIF_BOX.search(data):
        still.orientation = exif.orientation_in(data[found.end() :])
    if not (boxes := re.search(rb"(....)jp2h", data[:1024], re.DOTALL)):
        return
    data = data[boxes.start() :][: int.from_bytes(boxes[1])]
    if found := _PROFILE_BOX.search(data):
        still.profile = bytes(data[found.end() : found.start() + int.from_bytes(found[1])]) or None
    if found := _RESOLUTION_BOX.search(data):
        down, down_by, across, across_by, *powers = struct.unpack(">4H2b", found[1])
        if down_by and across_by:  # to the metre
            sides = across / across_by * 10.0 ** powers[1], down / down_by * 10.0 ** powers[0]
            if all(1 < side < 2**30 for side in sides):
                still.resolution = sides[0] * 0.0254, sides[1] * 0.0254
