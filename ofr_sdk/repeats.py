"""Finding the frames that a transfer shows twice. Left in, they make dirt look like picture."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from ofr_sdk.shots import Frame

MAX_FOLLOWERS = 3
_REACH = 3
_RATIO = 0.45
_MAX_LOCAL_CHANGE = 0.06  # more than coding noise: something moved, or there is new dirt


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
        self._past: deque[float] = deque(maxlen=_REACH)
        self._waiting: deque[tuple[Frame, float | None, float]] = deque()
        self._open: Distinct | None = None

    def push(self, frame: Frame) -> list[Distinct]:
        change, peak = None, 0.0
        if not frame.flash:
            if self._last is not None:
                difference = frame.sample - self._last
                # Clipped, so that a blotch does not make the quiet frames near it seem repeats.
                change = float(np.minimum(np.abs(difference), 0.04).mean())
                peak = float(np.abs(cv2.blur(difference, (2, 2))).max())
            self._last = frame.sample
        self._waiting.append((frame, change, peak))
        return self._decide() if len(self._waiting) > _REACH else []

    def flush(self) -> list[Distinct]:
        done = [distinct for _ in range(len(self._waiting)) for distinct in self._decide()]
        return [*done, self._open] if self._open else done

    def _decide(self) -> list[Distinct]:
        frame, change, peak = self._waiting.popleft()
        follows = frame.flash
        if change is not None:
            later = [other for _, other, _ in self._waiting if other is not None]
            sides = [max(side) for side in (self._past, later) if side]
            # Near a shot's edge, one side may hold nothing but the rest of the same run.
            usual = (min if len(self._past) == len(later) == _REACH else max)(sides, default=0)
            follows = change < _RATIO * usual and peak < _MAX_LOCAL_CHANGE
            self._past.append(change)
        if follows and self._open and (frame.flash or len(self._open.followers) < MAX_FOLLOWERS):
            self._open.followers.append(frame)
            return []
        done, self._open = self._open, Distinct(frame)
        return [done] if done else []
