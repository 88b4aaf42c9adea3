"""Turning a job's options into the changes that make a viewing copy."""

from __future__ import annotations

from itertools import islice
from pathlib import Path

from ofr_sdk.analysis import area
from ofr_sdk.analysis.flow import reduce
from ofr_sdk.errors import SettingError
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.restoring import Restoring
from ofr_sdk.media.formats import cube
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.writing.viewing import Viewing
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.view import Box, reduction

# The picture area is looked for in this many stretches of the film, from this many frames of each.
_STRETCHES, _FRAMES = 5, 3


def viewing_of(restorer: Restoring, source: Source, options: Options, has_times: bool) -> Viewing:
    """`has_times` is whether the output holds each frame's time, as a video file does."""
    if options.drop_repeats and not has_times:
        raise SettingError(
            "--drop-repeats keeps the running time, so it needs a video file or NUT as the output; "
            "or Y4M, with --fps"
        )
    lut = cube.read(Path(options.lut)) if options.lut else None
    crop = _picture_area(restorer, source) if options.crop else None
    viewing = Viewing(source.reel, crop, lut, options.drop_repeats)
    if viewing.crop:
        source.notes.append("it is cropped to {},{},{},{}; --area sets that".format(*viewing.crop))
    elif options.crop:
        source.notes.append("the picture fills the frame, so it is not cropped; --area sets a crop")
    return viewing


def _picture_area(restorer: Restoring, source: Source) -> Box | None:
    """The area that was given, or one that holds the picture of every stretch of the film.

    An output has one size, which must be known before the first frame is restored.
    """
    if (given := restorer.settings()["area"]) != "auto":
        return None if given == "full" else tuple(given)
    size = source.reel.height, source.reel.width
    frames = source.samples(_STRETCHES * _FRAMES)
    lumas = (reduce(picture_of(frame).luma(), reduction(size)) for frame in frames)
    return area.around_all(iter(lambda: list(islice(lumas, _FRAMES)), []), size)
