"""Finding the frames that a transfer shows twice. Left in, they make dirt look like picture."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from ofr_sdk.analysis.cuts import Frame

MAX_FOLLOWERS = 3
_REACH = 3
_RATIO = 0.45
# A local change beyond coding noise means that something moved, or that there is new dirt. Coding
# noise is stronger where the picture itself changes much.
_NOISE_PEAK = (0.06, 0.15)


@dataclass
class Distinct:
    """A frame of film, with the repeats of it and any flash frames that come after it."""

    frame: Frame
    followers: list[Frame] = field(default_factory=list)


class RepeatDetector:
    """Groups one shot's frames.

    A repeat is never bit-exact, so it is known by changing far less than the frames on both sides
    of it do. In a still, quiet shot no change stands out, and every frame is distinct.
    """

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._past: deque[np.ndarray] = deque(maxlen=_REACH)
        self._waiting: deque[tuple[Frame, np.ndarray | None]] = deque()
        self._open: Distinct | None = None

    def push(self, frame: Frame) -> list[Distinct]:
        change = None
        if not frame.flash:
            if self._last is not None:
                change = _change(frame.sample - self._last)
            self._last = frame.sample
        self._waiting.append((frame, change))
        return self._decide() if len(self._waiting) > _REACH else []

    def flush(self) -> list[Distinct]:
        done = [distinct for _ in range(len(self._waiting)) for distinct in self._decide()]
        return [*done, self._open] if self._open else done

    def _decide(self) -> list[Distinct]:
        frame, change = self._waiting.popleft()
        follows = frame.flash or (change is not None and self._is_repeat(change))
        if change is not None:
            self._past.append(change)
        if follows and self._open and len(self._open.followers) < MAX_FOLLOWERS + 2 * frame.flash:
            self._open.followers.append(frame)
            return []
        done, self._open = self._open, Distinct(frame)
        return [done] if done else []

    def _is_repeat(self, change: np.ndarray) -> bool:
        later = [other for _, other in self._waiting if other is not None]
        sides = [np.max(side, 0) for side in (list(self._past), later) if side]
        if not sides:
            return False
        # Near a shot's edge, one side may hold nothing but the rest of the same run.
        whole = len(self._past) == len(later) == _REACH
        usual, peak = np.min(sides, 0) if whole else np.max(sides, 0)
        return bool(change[0] < _RATIO * usual and change[1] < np.clip(peak / 4, *_NOISE_PEAK))


def _change(difference: np.ndarray) -> np.ndarray:
    """The mean change, clipped so that a blotch does not raise it, and the largest local one."""
    mean = np.minimum(np.abs(difference), 0.04).mean()
    return np.array([mean, np.abs(cv2.blur(difference, (2, 2))).max()])
