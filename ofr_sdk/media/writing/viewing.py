"""What makes a viewing copy differ from a master: a crop, a LUT, and no repeated frames."""

from __future__ import annotations

from dataclasses import replace

import av

from ofr_sdk.media.formats.cube import Lut
from ofr_sdk.media.frames import views_of
from ofr_sdk.media.reel import Colour, Reel
from ofr_sdk.media.writing.grading import Grader, graded
from ofr_sdk.pictures.video import layout
from ofr_sdk.pictures.view import Box, View


class Viewing:
    """The changes that are made to restored frames on their way out. By default there are none."""

    def __init__(
        self,
        reel: Reel | None = None,
        crop: Box | None = None,
        lut: Lut | None = None,
        drop_repeats: bool = False,
    ) -> None:
        self.crop = _on_the_grid(crop, reel) if reel and crop else None
        self.lut, self.drop_repeats = lut, drop_repeats
        self._grader = Grader(lut, self._cropped(reel)) if reel and lut else None

    def described(self, reel: Reel) -> Reel:
        """The film that `applied` makes of `reel`."""
        return graded(self._cropped(reel)) if self.lut else self._cropped(reel)

    def applied(self, frame: av.VideoFrame) -> av.VideoFrame:
        if self.crop:
            frame = _window(frame, self.crop)
        return self._grader(frame) if self._grader else frame

    def _cropped(self, reel: Reel) -> Reel:
        return replace(reel, width=self.crop[2], height=self.crop[3]) if self.crop else reel


def padded(frame: av.VideoFrame, reel: Reel) -> av.VideoFrame:
    """The frame at the reel's size, which its last row and column are repeated to fill."""
    if (frame.width, frame.height) == (reel.width, reel.height):
        return frame
    return _window(frame, (0, 0, reel.width, reel.height))


def _window(frame: av.VideoFrame, box: Box) -> av.VideoFrame:
    left, top, width, height = box
    result = av.VideoFrame(width, height, frame.format.name)
    Colour.of(frame).tag(result)
    for index, (source, target) in enumerate(zip(views_of(frame), views_of(result), strict=True)):
        down, across = layout(frame).subsampling if index in (1, 2) else (1, 1)
        part = source[top // down :, left // across :][: len(target), : target.shape[1]]
        rows, columns = part.shape
        target[:rows, :columns] = part
        target[:rows, columns:] = part[:, -1:]
        target[rows:] = target[rows - 1]
    return result


def _on_the_grid(box: Box, reel: Reel) -> Box | None:
    """The largest box within `box` that splits no chroma sample and swaps no fields."""
    whole = View.of((reel.height, reel.width), 1, reel.interlaced, reel.layout.subsampling)
    return None if (view := whole.within(box)) == whole else view.area
