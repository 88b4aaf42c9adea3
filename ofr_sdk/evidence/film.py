"""A finished job as a person sees it: frames before and after, under the source's own numbers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ofr_sdk.decisions import Decisions
from ofr_sdk.errors import SettingError
from ofr_sdk.evidence import viewing
from ofr_sdk.evidence.frames import FrameReader, SourceReader, StillReader
from ofr_sdk.evidence.ranking import Repairs
from ofr_sdk.media import orientation
from ofr_sdk.media.reading.images import read_still
from ofr_sdk.media.reading.sequences import is_image
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.timing import later_timecode

ZERO_TIMECODE = "00:00:00:00"
_NO_MASK, _HALF_MASK = np.zeros(3), np.full(3, 127.0)


class Film:
    """A job's record, with the pictures that it describes. Close it when done.

    Frames are counted from 0 in the source, as in the record. Pictures are 8-bit BGR at the
    source's size.

    Args:
        repairs: None if the record does not list them.
        source: The job's source, which the film takes over.
        output: Gives the path of the output's first file, its second, and so on.
        masks: The job's mask video, if it kept one.
    """

    def __init__(
        self,
        record: dict[str, Any],
        repairs: Repairs | None,
        source: Source,
        output: Callable[[int], Path],
        masks: Path | None = None,
    ) -> None:
        self.record, self.repairs, self.reel = record, repairs, source.reel
        self.name = Path(record["source"]["path"]).name
        self.decisions = Decisions.load(record.get("decisions"))
        """Those that the output was made with."""
        self._rows = rows = record["frames"]
        self.first, self.stop = rows[0]["index"], rows[-1]["index"] + 1
        self.source_length = self.stop if record["settings"]["frames"][1] is None else None
        """None if the job stopped short of the source's end."""
        self.pixel_shape = float(self.reel.pixel_shape or 1)
        self.is_graded = bool(record["settings"].get("lut"))
        """Whether the output has been through a LUT, and so is log no longer."""
        self._sequence = source.sequence
        # Each frame's place in the output. A repeat that was dropped has that of the frame before.
        self._places = np.cumsum([not row.get("dropped") for row in rows]) - 1
        self._source = SourceReader(source, self.stamp)
        self._output: FrameReader
        self._turn = orientation.UPRIGHT  # stills are read upright, and videos as they are stored
        if is_image(output(0)):
            self._turn = orientation.of_display_matrix(self.reel.display_matrix) or self._turn
            self._output = StillReader(lambda place: read_still(output(place)).frame)
        else:
            self._output = self._video(output(0), timed=self._places[-1] + 1 == len(rows))
        self._masks = self._video(masks, timed=True) if masks else None

    @property
    def has_masks(self) -> bool:
        return self._masks is not None

    def close(self) -> None:
        for reader in filter(None, (self._source, self._output, self._masks)):
            reader.close()

    def before(self, frame: int) -> np.ndarray:
        return self._source.picture(self.checked(frame))

    def after(self, frame: int) -> np.ndarray:
        """The output's frame. One that was cropped is put back in its place, on black."""
        picture = self._output.picture(int(self._places[self.checked(frame) - self.first]))
        if self._turn != orientation.UPRIGHT:
            picture = cv2.merge([orientation.as_stored(p, self._turn) for p in cv2.split(picture)])
        if picture.shape[:2] == (self.reel.height, self.reel.width):
            return picture
        x, y = self.record["output"].get("crop", (0, 0))[:2]
        return self._moved_back(picture, (1, 0, -x, 0, 1, -y), cv2.BORDER_CONSTANT)

    def unsteadied(self, frame: int, picture: np.ndarray) -> np.ndarray:
        """A picture from the output, moved back to where the scan has it if it was stabilised."""
        transform = self._rows[frame - self.first].get("transform")
        return self._moved_back(picture, transform, cv2.BORDER_REPLICATE) if transform else picture

    def mask(self, frame: int) -> np.ndarray:
        """(H, W) bool, over the scan: the engine's mask if it was kept, or else what changed."""
        if self._masks:
            masks = self._masks.picture(self.checked(frame) - self.first)
            return cv2.inRange(self.unsteadied(frame, masks), _NO_MASK, _HALF_MASK) == 0
        return viewing.changed_pixels(self.before(frame), self.unsteadied(frame, self.after(frame)))

    def checked(self, frame: int) -> int:
        if not self.first <= frame < self.stop:
            raise SettingError(f"frame {frame} is not among {self.first} to {self.stop - 1}")
        return frame

    def column(self, name: str) -> np.ndarray:
        """One of the record's figures, for every frame."""
        return np.array([row[name] for row in self._rows])

    def number(self, frame: int) -> int:
        """What the source calls a frame: in a sequence, the number in its file's name."""
        return self._sequence.numbers[frame] if self._sequence else frame

    def timecode(self, frame: int) -> str:
        passed = self.number(frame) - self.number(0)
        passed //= self._sequence.step if self._sequence else 1
        return later_timecode(self.reel.timecode or ZERO_TIMECODE, passed, self.reel.rate)

    def label(self, frame: int) -> dict[str, Any]:
        return {"index": frame, "number": self.number(frame), "timecode": self.timecode(frame)}

    def find(self, text: str) -> int:
        """The frame with this number or timecode. Raises SettingError if there is none."""
        frames, text = range(self.first, self.stop), text.strip()
        found: int | None = None
        if text.isdecimal() and len(text) < 20:
            at = bisect_left(frames, int(text), key=self.number)
            found = next((f for f in frames[at : at + 1] if self.number(f) == int(text)), None)
        elif len(digits := _digits(text)) == len(_digits(ZERO_TIMECODE)):
            # Timecodes start again at midnight, so they are ordered from the first frame's.
            start = _digits(self.timecode(self.first))
            at = bisect_left(
                frames,
                (digits < start, digits),
                key=lambda frame: ((code := _digits(self.timecode(frame))) < start, code),
            )
            found = next((f for f in frames[at:][:1] if _digits(self.timecode(f)) == digits), None)
        if found is None:
            ends = self.first, self.stop - 1
            raise SettingError(
                "Give a frame from {} to {}, or a timecode from {} to {}".format(
                    *map(self.number, ends), *map(self.timecode, ends)
                )
            )
        return found

    def stamp(self, frame: int) -> int:
        """A frame's timestamp in the source. Where the record has none, it may be a little off."""
        row, time_base = self._rows[frame - self.first], self.reel.time_base
        return row["stamp"] if row.get("stamp") is not None else round(row["time"] / time_base)

    def _video(self, path: Path, timed: bool) -> SourceReader:
        """A video that the job wrote. If `timed`, it has the record's times, from its own start."""
        video, rows = VideoSource(path), self._rows

        def stamp_of(place: int) -> int | None:
            time = video.start + rows[place]["time"] - rows[0]["time"]
            return round(time / video.reel.time_base) if timed else None

        return SourceReader(video, stamp_of)

    def _moved_back(self, picture: np.ndarray, move: Sequence[float], border: int) -> np.ndarray:
        """`move` is the affine map, row by row, from the source's pixels to the picture's."""
        matrix, size = np.array(move, float).reshape(2, 3), (self.reel.width, self.reel.height)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, matrix, size, flags=flags, borderMode=border)


def _digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))
