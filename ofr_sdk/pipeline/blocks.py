"""Running the recurrence over one shot, in blocks.

The forward state is carried from block to block. The backward pass starts afresh a few frames past
each block's end. Blocks are counted from the shot's first frame, so the result does not depend on
how the caller splits the input.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass

import numpy as np

from ofr_sdk.analysis.flicker import Correction
from ofr_sdk.analysis.flow import CELL
from ofr_sdk.backends.base import Runner
from ofr_sdk.engine import recurrence
from ofr_sdk.engine.graph_motion import GraphMotion
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.pipeline.alignment import Aligned, Link, pad
from ofr_sdk.results import Picture

MAX_SPAN = 22
"""Input frames after which a block closes early, so that repeats cannot lengthen the delay."""
_MAX_PIXELS = 35_000_000  # in a block and its look-ahead, which shrink for large frames


def block_sizes(traits: Traits, size: tuple[int, int]) -> tuple[int, int]:
    """The frames in a block and in its look-ahead."""
    room = max(3, _MAX_PIXELS // (size[0] * size[1]))
    look_ahead = min(traits.look_ahead, max(1, room // 3))
    return min(traits.block, room - look_ahead), look_ahead


@dataclass(frozen=True)
class Output:
    """Luma planes at the padded size."""

    given: np.ndarray
    picture: np.ndarray
    masks: np.ndarray | None


Given = Future[tuple[np.ndarray, Tensor]]
"""A frame's deflickered luma, and the same on the runner's device."""
_Beside = tuple[Given, Future[tuple[Tensor, Tensor]]]  # a neighbour, and the flows between


@dataclass
class _Slot:
    aligned: Aligned
    given: Given
    flows: Future[tuple[Tensor, Tensor]] | None = None
    """To the next frame and back."""
    described: Future[Tensors] | None = None


class Blocks:
    """`pool` runs all that touches the runner."""

    def __init__(self, runner: Runner, pool: Executor, size: tuple[int, int]) -> None:
        self._runner, self._pool, self._size = runner, pool, size
        self._traits = traits = runner.engine.manifest.traits
        self._motion = GraphMotion(runner) if traits.motion == "graphs" else None
        self._block, self._look_ahead = block_sizes(traits, size)
        self._kept = {
            n for s in ("forward", "backward", "fuse", "correct") for n in runner.inputs(s)
        }
        self._kept |= {"frame", "flow_previous", "flow_next"}
        if "neighbour" in self._kept:
            self._kept |= {"previous", "next"}
        self._previous: _Slot | None = None
        self._newest: _Slot | None = None
        self._window: list[tuple[Aligned, Given, Future[Tensors]]] = []
        self._forward: Future[Tensors] | None = None
        self._warm: deque[Future[Tensors]] = deque(maxlen=traits.warm_up)
        self._age = 0

    def push(self, aligned: Aligned) -> list[tuple[Aligned, Future[Output]]]:
        assert aligned.correction
        slot = _Slot(
            aligned,
            self._pool.submit(self._given, aligned.distinct.frame.picture, aligned.correction),
        )
        if self._motion:
            slot.described = self._pool.submit(self._describe, slot.given)
        if self._newest:
            self._newest.flows = self._pool.submit(
                self._flows, aligned.to_previous, self._newest.described, slot.described
            )
            self._encode(slot)
        self._previous, self._newest = self._newest, slot
        window = self._window
        span = window and window[-1][0].distinct.frame.index - window[0][0].distinct.frame.index
        if len(window) == self._block + self._look_ahead or (span and span >= MAX_SPAN):
            return self._run(max(1, len(window) - self._look_ahead))
        return []

    def flush(self) -> list[tuple[Aligned, Future[Output]]]:
        if self._newest:
            self._encode(None)
        return self._run(len(self._window))

    def _encode(self, following: _Slot | None) -> None:
        previous, slot = self._previous, self._newest
        assert slot
        before = (previous.given, previous.flows) if previous and previous.flows else None
        after = (following.given, slot.flows) if following and slot.flows else None
        encoded = self._pool.submit(self._encoded, slot.given, before, after)
        self._window.append((slot.aligned, slot.given, encoded))

    def _run(self, count: int) -> list[tuple[Aligned, Future[Output]]]:
        if not count:
            return []
        block, self._window = self._window[:count], self._window[count:]
        encoded = [frame for _, _, frame in [*block, *self._window]]
        backward = self._pool.submit(self._sweep, "backward", encoded[::-1], None)
        forward = [self._step_forward(frame) for frame in encoded[:count]]
        return [
            (aligned, self._pool.submit(self._fused, given, frame, forward[i], backward, -1 - i))
            for i, (aligned, given, frame) in enumerate(block)
        ]

    def _step_forward(self, frame: Future[Tensors]) -> Future[Tensors]:
        frames, state = [frame], self._forward
        if self._age == self._traits.max_state_age:  # a network trained on short clips may drift
            frames, state, self._age = [*self._warm, frame], None, 0
        self._forward = self._pool.submit(lambda *a: self._sweep(*a)[-1], "forward", frames, state)
        self._warm.append(frame)
        self._age += 1
        return self._forward

    def _given(self, picture: Picture, correction: Future[Correction]) -> tuple[np.ndarray, Tensor]:
        luma = correction.result().applied(pad(picture.luma(), self._size))
        frame = luma[None, None]
        low, high = self._traits.value_range
        if (low, high, self._traits.channels) != (0, 1, 1):
            frame = np.repeat(frame * (high - low) + low, self._traits.channels, 1)
        return luma, self._runner.upload(frame)

    def _describe(self, given: Given) -> Tensors:
        assert self._motion
        return self._motion.describe(given.result()[1])

    def _flows(
        self,
        joint: Future[Link] | None,
        first: Future[Tensors] | None,
        second: Future[Tensors] | None,
    ) -> tuple[Tensor, Tensor]:
        if self._motion and first and second:
            return self._motion.flows(first.result(), second.result())
        assert joint
        link = joint.result()
        return self._runner.upload(link.ahead[None]), self._runner.upload(link.back[None])

    def _encoded(self, given: Given, before: _Beside | None, after: _Beside | None) -> Tensors:
        frame = given.result()[1]
        previous = before and (before[0].result()[1], before[1].result()[1])
        following = after and (after[0].result()[1], after[1].result()[0])
        if not (previous or following):  # a shot of one frame
            scale = 1 if self._motion else CELL
            still = np.zeros((1, 2, self._size[0] // scale, self._size[1] // scale), np.float32)
            following = frame, self._runner.upload(still)
        near = recurrence.neighbourhood(frame, previous, following)
        tensors = recurrence.encode(self._runner, near)
        return {name: tensor for name, tensor in tensors.items() if name in self._kept}

    def _sweep(
        self, direction: str, frames: Sequence[Future[Tensors]], state: Future[Tensors] | None
    ) -> list[Tensors]:
        encoded = (frame.result() for frame in frames)
        last = state.result() if state else None
        return list(recurrence.sweep(self._runner, direction, encoded, last))

    def _fused(
        self,
        given: Given,
        encoded: Future[Tensors],
        forward: Future[Tensors],
        backward: Future[list[Tensors]],
        position: int,
    ) -> Output:
        runner = self._runner
        result = recurrence.fuse(
            runner, encoded.result(), forward.result(), backward.result()[position]
        )
        picture = runner.picture(result)
        low, high = self._traits.value_range
        luma = picture[0] if len(picture) == 1 else np.tensordot(_LUMA, picture, 1)
        if (low, high) != (0, 1):
            luma = (luma - low) / (high - low)
        masks = runner.download(result["masks"])[0] if self._traits.masks else None
        return Output(given.result()[0], luma, masks)


_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
