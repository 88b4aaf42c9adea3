"""Opening a job's source as its options ask."""

from __future__ import annotations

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
    """Have the output say that it was restored, and by what. A plain copy says nothing."""
    if not restorer.copies:
        engine = restorer.engine
        named = f"{Path(engine.name).stem} {engine.sha256[:8]}"
        source.reel = replace(source.reel, credit=f"restored by ofr-sdk {__version__} ({named})")
