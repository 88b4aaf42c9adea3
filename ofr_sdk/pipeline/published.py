"""Scheduling as the authors' test scripts do, so that anyone can reproduce their output.

Frames stay RGB, every window starts from a fresh state, and nothing looks for cuts, repeats or
flicker. Two savings change nothing in the result: overlapping windows share their flows, and a
window runs its backward pass and its head only on the frames that it keeps.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ofr_sdk.backends import footprint as memory
from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.motion import GraphMotion
from ofr_sdk.backends.tiles import tiled
from ofr_sdk.engine import recurrence
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.errors import SettingError
from ofr_sdk.pictures.samples import SamplePicture
from ofr_sdk.results import Restored


@dataclass
class _Newest:
    """The last frame in, which waits for the flow to the next."""

    picture: SamplePicture
    frame: Tensor
    described: Tensors
    previous: tuple[Tensor, Tensor] | None = None


class PublishedScheduler:
    """One stream at a time. After `flush` or `close` it is ready for another."""

    _newest: _Newest | None
    _window: list[tuple[SamplePicture, Tensors]]

    def __init__(self, runner: Runner, first: int = 0) -> None:
        self._first = first
        self._traits = runner.engine.manifest.traits
        if self._traits.window is None:
            raise SettingError(
                f"{runner.engine.name} is a compact model of ours, with no published schedule; "
                "as_published is for engines of the authors' checkpoints"
            )
        self._length, self._stride = self._traits.window
        # Without overlap, a lone last frame joins the window before it, which so has to wait.
        self._longest = self._length + (self._length == self._stride)
        self.delay = self._longest
        self._runner = tiled(runner)
        self._motion = GraphMotion(self._runner)
        self.close()

    def push(self, picture: SamplePicture) -> list[Restored]:
        """Add a picture, and return the frames that are ready."""
        last = self._newest
        if last is None:
            self._begin(picture.size)
        frame = self._runner.upload(self._padded(picture))
        self._newest = _Newest(picture, frame, self._motion.describe(frame))
        if last is None:
            return []
        ahead, back = self._motion.flows(last.described, self._newest.described)
        self._newest.previous = last.frame, back
        self._encode(last, (frame, ahead))
        if len(self._window) < self._longest:
            return []
        done = self._run(self._window[: self._length])
        self._window = self._window[self._stride :]
        self._written = self._length - self._stride
        return done

    def flush(self) -> list[Restored]:
        """Return the rest."""
        try:
            last = self._newest
            if last is None:
                return []
            still = None
            if last.previous is None:  # a film of one frame, whose flow nothing reads
                flow = np.zeros((1, 2, *self._runner.size), np.float32)
                still = last.frame, self._runner.upload(flow)
            self._encode(last, still)
            return self._run(self._window)
        finally:
            self.close()

    def close(self) -> None:
        """Drop the stream."""
        self._newest = None
        self._window = []
        self._written = 0
        """Frames at the window's start that an earlier window supplied."""
        self._count = self._first

    def _begin(self, size: tuple[int, int]) -> None:
        padded = self._traits.padded(*size)
        memory.check(self._runner, padded, self._longest)
        self._runner.prepare(*padded)
        spare = [outer - inner for outer, inner in zip(padded, size, strict=True)]
        leads = [extra // 2 if self._traits.padding == "centre" else 0 for extra in spare]
        self._margins = [(lead, extra - lead) for lead, extra in zip(leads, spare, strict=True)]
        self._crop = [slice(lead, lead + side) for lead, side in zip(leads, size, strict=True)]

    def _padded(self, picture: SamplePicture) -> np.ndarray:
        black, white = self._traits.value_range
        frame = picture.rgb()[None] * (white - black) + black
        margins = [(0, 0), (0, 0), *self._margins]
        if self._traits.padding == "centre":
            return np.pad(frame, margins, constant_values=(black + white) / 2)
        return np.pad(frame, margins, "reflect")

    def _encode(self, item: _Newest, following: tuple[Tensor, Tensor] | None) -> None:
        around = recurrence.neighbourhood(item.frame, item.previous, following)
        self._window.append((item.picture, recurrence.encode(self._runner, around)))

    def _run(self, window: list[tuple[SamplePicture, Tensors]]) -> list[Restored]:
        runner, encoded = self._runner, [tensors for _, tensors in window]
        backward = list(recurrence.sweep(runner, "backward", encoded[self._written :][::-1]))
        black, white = self._traits.value_range
        rows, columns = self._crop
        done = []
        for place, forward in enumerate(recurrence.sweep(runner, "forward", encoded)):
            if place < self._written:
                continue
            result = recurrence.fuse(runner, encoded[place], forward, backward.pop())
            rgb = runner.picture(result)[:, rows, columns]
            rgb = ((rgb - black) / (white - black)).clip(0, 1)
            done.append(Restored(window[place][0].replaced(rgb), self._count))
            self._count += 1
        return done
