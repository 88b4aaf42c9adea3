"""What a user must be told about a job: what the output cannot hold, and oddities of the source."""

from __future__ import annotations

import av

from ofr_sdk.media import orientation
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.telecine import PulldownWatch
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.writing.companions import describe, others
from ofr_sdk.media.writing.encoding import Encoding
from ofr_sdk.pictures.video import UNSPECIFIED


def header_losses(source: Source, encoding: Encoding) -> list[str]:
    """What a sequence's files say or hold that the output does not."""
    reel, codec = encoding.reel, encoding.codec
    if not source.sequence:
        return []
    if codec == reel.still_codec:
        pixels = source.extras[1:] if encoding.viewing.crop else ()  # the first is the header
        notes = [f"a crop does not keep {', '.join(pixels)}"] if pixels else []
        if reel.rate_is == "given" and codec in ("tiff", "png"):
            notes.append(f"{codec} does not hold the frame rate that --fps gives")
        return notes
    unnamed = reel.colour.color_primaries == UNSPECIFIED and not reel.profile
    properties = {
        "the primaries": reel.chromaticities and unnamed and codec not in ("tiff", "exr"),
        "the scan's resolution": reel.resolution and codec not in ("tiff", "exr", "png"),
        "the timecode": reel.timecode and codec in ("tiff", "png"),
        "the frame rate": reel.rate_is != "assumed" and codec in ("tiff", "png"),
    }
    lost = [*source.extras, *(name for name, present in properties.items() if present)]
    notes = [f"the output does not keep {', '.join(lost)}"] if lost else []
    if reel.log and codec != "dpx":
        notes.append("the values stay log, and nothing in the output says so; --lut shows them")
    return notes


def sequence_losses(source: Source, codec: str) -> list[str]:
    """What goes with a film's picture that an image sequence, or Y4M, cannot hold."""
    lost = [f"sound of {path.name}" for path in source.sound_files]
    if isinstance(source, VideoSource):
        container, reel = source.decoder.container, source.reel
        lost += [describe(stream) for stream in others(container, source.decoder.stream.index)]
        turn = orientation.of_display_matrix(reel.display_matrix)
        properties = {
            "chapters": container.chapters(),
            "tags": source.tags or reel.reel_name,
            "rotation": reel.display_matrix and (turn is None or codec == "y4m"),
            "field order": reel.interlaced and codec != "y4m",
            "timecode": reel.timecode and codec not in ("dpx", "exr"),
            "frame rate": codec in ("tiff", "png"),
        }
        lost += [name for name, present in properties.items() if present]
    holder = codec if codec == "y4m" else "an image sequence"
    return [f"{holder} cannot hold the {', '.join(lost)}"] if lost else []


class Watch:
    """Looks at each frame as it is read, for what the source's start did not show."""

    def __init__(self, source: Source, for_fields: bool, for_times: bool) -> None:
        """Fields matter if it is restored as progressive, and times if the output has none."""
        self.notes: list[str] = []
        self._source, self._for_fields, self._for_times = source, for_fields, for_times
        self._pulldown = PulldownWatch() if round(source.reel.rate) == 30 else None
        self._last_stamp: int | None = None

    def look(self, frame: av.VideoFrame, index: int) -> list[str]:
        """New notes. Each kind is made once."""
        found = [self._source.findings.pop(index, None)]
        if self._for_fields and (fields := self._fields(frame, index)):
            found.append(f"{fields}; --fields tff or bff restores by field")
            self._for_fields = False
        if self._for_times and (empty := self._empty_times(frame)):
            found.append(
                f"{empty} frame times before frame {index} are empty, as when a capture drops "
                "frames, and there may be more. The output holds no times, so sound will drift "
                "against it; a video output keeps them"
            )
            self._for_times = False
        notes = [note for note in found if note]
        self.notes += notes
        return notes

    def _fields(self, frame: av.VideoFrame, index: int) -> str | None:
        if frame.interlaced_frame:
            return f"frame {index} is flagged as interlaced, but the start is not"
        if self._pulldown and self._pulldown.found_at(frame):
            return "the frames look like 3:2 pulldown, but are not flagged as interlaced"
        return None

    def _empty_times(self, frame: av.VideoFrame) -> int:
        reel, last, self._last_stamp = self._source.reel, self._last_stamp, frame.pts
        if last is None or frame.pts is None:
            return 0
        # A frame with a repeated field lasts for one and a half.
        return max(int((frame.pts - last) * reel.time_base * reel.rate - 0.75), 0)
