"""The output codecs: what each can hold, and how it is set up."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import av
from av.codec.context import Flags
from av.video.frame import PictureType

from ofr_sdk.errors import MediaError
from ofr_sdk.media import orientation
from ofr_sdk.media.colours import SRGB_CURVE, untaggable_profile
from ofr_sdk.media.formats import y4m
from ofr_sdk.media.reel import PROGRESSIVE, Reel
from ofr_sdk.media.writing.conversion import exactly, for_viewing, nearest_format
from ofr_sdk.media.writing.viewing import Viewing, padded
from ofr_sdk.pictures.layouts import Layout
from ofr_sdk.pictures.video import (
    BT709,
    FULL,
    LIMITED,
    LINEAR,
    MATRICES,
    RGB,
    UNSPECIFIED,
    filter_graph,
    guess_matrix,
)

VIDEO_CODECS = ("ffv1", "prores", "h264")
_PIPED = ("y4m", "nut")
LOSSY = ("prores", "h264")
# Valid FFV1, but FFmpeg 5.1 cannot decode them, so they are written with 16 bits.
_TOO_NEW = ("yuva422p12le", "yuva444p12le", "gray14le", "gbrap14le")
_STILL_FORMATS = {
    "dpx": [
        f + d for f in ("gray", "gbrp", "gbrap") for d in ("", "10le", "12le", "16le", "f32le")
    ],
    "tiff": [
        *(f + d for f in ("gray", "gbrp", "gbrap") for d in ("", "16le", "f32le")),
        *("ya8", "ya16le", "yaf32le"),
    ],
    "exr": [f"{f}f32le" for f in ("gray", "ya", "gbrp", "gbrap")],
}
# x264's pictures depend on its thread count, and a job must give the same ones on any machine.
_X264_THREADS = 4
# FFV1's threads share one frame's slices. Other encoders' each hold a frame.
_MOST_SLICE_THREADS, _MOST_FRAME_THREADS = 64, 16
_UNTAGGED = UNSPECIFIED, UNSPECIFIED
_PRORES_TAGS = slice(22, 25)  # primaries, transfer and matrix, in each packet


@dataclass(frozen=True)
class Encoding:
    """How one track of an output is encoded."""

    codec: str
    encoder: str
    reel: Reel
    """The picture as it is written."""
    options: dict[str, str] = field(default_factory=dict)
    viewing: Viewing = field(default_factory=Viewing)
    turn: int = orientation.UPRIGHT
    """The orientation of frames that must be turned upright, since the output cannot flag it."""
    to_srgb: bytes | None = None
    """The profile of frames whose colours must be converted, since the output cannot name them."""

    @property
    def delay(self) -> int:
        """By how many frames decoding must run ahead of display."""
        return 2 if self.codec == "h264" else 0

    def converted(self, frame: av.VideoFrame) -> av.VideoFrame:
        frame = orientation.upright(self.viewing.applied(frame), self.turn)
        if self.codec in LOSSY:
            return for_viewing(padded(frame, self.reel), self.reel, self.to_srgb)
        return exactly(frame, self.reel)

    def configure(self, context: av.VideoCodecContext, threads: int = 1) -> None:
        """A new encoder inherits nothing, and would rescale whatever it is given."""
        reel = self.reel
        context.width, context.height, context.pix_fmt = reel.width, reel.height, reel.format
        context.framerate, context.time_base = reel.rate, 1 / reel.rate
        context.bit_rate = 0
        context.field_order = reel.field_order
        reel.colour.tag(context)
        if reel.pixel_shape:
            context.sample_aspect_ratio = reel.pixel_shape
        context.flags |= Flags.global_header
        if reel.interlaced and self.codec in LOSSY:
            context.flags |= Flags.interlaced_dct
        context.thread_type = "AUTO"
        most = _MOST_SLICE_THREADS if self.codec == "ffv1" else _MOST_FRAME_THREADS
        context.thread_count = _X264_THREADS if self.codec == "h264" else min(threads, most)
        siting = {"chroma_sample_location": reel.chroma_siting} if reel.chroma_siting else {}
        context.options = {**self.options, **siting}

    def opened(self, threads: int = 1) -> av.VideoCodecContext:
        context = av.CodecContext.create(self.encoder, "w")
        assert isinstance(context, av.VideoCodecContext)
        self.configure(context, threads)
        context.open()
        return context


class Encoder:
    """Encodes a run of frames that depends on no other run. Timestamps are frame numbers."""

    def __init__(self, encoding: Encoding, threads: int = 1) -> None:
        self._encoding = encoding
        self._context = encoding.opened(threads)
        reel = encoding.reel
        # Encoders read field order and pixel shape from frames, where only filters can set them.
        order = ("tff" if reel.top_first else "bff") if reel.interlaced else "prog"
        shape = reel.pixel_shape or Fraction(0)
        self._flags = filter_graph(
            reel.width,
            reel.height,
            reel.format,
            ("setfield", {"mode": order}),
            ("setsar", {"sar": f"{shape.numerator}/{shape.denominator}", "max": str(2**30)}),
        )

    def encode(self, frame: av.VideoFrame, number: int) -> list[av.Packet]:
        self._flags.vpush(self._encoding.converted(frame))
        frame = self._flags.vpull()
        self._encoding.reel.colour.tag(frame)
        frame.pts, frame.duration, frame.time_base = number, 1, 1 / self._encoding.reel.rate
        frame.pict_type = PictureType.NONE
        return self._tagged(self._context.encode(frame))

    def finish(self) -> list[av.Packet]:
        return self._tagged(self._context.encode(None))

    def _tagged(self, packets: list[av.Packet]) -> list[av.Packet]:
        """prores_aw blanks most colour tags in its frame header, which readers trust first."""
        colour = self._encoding.reel.colour
        tags = bytes([colour.color_primaries, colour.color_trc, colour.colorspace])
        for packet in packets if self._encoding.codec == "prores" else ():
            memoryview(packet)[_PRORES_TAGS] = tags
        return packets


def plan(
    codec: str, source: Reel, output: Path, viewing: Viewing | None = None
) -> tuple[Encoding, list[str]]:
    """How `codec` will hold the picture, and what it cannot hold of it."""
    viewing = viewing or Viewing()
    reel, notes = viewing.described(source), []
    # EXR has no flag for it, and readers of DPX disagree about what its sideways flags mean.
    turn = orientation.of_display_matrix(reel.display_matrix) if codec in ("dpx", "exr") else None
    if turn and orientation.is_sideways(turn):
        shape = reel.pixel_shape and 1 / reel.pixel_shape
        reel = replace(reel, width=reel.height, height=reel.width, pixel_shape=shape)
    if codec == "h264" and (reel.width % 2 or reel.height % 2):
        reel = replace(
            reel, width=reel.width + reel.width % 2, height=reel.height + reel.height % 2
        )
        notes.append(
            f"h264 needs even sides, so the edge is repeated to {reel.width}x{reel.height}"
        )
    encoder, name, options = _settings(codec, reel)
    written = _retagged(reel, name, codec)
    profile = untaggable_profile(reel) if codec in LOSSY else None
    if profile:
        notes.append(f"{codec} cannot name the source's colour space, so it is converted to sRGB")
        colour = replace(written.colour, color_primaries=BT709, color_trc=SRGB_CURVE)
        written = replace(written, colour=colour, profile=None, chromaticities=None)
    encoding = Encoding(
        codec, encoder, written, options, viewing, turn or orientation.UPRIGHT, profile
    )
    if codec in VIDEO_CODECS:
        try:
            encoding.opened()
        except av.FFmpegError as error:
            size = f"{reel.width}x{reel.height}"
            raise MediaError(f"{output}: {codec} cannot hold {size} {name}") from error
    return encoding, notes + _losses(source, written, codec)


def _settings(codec: str, reel: Reel) -> tuple[str, str, dict[str, str]]:
    """The encoder, its pixel format and its options."""
    layout = reel.layout
    if codec == "h264":
        options = {"crf": "17", "preset": "veryfast", "x264-params": "cpu-independent=1"}
        return "libx264", "yuv420p", options
    if codec == "prores":
        full = layout.family != "grey" and layout.subsampling == (1, 1)
        name = "yuva444p10le" if layout.alpha else "yuv444p10le" if full else "yuv422p10le"
        # The faster encoder, by four times, takes only even widths and never writes opaque alpha.
        encoder = "prores_ks" if reel.width % 2 or layout.alpha else "prores_aw"
        return encoder, name, {"profile": "3" if name == "yuv422p10le" else "4", "vendor": "apl0"}
    if codec in _STILL_FORMATS:
        # YCbCr DPX and half-float TIFF are written only for those who brought them.
        own = codec == reel.still_codec and (codec == "dpx" or not layout.bits)
        half = codec == "exr" and "f16" in reel.format
        formats = [name.replace("f32", "f16") if half else name for name in _STILL_FORMATS[codec]]
        return codec, reel.format if own else nearest_format(reel.format, formats), {}
    if codec in _PIPED:
        return "rawvideo", _piped_format(codec, reel), {}
    offered = [form.name for form in av.Codec(codec, "w").video_formats or ()]
    if codec == "ffv1":
        # Floats need FFV1 version 4, which is not a standard.
        offered = [n for n in offered if n not in _TOO_NEW and not n.endswith(("f16le", "f32le"))]
        # The small context model, and for 8 bits the default Rice coder, are the fastest choices.
        options = {"level": "3", "g": "1", "slicecrc": "1", "context": "0"}
        return codec, nearest_format(reel.format, offered), options | _ffv1_slices(reel)
    return codec, nearest_format(reel.format, (n for n in offered if not n.startswith("yuv"))), {}


def _piped_format(codec: str, reel: Reel) -> str:
    """Y4M has no RGB. NUT takes any format, but half floats are too new for most readers."""
    if codec == "nut":
        return reel.format.replace("f16", "f32")
    if reel.layout.family == "rgb":
        return nearest_format(reel.format, (name for name in y4m.FORMATS if "yuv444" in name))
    return nearest_format(reel.format, y4m.FORMATS)


def _ffv1_slices(reel: Reel) -> dict[str, str]:
    """A division that loses nothing, where the encoder's own might.

    FFV1 version 3 rounds a slice's chroma origin down, so at sizes that chroma does not divide,
    some divisions leave its last row or column uncoded.
    """
    sides = list(zip((reel.height, reel.width), reel.layout.subsampling, strict=True))
    ragged = any(side % step for side, step in sides)
    # Only so small a picture may be one slice.
    if reel.width <= 352 and reel.height <= 288 and (ragged or min(reel.width, reel.height) < 16):
        return {"slices": "1"}
    if not ragged:
        return {}

    def covers(side: int, step: int, count: int) -> bool:
        start = side * (count - 1) // count
        return start // step + math.ceil((side - start) / step) >= side / step

    # Given a number of slices, the encoder takes the first of these grids that has it.
    grids: dict[int, tuple[int, int]] = {}
    for rows in range(2, 17):
        for columns in range(rows, 2 * rows):
            grids.setdefault(rows * columns, (rows, columns))
    for count, grid in grids.items():
        small = reel.width * reel.height <= count * 2**20
        if small and all(covers(*side, n) for side, n in zip(sides, grid, strict=True)):
            return {"slices": str(count)}
    raise MediaError(f"FFV1 cannot hold all the chroma of {reel.width}x{reel.height} {reel.format}")


def _retagged(reel: Reel, name: str, codec: str) -> Reel:
    written = replace(reel, format=name)
    colour, old, new = reel.colour, reel.layout, written.layout
    if new.subsampling != old.subsampling:
        written = replace(written, chroma_siting=None)
    if new.family == "yuv" and old.family != "yuv":
        matrix = guess_matrix(reel.height, reel.width)
        colour = replace(colour, colorspace=matrix, color_range=LIMITED)
    elif new.family == "rgb" and old.family != "rgb":
        colour = replace(colour, colorspace=RGB, color_range=FULL)
    if codec == "h264" and reel.interlaced and reel.height % 4:  # such as NTSC's 486 lines
        written = replace(written, field_order=PROGRESSIVE)
    if (new.family == "grey") != (old.family == "grey"):
        written = replace(written, profile=None)
    if codec == "prores":
        colour = replace(colour, color_range=LIMITED)
    if codec in LOSSY and not old.bits and colour.color_trc == LINEAR:
        colour = replace(colour, color_trc=UNSPECIFIED)
    return replace(written, colour=colour)


def _losses(reel: Reel, written: Reel, codec: str) -> list[str]:
    old, new = reel.layout, written.layout
    notes = []
    if codec in LOSSY:
        notes.append(f"{codec} is lossy: {reel.format} is compressed as {written.format}")
    if new.bits and not old.bits:
        notes.append(f"{codec} holds no floats: {_depth(new)} are written, clipped to 0..1")
    elif new.bits and old.bits and new.bits < old.bits:
        notes.append(f"{codec} holds {_depth(new)}, not the source's {_depth(old)}")
    if reel.interlaced and not written.interlaced:
        notes.append(
            f"{codec} holds no fields at {reel.height} lines, so they stay woven, unflagged"
        )
    if old.alpha and not new.alpha:
        notes.append(f"{codec} holds no alpha channel")
    if codec == "prores" and old.family == "yuv" and reel.colour.color_range == FULL:
        notes.append("prores holds limited range, so the full-range values are scaled to it")
    if reel.profile and codec in ("dpx", "exr", *_PIPED):
        notes.append(f"{codec} does not hold the colour profile")
    if codec == "nut" and reel.interlaced:
        notes.append("nut does not hold the field order")
    if codec in _PIPED and (reel.colour.color_primaries, reel.colour.color_trc) != _UNTAGGED:
        notes.append(f"{codec} does not hold the colour tags")
    if codec == "y4m" and old.family == "rgb":
        notes.append("y4m holds no RGB, so it is converted to YUV; --codec nut keeps it")
    if old.family == "yuv" and new.family == "rgb":
        notes.append(f"{codec} is given RGB: the YUV is converted, and clipped to legal colours")
        if reel.colour.colorspace not in MATRICES:
            guess = "BT.709" if guess_matrix(reel.height, reel.width) == BT709 else "BT.601"
            notes.append(f"the source names no matrix, so {guess} is assumed; --matrix sets it")
    return notes


def _depth(layout: Layout) -> str:
    return f"{layout.bits} bits"
