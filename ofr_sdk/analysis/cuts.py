"""Finding cuts, while ignoring flicker, flashes and one-frame blotches.

A decision looks back only within the current shot, so a stream that starts at a cut is divided
exactly as the whole reel is.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ofr_sdk.analysis.flow import median, search, warp
from ofr_sdk.results import Picture

_REACH = 3  # frames; a flash or a blotch may be shown twice
_THUMBNAIL = (64, 48)
_SAME_SHOT = 0.55
_FLASH_STEP, _FLASH_SHARE = 0.2, 0.6


@dataclass
class Frame:
    """An input frame, and what has been found out about it."""

    picture: Picture
    index: int
    sample: np.ndarray
    """Luma at about 200 lines."""
    thumbnail: np.ndarray
    cut: bool = False
    flash: bool = False


class ShotDetector:
    """Marks each frame's `cut` and `flash`, `_REACH - 1` frames after it arrives."""

    def __init__(self) -> None:
        self._count = 0
        self._waiting: deque[Frame] = deque()
        self._recent: deque[np.ndarray] = deque(maxlen=_REACH)

    def push(self, picture: Picture) -> list[Frame]:
        sample = picture.luma()
        while min(sample.shape) >= 300:
            sample = sample[: len(sample) // 2 * 2, : sample.shape[1] // 2 * 2]
            sample = cv2.resize(sample, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        # Small frames are reduced too, or their grain would pass for detail that keeps changing.
        size = [min(a, max(4, b // 3)) for a, b in zip(_THUMBNAIL, sample.shape[::-1], strict=True)]
        thumbnail = cv2.resize(sample, size, interpolation=cv2.INTER_AREA)
        self._waiting.append(Frame(picture, self._count, sample, thumbnail))
        self._count += 1
        return [self._decide()] if len(self._waiting) == _REACH else []

    def flush(self) -> list[Frame]:
        return [self._decide() for _ in range(len(self._waiting))]

    def _decide(self) -> Frame:
        frame = self._waiting.popleft()
        own, later = frame.thumbnail, [other.thumbnail for other in self._waiting]
        if self._recent:
            last = self._recent[-1]
            frame.flash = any(_is_flash(last, own, after) for after in later)
            frame.cut = not (
                frame.flash
                or any(_same_shot(before, own) for before in reversed(self._recent))
                or any(_same_shot(last, after) for after in later)
            )
        if frame.cut:
            self._recent.clear()
        if not frame.flash:
            self._recent.append(own)
        return frame


def find_cuts(pictures: Iterable[Picture]) -> Iterator[int]:
    """The index of each frame that starts a shot, other than the first."""
    detector = ShotDetector()
    for picture in pictures:
        yield from (frame.index for frame in detector.push(picture) if frame.cut)
    yield from (frame.index for frame in detector.flush() if frame.cut)


def _is_flash(before: np.ndarray, own: np.ndarray, after: np.ndarray) -> bool:
    """Whether most of the frame is far brighter, or far darker, than the shot around it."""
    brighter = own - np.maximum(before, after) > _FLASH_STEP
    darker = np.minimum(before, after) - own > _FLASH_STEP
    return max(brighter.mean(), darker.mean()) > _FLASH_SHARE and _same_shot(before, after)


def _same_shot(a: np.ndarray, b: np.ndarray) -> bool:
    if abs(median(a - b)) > 1.5 * _FLASH_STEP:
        return False
    return _likeness(a, b) > _SAME_SHOT or _likeness(a, warp(b, search(a, b))) > _SAME_SHOT + 0.05


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """Local correlation of detail, averaged over where there is detail: 1 is the same picture."""
    a, b = (cv2.GaussianBlur(p, (5, 5), 1) - cv2.blur(p, (7, 7)) for p in (a, b))
    shared, energy = cv2.blur(2 * a * b, (7, 7)), cv2.blur(a * a + b * b, (7, 7))
    floor = 0.01**2  # grain on a blank frame is not detail
    weight = energy / (energy + floor)
    agreement = (np.maximum(shared, 0) + floor / 4) / (energy + floor / 4)
    return float(((weight * agreement).mean() + 0.02) / (weight.mean() + 0.02))
