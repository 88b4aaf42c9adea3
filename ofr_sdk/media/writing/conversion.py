"""Moving a frame into the pixel format that an encoder takes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import av
import numpy as np
from av.video.reformatter import Interpolation

from ofr_sdk.media.colours import convert_to_srgb
from ofr_sdk.media.frames import blank
from ofr_sdk.media.reel import Reel
from ofr_sdk.pictures.layouts import Layout, layout_of
from ofr_sdk.pictures.samples import store
from ofr_sdk.pictures.video import (
    BT709,
    BT2020,
    FULL,
    VideoPicture,
    coding_of,
    colour_views,
    layout,
)

_SWSCALE_MATRICES = {BT709: "ITU709", BT2020: "BT2020"}
_CAREFUL = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP


def nearest_format(source: str, offered: Iterable[str]) -> str:
    """The format that loses least of `source`, and then wastes least."""
    wanted = layout_of(source)
    assert wanted

    def loss(name: str) -> tuple[int, ...]:
        found = layout_of(name)
        assert found
        spare = (found.bits or 32) - (wanted.bits or 32)
        return (
            wanted.alpha > found.alpha,
            max(-spare, 0),
            (found.family != wanted.family) + (found.family not in (wanted.family, "rgb")),
            found.subsampling != wanted.subsampling,
            found.alpha > wanted.alpha,
            spare,
            name != source,
        )

    return min(filter(layout_of, offered), key=loss)


def exactly(frame: av.VideoFrame, target: Reel) -> av.VideoFrame:
    """For lossless outputs. swscale is avoided, since it clips, dithers and biases samples."""
    if frame.format.name == target.format:
        return frame
    result = av.VideoFrame(frame.width, frame.height, target.format)
    target.colour.tag(result)
    old, new = layout(frame), target.layout
    sources, targets = old.views(frame), new.views(result)
    if old.alpha and new.alpha:
        _rescale(sources[-1], old, targets[-1], new, to_peak=True)
    if old.family == "yuv" and new.family != "yuv":
        picture = VideoPicture(frame)
        rgb = picture.rgb(by_field=target.interlaced)
        store(targets[:3], list(rgb), replace(coding_of(result), linear=False))
        return result
    if new.family == "yuv" and (old.family != "yuv" or old.subsampling != new.subsampling):
        return for_viewing(frame, target)  # only Y4M asks for this
    limited = coding_of(frame).limited
    for index, view in enumerate(colour_views(result)):
        source = sources[0 if old.family == "grey" else index]
        _rescale(source, old, view, new, not limited and not (old.family == "yuv" and index))
    return result


def for_viewing(frame: av.VideoFrame, target: Reel, profile: bytes | None = None) -> av.VideoFrame:
    """For lossy outputs, which are all YUV and hold display values. A profile's become sRGB."""
    found = layout(frame)
    if profile or not found.bits:
        shown = blank(frame.width, frame.height, "rgb", 16, found.alpha)
        planes = np.nan_to_num(VideoPicture(frame).rgb(), copy=False)
        store(colour_views(shown), list(planes), coding_of(shown))
        if found.alpha:
            new = layout(shown)
            _rescale(found.views(frame)[-1], found, new.views(shown)[-1], new, to_peak=True)
        if profile:
            convert_to_srgb(shown, profile)
        frame, found = shown, layout(shown)
    elif found.family == "grey" and coding_of(frame).limited and not found.alpha:
        return _grey_as_yuv(frame, target)
    matrix = _SWSCALE_MATRICES.get(target.colour.colorspace, "ITU601")
    return frame.reformat(
        format=target.format,
        dst_colorspace=None if found.family == "yuv" else matrix,
        dst_color_range="JPEG" if target.colour.color_range == FULL else "MPEG",
        src_color_range="MPEG" if coding_of(frame).limited else "JPEG",
        interpolation=_CAREFUL,
        threads=1,
    )


def _grey_as_yuv(frame: av.VideoFrame, target: Reel) -> av.VideoFrame:
    """swscale takes all grey to be full range."""
    result = av.VideoFrame(frame.width, frame.height, target.format)
    target.colour.tag(result)
    neutral = np.zeros((1, 1), np.float32)
    store(colour_views(result), [VideoPicture(frame).luma(), neutral, neutral], coding_of(result))
    return result


def _rescale(
    source: np.ndarray, old: Layout, target: np.ndarray, new: Layout, to_peak: bool
) -> None:
    """Copy a component to another depth, or between integers and floats.

    Full-range values reach the new peak by repeating their top bits; the rest only shift.
    """
    if old.shift:
        source = source >> old.shift
    if old.bits == new.bits:
        target[...] = source
    elif old.bits and new.bits and new.bits < old.bits:
        target[...] = np.rint(source * np.float32((2**new.bits - 1) / (2**old.bits - 1)))
    elif old.bits and new.bits:
        extra = new.bits - old.bits
        target[...] = source.astype(np.uint16) << extra
        if to_peak:
            target |= source >> (old.bits - extra)
    elif old.bits:
        target[...] = source / np.float32(2**old.bits - 1)
    elif new.bits:  # fmax makes NaN black
        target[...] = np.rint(np.fmin(np.fmax(source, np.float32(0)), 1) * (2**new.bits - 1))
