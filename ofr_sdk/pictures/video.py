"""PyAV frames."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

import av
import numpy as np
from av.filter import Graph

from ofr_sdk.errors import FrameError
from ofr_sdk.pictures.layouts import Layout, layout_of
from ofr_sdk.pictures.samples import BT601, Coding, SamplePicture, check_size

# Code points of ITU-T H.273, and FFmpeg's for the range.
RGB, BT709, UNSPECIFIED, SMPTE170M, BT2020 = 0, 1, 2, 6, 9
LINEAR = 8
LIMITED, FULL = 1, 2
MATRICES = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: BT601,
    SMPTE170M: BT601,
    7: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}
_GRAPH_LOCK = threading.Lock()


class VideoPicture(SamplePicture):
    """An `av.VideoFrame`. Results keep its timing, tags, flags, side data and alpha."""

    def __init__(self, frame: av.VideoFrame, borrow: bool = False) -> None:
        check_size(frame.height, frame.width)
        self._frame = duplicate(widened(frame), share=borrow)
        super().__init__(colour_views(self._frame), coding_of(self._frame), frame.format.name)

    @property
    def alpha(self) -> np.ndarray | None:
        found = layout(self._frame)
        if not found.alpha:
            return None
        return Coding("grey", found.bits, shift=found.shift).shown(found.views(self._frame)[-1])

    def _copy(self) -> tuple[av.VideoFrame, Sequence[np.ndarray]]:
        frame = duplicate(self._frame)
        return frame, colour_views(frame)


def layout(frame: av.VideoFrame) -> Layout:
    found = layout_of(frame.format.name)
    if found is None:
        raise FrameError(f"pixel format {frame.format.name} is not supported; reformat the frame")
    return found


def colour_views(frame: av.VideoFrame) -> list[np.ndarray]:
    found = layout(frame)
    return found.views(frame)[: 1 if found.family == "grey" else 3]


def guess_matrix(height: int, width: int) -> int:
    """What players assume of untagged YUV."""
    return BT709 if width >= 1280 or height > 576 else SMPTE170M


def coding_of(frame: av.VideoFrame) -> Coding:
    found = layout(frame)
    if found.family == "yuv":
        limited = frame.color_range != FULL and not frame.format.name.startswith("yuvj")
        matrix = MATRICES.get(frame.colorspace) or MATRICES[guess_matrix(frame.height, frame.width)]
        return Coding("yuv", found.bits, limited, matrix, found.shift, False, found.subsampling)
    if not found.bits:
        return Coding(found.family, None, linear=frame.color_trc == LINEAR)
    limited = found.family == "grey" and frame.color_range == LIMITED
    return Coding(found.family, found.bits, limited, shift=found.shift)


def widened(frame: av.VideoFrame) -> av.VideoFrame:
    """The frame itself, unless its format has no room for new values, as with a palette."""
    form = frame.format
    if layout_of(form.name) or not form.components:
        return frame
    deep = form.components[0].bits > 8
    if form.has_palette:
        clear = frame.reformat(format="rgba", threads=1)
        name = "rgb24" if layout(clear).views(clear)[3].min() == 255 else "rgba"
    elif len(form.components) == 1:
        name = "gray16le" if deep else "gray"
    elif form.is_rgb or form.name.startswith("xyz"):
        name = ("rgba64le" if len(form.components) == 4 else "rgb48le") if deep else "rgb24"
    else:
        name = "yuv444p16le" if deep else "yuv444p"
    try:
        return frame.reformat(format=name, threads=1)
    except av.FFmpegError as error:
        raise FrameError(f"pixel format {form.name} is not supported") from error


def duplicate(frame: av.VideoFrame, share: bool = False) -> av.VideoFrame:
    """A copy with top-down rows of its own, or with `share` the same rows if they are such.

    PyAV cannot set field flags, pixel shape or side data on a new frame, but an empty filter graph
    hands back a second reference that has them all, and making that writable copies the samples.
    """
    layout(frame)
    with _GRAPH_LOCK:
        graph = _empty_graph(frame.width, frame.height, frame.format.name)
        graph.vpush(frame)
        copy = graph.vpull()
    if not share or any(plane.line_size < 0 for plane in copy.planes):
        copy.make_writable()
    copy.time_base = frame.time_base or Fraction(0)
    copy.colorspace, copy.color_range = frame.colorspace, frame.color_range
    return copy


def filter_graph(width: int, height: int, name: str, *filters: tuple[str, dict[str, str]]) -> Graph:
    """A chain of filters, each a name and its options, for frames of this size and format."""
    graph = Graph()
    graph.threads = 1
    form = av.VideoFormat(name)
    source = graph.add_buffer(width=width, height=height, format=form, time_base=Fraction(1))
    chain = [graph.add(kind, **options) for kind, options in filters]
    return graph.link_nodes(source, *chain, graph.add("buffersink"))


_empty_graph = lru_cache(maxsize=8)(filter_graph)
