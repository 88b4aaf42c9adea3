"""Reading a film's frames in any order."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Generator
from itertools import islice

import av
import numpy as np

from ofr_sdk.errors import MediaError
from ofr_sdk.evidence.viewing import viewable
from ofr_sdk.media.reading.source import Source

CACHE_BYTES, FEWEST_KEPT = 192 * 2**20, 4


class FrameReader(ABC):
    """Frames by number, as 8-bit BGR. The latest are kept. Any thread may ask."""

    def __init__(self) -> None:
        self._kept: OrderedDict[int, np.ndarray] = OrderedDict()
        self._lock = threading.Lock()

    def picture(self, index: int) -> np.ndarray:
        """Frame `index`, which the caller must not write to."""
        with self._lock:
            picture = self._kept.pop(index, None)
            if picture is None:
                picture = viewable(self._read(index))
            self._kept[index] = picture
            while len(self._kept) > max(CACHE_BYTES // picture.nbytes, FEWEST_KEPT):
                self._kept.popitem(last=False)
            return picture

    def close(self) -> None:
        with self._lock:
            self._kept.clear()

    @abstractmethod
    def _read(self, index: int) -> av.VideoFrame: ...


class StillReader(FrameReader):
    """Picture files, which `read` opens by their number."""

    def __init__(self, read: Callable[[int], av.VideoFrame]) -> None:
        super().__init__()
        self._read_still = read

    def _read(self, index: int) -> av.VideoFrame:
        return self._read_still(index)


class SourceReader(FrameReader):
    """A source, which it closes. `stamp_of` gives a frame's timestamp, by which it is sought."""

    def __init__(self, source: Source, stamp_of: Callable[[int], int | None]) -> None:
        super().__init__()
        self._source, self._stamp_of = source, stamp_of
        self._run: Generator[av.VideoFrame, None, None] | None = None
        self._next = 0
        # In some files a seek costs one frame's decoding, and in others that of all before it.
        self._seek_seconds, self._frame_seconds = 0.0, 0.0

    def close(self) -> None:
        super().close()
        with self._lock:
            self._end_run()
            self._source.close()

    def _read(self, index: int) -> av.VideoFrame:
        skipped, began = index - self._next, time.perf_counter()
        near = skipped == 0 or 0 < skipped * self._frame_seconds < self._seek_seconds
        seeks = not (self._run and near)
        try:
            if seeks or not self._run:
                self._end_run()
                self._run, skipped = self._source.frames(index, self._stamp_of(index)), 0
            frame = next(islice(self._run, skipped, None), None)
            if frame is None:
                raise MediaError(f"{self._source.path}: it ends before frame {index}")
        except BaseException:
            self._end_run()
            raise
        spent, self._next = time.perf_counter() - began, index + 1
        if seeks:
            self._seek_seconds = spent
        else:
            self._frame_seconds = spent / (skipped + 1)
        return frame

    def _end_run(self) -> None:
        run, self._run = self._run, None
        if run:
            run.close()
