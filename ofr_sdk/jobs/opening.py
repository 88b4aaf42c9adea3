"""Opening a job's source as its options ask."""

from __future__ import annotations

from pathlib import Path

from ofr_sdk.errors import MediaError
from ofr_sdk.jobs.options import Options
from ofr_sdk.media.reading.images import SequenceSource
from ofr_sdk.media.reading.sequences import is_image
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.timing import standard_rate


def open_source(path: Path, options: Options, threads: int) -> Source:
    rate = standard_rate(options.rate) if options.fps else None
    source: Source
    if path.is_dir() or is_image(path):
        source = SequenceSource(path, threads, rate, options.allow_gaps)
    elif path.is_file():
        source = VideoSource(path, threads, rate)
    else:
        raise MediaError(f"{path}: {'not a file' if path.exists() else 'no such file or folder'}")
    source.override(options.matrix, options.fields)
    return source
