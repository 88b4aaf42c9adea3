"""Writing the frames of an image sequence."""

from __future__ import annotations

from collections.abc import Callable

import av

from ofr_sdk.media.formats import dpx
from ofr_sdk.media.reading.sequences import ImageSequence
from ofr_sdk.media.timing import later_timecode
from ofr_sdk.media.writing.encoding import Encoder, Encoding

Parts = list[memoryview]


def still_encoder(
    encoding: Encoding, source: ImageSequence | None
) -> Callable[[av.VideoFrame, int], Parts]:
    """A function from a frame and its index to the bytes of its file. Any thread may call it."""
    reel = encoding.reel

    def as_dpx(frame: av.VideoFrame, index: int) -> Parts:
        if source and source.codec == "dpx":
            header = dpx.header_of(source.files[index])
        else:
            timecode = reel.timecode and later_timecode(reel.timecode, index, reel.rate)
            header = dpx.new_header(reel, timecode)
        views = reel.layout.views(encoding.converted(frame))
        return dpx.encode(header, views, reel.layout.bits or 0)

    def as_other(frame: av.VideoFrame, index: int) -> Parts:
        encoder = Encoder(encoding)
        return [memoryview(packet) for packet in encoder.encode(frame, 0) + encoder.finish()]

    return as_dpx if encoding.codec == "dpx" else as_other
