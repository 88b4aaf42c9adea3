"""Writing YUV4MPEG2, in the dialect that FFmpeg, x264 and VapourSynth share."""

from __future__ import annotations

import av
import numpy as np

from ofr_sdk.media.formats.still import Parts
from ofr_sdk.media.frames import views_of
from ofr_sdk.media.reel import Reel
from ofr_sdk.pictures.video import FULL, LIMITED

FORMATS = [
    *("gray", "gray9le", "gray10le", "gray12le", "gray16le", "yuv411p", "yuva444p"),
    *(f"yuv{s}p{d}" for s in (420, 422, 444) for d in ("", "9le", "10le", "12le", "14le", "16le")),
]
_SITINGS = {"left": "420mpeg2", "topleft": "420paldv"}
_RANGES = {FULL: " XCOLORRANGE=FULL", LIMITED: " XCOLORRANGE=LIMITED"}


def header(reel: Reel) -> bytes:
    name = reel.format.removesuffix("le").replace("gray", "mono").removeprefix("yuv")
    special = {"420p": _SITINGS.get(reel.chroma_siting or "", "420jpeg"), "a444p": "444alpha"}
    fields = ("t" if reel.top_first else "b") if reel.interlaced else "p"
    rate = "{}:{}".format(*reel.rate.as_integer_ratio())
    shape = "{}:{}".format(*reel.pixel_shape.as_integer_ratio()) if reel.pixel_shape else "0:0"
    return (
        f"YUV4MPEG2 W{reel.width} H{reel.height} F{rate} I{fields} A{shape} "
        f"C{special.get(name, name.removesuffix('p'))}{_RANGES.get(reel.colour.color_range, '')}\n"
    ).encode()


def encode(frame: av.VideoFrame) -> Parts:
    planes = (np.ascontiguousarray(view).reshape(-1).view(np.uint8) for view in views_of(frame))
    return [memoryview(b"FRAME\n"), *(plane.data for plane in planes)]
