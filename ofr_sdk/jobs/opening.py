"""Opening a job's source as its options ask."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from ofr_sdk import __version__
from ofr_sdk.errors import MediaError
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.restoring import Restoring
from ofr_sdk.media.reading.images import SequenceSource
from ofr_sdk.media.reading.pipe import PIPE, PipeSource
from ofr_sdk.media.reading.sequences import is_image
from ofr_sdk.media.reading.sound import add_sound
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.timing import standard_rate

_CREDIT = re.compile(r"restored by ofr-sdk \S+ \([ -~]+? [0-9a-f]{8}\)")


def open_source(path: Path, options: Options, threads: int) -> Source:
    rate = standard_rate(options.rate) if options.fps else None
    source: Source
    if path == PIPE:
        source = PipeSource(threads, rate)
    elif path.is_dir() or is_image(path):
        source = SequenceSource(path, threads, rate, options.allow_gaps)
    elif path.is_file():
        source = VideoSource(path, threads, rate)
    else:
        raise MediaError(f"{path}: {'not a file' if path.exists() else 'no such file or folder'}")
    try:
        source.override(options.matrix, options.fields)
        if isinstance(source, VideoSource) and options.frames[0]:
            source.take_shape_at(options.frames[0])
        add_sound(source, options.sound_files)
    except BaseException:
        source.close()
        raise
    return source


def sign(source: Source, restorer: Restoring) -> None:
    """Have the output say that it was restored, and by what. A copy says what its source says."""
    if restorer.copies:
        credit = _credit_of(source)
    else:
        named = f"{Path(restorer.engine.name).stem} {restorer.engine.sha256[:8]}"
        credit = f"restored by ofr-sdk {__version__} ({named})"
    source.reel = replace(source.reel, credit=credit)


def _credit_of(source: Source) -> str | None:
    """The last credit in a video's tags, or in a first frame's file, where it is plain text."""
    texts = [source.files[0].read_text("latin-1")] if source.sequence else source.tags.values()
    credits = _CREDIT.findall("\n".join(texts))
    return credits[-1] if credits else None
