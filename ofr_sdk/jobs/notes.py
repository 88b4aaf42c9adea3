"""What a user must be told about a job: what the output cannot hold, and oddities of the source."""

from __future__ import annotations

import av

from ofr_sdk.media.formats import dpx
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.telecine import PulldownWatch
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.reel import Reel
from ofr_sdk.media.writing.companions import describe, others

_TAGGED = {"tiff": "TIFF", "png": "PNG", "mjpeg": "JPEG", "jpeg2000": "JPEG 2000"}


def header_losses(source: Source, codec: str) -> list[str]:
    kind = source.sequence and source.sequence.codec
    if kind == "dpx" and codec != "dpx":
        log = " The values stay log, and nothing in the output says so."
        return ["only DPX holds the DPX headers." + log * dpx.is_log(source.files[0])]
    if kind == "exr":
        return ["only the picture in each EXR's display window is carried over, not tags or layers"]
    # FFmpeg hands a PNG's colour profile and orientation on to its PNG encoder.
    if kind in _TAGGED and not kind == codec == "png":
        return [
            f"only the picture of each {_TAGGED[kind]} file is carried over, not its other tags"
        ]
    return []


def sequence_losses(source: Source, codec: str) -> list[str]:
    """What a video file holds that an image sequence cannot."""
    if not isinstance(source, VideoSource):
        return []
    container, reel = source.decoder.container, source.reel
    lost = [describe(stream) for stream in others(container, source.decoder.stream.index)]
    properties = {
        "chapters": container.chapters(),
        "tags": source.tags or reel.reel_name,
        "rotation": reel.display_matrix,
        "field order": reel.interlaced,
        "timecode": reel.timecode and codec != "dpx",
        "pixel shape": (reel.pixel_shape or 1) != 1 and codec == "tiff",
        "frame times": True,
    }
    lost += [name for name, present in properties.items() if present]
    return [f"an image sequence cannot hold the {', '.join(lost)}"]


class FieldWatch:
    """Looks for fields in a source that is being restored as progressive."""

    def __init__(self, reel: Reel) -> None:
        self.notes: list[str] = []
        self._pulldown = PulldownWatch() if round(reel.rate) == 30 else None

    def look(self, frame: av.VideoFrame, index: int) -> str | None:
        """A note, the first time that there is something to say."""
        if self.notes:
            return None
        if frame.interlaced_frame:
            found = f"frame {index} is flagged as interlaced, but the start is not"
        elif self._pulldown and self._pulldown.found_at(frame):
            found = "the frames look like 3:2 pulldown, but are not flagged as interlaced"
        else:
            return None
        self.notes.append(f"{found}; --fields tff or bff restores by field")
        return self.notes[0]
