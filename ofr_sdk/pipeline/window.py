"""A step of the path: a window that slides over a shot's frames, with a declared delay."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from ofr_sdk.pictures.view import View
from ofr_sdk.pipeline.frame import Frame

Near = dict[int, Frame]
"""A frame at 0, and its neighbours by how many places later they are. None is across a cut."""


class Step:
    """Takes frames in order, works on each with its neighbours in sight, and passes it on.

    A subclass sets the four attributes and writes `work`. That runs in the caller's thread, so it
    only decides, and leaves the arithmetic to tasks. A step lives for one shot.
    """

    before = 0
    after = 0
    """How many neighbours it wants on each side."""
    delay = 0
    """The most frames of input for which it holds one back. It then works with those it has."""
    every_frame = False
    """Whether repeats and flashes count as frames. Otherwise they pass through unseen."""

    def __init__(self) -> None:
        self.ended = False
        """Whether the shot's last frame has arrived."""
        self._waiting: deque[Frame] = deque()
        self._past: deque[Frame] = deque()

    def arrive(self, frame: Frame) -> None:
        """Start whatever needs no later frame."""

    def ready(self, near: Near) -> bool:
        """Whether frame 0 need wait no longer."""
        return self.after in near

    def work(self, frame: Frame, near: Near) -> None:
        """Fill in this step's fields of the frame."""

    def push(self, frame: Frame) -> list[Frame]:
        """Add the next frame, and return those that the step has done with."""
        self._waiting.append(frame)
        if self._counts(frame):
            self.arrive(frame)
        return self._release()

    def flush(self) -> list[Frame]:
        """End the shot, and return the rest."""
        self.ended = True
        return self._release()

    def _counts(self, frame: Frame) -> bool:
        return self.every_frame or frame.distinct

    def _release(self) -> list[Frame]:
        done = []
        while self._waiting:
            if self._counts(frame := self._waiting[0]):
                near = dict(zip(range(self.after + 1), filter(self._counts, self._waiting)))  # noqa: B905
                near |= enumerate(self._past, -len(self._past))
                if not (self.ended or len(self._waiting) > self.delay or self.ready(near)):
                    break
                self.work(frame, near)
                self._past.append(frame)
                if len(self._past) > self.before:
                    self._past.popleft()
            done.append(self._waiting.popleft())
        return done


class Skip(Step):
    """Drops the frames before `start`, which the steps so far needed only as context."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._start = start

    def push(self, frame: Frame) -> list[Frame]:
        return [frame] if frame.index >= self._start else []


class Chain:
    """Steps, one after another."""

    def __init__(self, *steps: Step | Chain) -> None:
        self.steps = steps

    @property
    def delay(self) -> int:
        """The most frames of input for which it holds one back."""
        return sum(step.delay for step in self.steps)

    def push(self, frame: Frame) -> list[Frame]:
        return self._onward([frame], 0)

    def flush(self) -> list[Frame]:
        steps = enumerate(self.steps, 1)
        return [done for after, step in steps for done in self._onward(step.flush(), after)]

    def _onward(self, frames: list[Frame], start: int) -> list[Frame]:
        """Take each frame as far as it goes, from one step on, before the next frame sets out.

        Tasks run in the order in which they are set, so few frames are then half done at a time.
        """
        if start == len(self.steps):
            return frames
        push = self.steps[start].push
        return [done for frame in frames for done in self._onward(push(frame), start + 1)]


class ForEachArea(Step):
    """Steps that start afresh wherever the picture area changes, as they would at a cut."""

    def __init__(self, steps: Callable[[], Chain]) -> None:
        super().__init__()
        self._steps, self._chain = steps, steps()
        self._view: View | None = None
        self.delay = self._chain.delay

    def push(self, frame: Frame) -> list[Frame]:
        done = []
        if self._view not in (None, frame.view):
            done, self._chain = self._chain.flush(), self._steps()
        self._view = frame.view
        return done + self._chain.push(frame)

    def flush(self) -> list[Frame]:
        return self._chain.flush()
