"""Jobs that write standard output. They keep no work and no record, so they are not `Job`s."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from ofr_sdk.errors import MediaError, SettingError
from ofr_sdk.jobs import notes, record
from ofr_sdk.jobs.opening import open_source, sign
from ofr_sdk.jobs.options import PIPE_CODECS, Options
from ofr_sdk.jobs.rendering import Renderer, Span
from ofr_sdk.jobs.restoring import Restoring
from ofr_sdk.jobs.viewing import viewing_of
from ofr_sdk.media.formats import y4m
from ofr_sdk.media.overlap import Lane
from ofr_sdk.media.reading.pipe import PIPE, PipeSource
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.writing.encoding import plan
from ofr_sdk.media.writing.feeds import Feeds
from ofr_sdk.media.writing.pipe import NutWriter, Outlet, Y4mWriter

log = logging.getLogger(__name__)


def restore_to_pipe(
    restorer: Restoring,
    path: Path,
    options: Options,
    progress: Callable[[int, int | None], object] | None = None,
) -> dict[str, Any]:
    """Restore a film down standard output. Returns the part of a record that applies to that.

    If the reader leaves early, the job stops there, and that is no error.
    """
    _check(options)
    failures: list[MediaError] = []
    with closing(open_source(path, options, restorer.threads)) as source:
        sign(source, restorer)
        writer, codec, said = _writer(restorer, source, options)
        for note in said:
            log.warning("%s: %s", path, note)
        renderer = Renderer(restorer, source, options)
        watch = renderer.watch(for_times=codec == "y4m")
        if isinstance(source, PipeSource):
            source.failures = failures  # so that the frames before a fault still come out
        (first, stop), done = options.frames, 0
        total = min(filter(None, [source.expected, stop]), default=0) - first
        try:
            with (
                closing(writer),
                Lane(restorer.threads, source.reel.frame_bytes) as lane,
                closing(renderer.frames(Span(first), watch, previews=False)) as frames,
            ):
                for done, (restored, _) in enumerate(frames, 1):
                    if done == 1 or not (options.drop_repeats and restored.repeat):
                        lane.submit(writer.write, restored.frame)
                    if progress:
                        progress(done, max(total, done) if total > 0 else None)
                lane.drain()
                for note in (late := writer.finish(stop is None)):
                    log.warning("%s: %s", path, note)
                said += late
        except BrokenPipeError:
            log.info("%s: the pipe was closed, so the job stops near frame %d", path, first + done)
        if failures:
            raise failures[0]
        if not done:
            raise MediaError(f"{path}: it ends before frame {first}")
    facts = {"engine": record.engine(restorer), "settings": record.settings(restorer, options)}
    return record.heading() | facts | {"notes": said + watch.notes}


def _check(options: Options) -> None:
    if options.codec not in (None, *PIPE_CODECS):
        raise SettingError(f"-: a pipe takes y4m or nut, but not {options.codec}")
    if options.masks or options.side_by_side or options.report:
        raise SettingError("-: evidence is kept beside an output, so it needs a file or a folder")
    if sys.stdout is None or sys.stdout.isatty():
        raise SettingError("-: this would fill the terminal; pipe it into a program or a file")


def _writer(
    restorer: Restoring, source: Source, options: Options
) -> tuple[Y4mWriter | NutWriter, str, list[str]]:
    """The writer, its format, and all that must be said before work starts."""
    codec = options.codec or _usual_codec(source, options)
    viewing = viewing_of(restorer, source, options, codec == "nut" or bool(options.fps))
    encoding, losses = plan(codec, source.reel, PIPE, viewing)
    said = source.notes + losses + notes.header_losses(source, encoding)
    sys.stdout.flush()
    outlet = Outlet(sys.stdout.fileno())
    if codec == "nut":
        feeds = Feeds(source, codec, options.drop_repeats)
        writer = NutWriter(outlet, encoding, source, feeds, options.frames[0] > 0)
        return writer, codec, said + feeds.notes
    if isinstance(source, PipeSource):
        source.discard_other_streams()
    return Y4mWriter(outlet, encoding), codec, said + notes.sequence_losses(source, codec)


def _usual_codec(source: Source, options: Options) -> str:
    """The format that came in; or else Y4M, which more programs read, if it loses nothing."""
    container = source.decoder.container if isinstance(source, VideoSource) else None
    if options.lut or options.audio or (options.drop_repeats and not options.fps):
        return "nut"
    if container and (container.format.name == "nut" or container.streams.audio):
        return "nut"
    return "y4m" if source.reel.format in y4m.FORMATS and not source.sound_files else "nut"
