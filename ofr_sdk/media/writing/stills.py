"""Writing the frames of an image sequence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import av

from ofr_sdk.media import orientation
from ofr_sdk.media.formats import png
from ofr_sdk.media.formats.still import Parts
from ofr_sdk.media.frames import views_of
from ofr_sdk.media.reading.sequences import ImageSequence
from ofr_sdk.media.reel import Reel
from ofr_sdk.media.timing import later_timecode
from ofr_sdk.media.writing.encoding import Encoder, Encoding

_SUCCESSORS = {"dpx": "dpx", "cineon": "dpx", "tiff": "tiff", "exr": "exr", "png": "png"}


def usual_codec(reel: Reel) -> str:
    """The format of a folder of frames, unless another is asked for."""
    return _SUCCESSORS.get(reel.still_codec or "") or ("tiff" if reel.layout.bits else "exr")


def still_encoder(
    encoding: Encoding, source: ImageSequence | None
) -> Callable[[av.VideoFrame, int], Parts]:
    """A function from a frame and its index to the bytes of its file. Any thread may call it.

    A frame keeps its own file's header and orientation if it stays in the same format, unless a
    LUT has made that header untrue.
    """
    reel, codec = encoding.reel, encoding.codec
    if source and (source.codec != codec or encoding.viewing.lut):
        source = None
    write = _png if codec == "png" else import_module(f"ofr_sdk.media.formats.{codec}").encode

    def encode(frame: av.VideoFrame, index: int) -> Parts:
        timecode = reel.timecode and later_timecode(reel.timecode, index, reel.rate)
        original = source.folder / source.names[index] if source else None
        return write(encoding.converted(frame), replace(reel, timecode=timecode), original)

    return encode


def _png(frame: av.VideoFrame, reel: Reel, source: Path | None) -> Parts:
    kept, turn = png.lasting_chunks(source) if source else (None, orientation.UPRIGHT)
    if turn != orientation.UPRIGHT:
        planes = [orientation.as_stored(view, turn) for view in views_of(frame)]
        height, width = planes[0].shape
        frame, reel = (
            av.VideoFrame(width, height, reel.format),
            replace(reel, width=width, height=height),
        )
        for view, plane in zip(views_of(frame), planes, strict=True):
            view[...] = plane
    encoder = Encoder(Encoding("png", "png", reel))
    (packet,) = encoder.encode(frame, 0) + encoder.finish()
    return png.with_chunks(memoryview(packet), reel, kept)
