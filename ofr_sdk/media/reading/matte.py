"""A scanner's infrared matte, which shows where each frame of a film has dirt.

Dyes pass infrared and dirt does not, so a matte is one even level with the dirt at another.
Scanners differ on which is white, so whichever level most of a frame has is taken as sound.
"""

from __future__ import annotations

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from ofr_sdk.errors import FrameError, MediaError, SettingError
from ofr_sdk.media.reading.images import SequenceSource
from ofr_sdk.media.reading.sequences import is_image
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.pictures.samples import SamplePicture
from ofr_sdk.pictures.video import VideoPicture

ALPHA = "alpha"
_DIRT = 0.25  # how far dirt departs from the sound level, as a share of the farthest that it could
_LEAST_SOUND = 0.5  # the share of a matte that must be near that level, or it is a picture
_SAME_SHAPE = 0.01  # by which a matte of another size may differ from the film in its proportions


class Matte:
    """A matte's source: an image sequence, a video, or "alpha" for each frame's own alpha."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        if not isinstance(source, str | os.PathLike):
            raise SettingError(f'matte must be a path or "alpha", not {type(source).__name__}')
        self.path = None if source == ALPHA else Path(source).absolute()
        self.name = str(self.path or ALPHA)
        self.files: list[Path] = []
        self.signature: str | None = None
        """Changes whenever its files do."""
        self._size: tuple[int, int] | None = None
        self._stills = False
        self.length: int | None = None
        """Its frames. A video's header may be wrong about them."""
        if self.path:
            with closing(_open(self.path)) as opened:
                self.files, self.signature = opened.files, opened.signature()
                self._size = opened.reel.height, opened.reel.width
                self.length, self._stills = opened.expected, bool(opened.sequence)

    def check_fit(self, size: tuple[int, int], length: int | None = None) -> None:
        """Raise MediaError if it cannot belong to a film of this height, width and exact length."""
        if self._size and abs(self._size[0] * size[1] / self._size[1] / size[0] - 1) > _SAME_SHAPE:
            own, film = (f"{width}x{height}" for height, width in (self._size, size))
            raise MediaError(f"{self.name}: the matte is {own}, which does not fit a {film} film")
        if self._stills and (misfit := self.misfit(length)):
            raise MediaError(misfit)

    def misfit(self, length: int | None) -> str | None:
        """What to say if a film of this length and the matte seem to be out of step."""
        if None in (length, self.length) or length == self.length:
            return None
        return f"{self.name}: the matte has {self.length} frames, the film {length}"

    def reader(self, first: int) -> Generator[np.ndarray, SamplePicture, None]:
        """Send it the film's pictures from frame `first` on, and it gives the matte for each."""
        picture = yield np.empty(0)
        if not self.path:
            while (alpha := picture.alpha) is not None:
                picture = yield alpha
            raise FrameError(f"the matte is to be its alpha, but {picture.describe()} has none")
        self.check_fit(picture.size)
        with closing(_open(self.path)) as source, closing(source.frames(first)) as frames:
            for frame in frames:
                matte = VideoPicture(frame)
                index = 1 if matte.coding.family == "rgb" else 0
                samples = matte.components[index]
                if self._stills and samples.max() == 1:  # a program's mask of zeros and ones
                    yield samples.astype(np.float32)
                else:
                    yield matte.coding.shown(samples, index)
                first += 1
        raise MediaError(f"{self.name}: the matte ends before frame {first} of the film")

    def dirt(self, matte: np.ndarray, size: tuple[int, int], index: int) -> np.ndarray:
        """One frame's matte as uint8 of the film's size: 255 on dirt, and 0 elsewhere."""
        few = matte[::4, ::4]
        sound = float(np.partition(few, few.size // 2, None)[few.size // 2])
        tolerance = _DIRT * max(sound, 1 - sound)
        if np.mean(np.abs(few - sound) < tolerance / 2) < _LEAST_SOUND:
            raise MediaError(
                f"{self.name}: frame {index} looks like a picture, not a matte of its dirt"
            )
        dirt = (np.abs(matte - sound) > tolerance) * np.uint8(255)
        if dirt.shape != size:
            share = cv2.resize(dirt, size[::-1], interpolation=cv2.INTER_AREA)
            dirt = cv2.threshold(share, 0, 255, cv2.THRESH_BINARY)[1]
        return np.asarray(dirt)


def _open(path: Path) -> Source:
    if path.is_dir() or is_image(path):
        return SequenceSource(path, allow_gaps=True)
    if not path.is_file():
        raise MediaError(f"{path}: no such matte")
    return VideoSource(path)
