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

from ofr_sdk import recurrence
from ofr_sdk.alignment import Aligned, pad
from ofr_sdk.backends.base import Runner
from ofr_sdk.errors import EngineError
from ofr_sdk.flow import CELL
from ofr_sdk.graph_motion import GraphMotion
from ofr_sdk.manifest import Traits
from ofr_sdk.recurrence import Tensor, Tensors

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


@dataclass
class _Slot:
    aligned: Aligned
    given: Future[tuple[np.ndarray, Tensor]]
    encoded: Future[Tensors] | None = None
    flows: Future[tuple[Tensor, Tensor]] | None = None
    """To the next frame and back."""
    described: Future[Tensors] | None = None


class Blocks:
    """`pool` runs all that touches the runner, in the order submitted."""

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
        self._window: list[tuple[Aligned, Future[tuple[np.ndarray, Tensor]], Future[Tensors]]] = []
        self._forward: Future[Tensors] | None = None
        self._warm: deque[Future[Tensors]] = deque(maxlen=traits.warm_up)
        self._age = 0

    def push(self, aligned: Aligned) -> list[tuple[Aligned, Future[Output]]]:
        slot = _Slot(aligned, self._pool.submit(self._given, aligned))
        if self._motion:
            slot.described = self._pool.submit(self._describe, slot.given)
        if self._newest:
            self._newest.flows = self._pool.submit(
                self._flows, self._newest.aligned, self._newest.described, slot.described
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
        slot = self._newest
        assert slot
        encoded = self._pool.submit(self._encoded, self._previous, slot, following)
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
        self._forward = self._pool.submit(lambda: self._sweep("forward", frames, state)[-1])
        self._warm.append(frame)
        self._age += 1
        return self._forward

    def _given(self, aligned: Aligned) -> tuple[np.ndarray, Tensor]:
        assert aligned.correction
        luma = pad(aligned.distinct.frame.picture.luma(), self._size)
        luma += aligned.correction.result().change(luma)
        frame = luma[None, None]
        low, high = self._traits.value_range
        if (low, high, self._traits.channels) != (0, 1, 1):
            frame = np.repeat(frame * (high - low) + low, self._traits.channels, 1)
        return luma, self._runner.upload(frame)

    def _describe(self, given: Future[tuple[np.ndarray, Tensor]]) -> Tensors:
        assert self._motion
        return self._motion.describe(given.result()[1])

    def _flows(
        self, aligned: Aligned, first: Future[Tensors] | None, second: Future[Tensors] | None
    ) -> tuple[Tensor, Tensor]:
        if self._motion and first and second:
            return self._motion.flows(first.result(), second.result())
        assert aligned.to_next
        link = aligned.to_next.result()
        return self._runner.upload(link.ahead[None]), self._runner.upload(link.back[None])

    def _encoded(self, previous: _Slot | None, slot: _Slot, following: _Slot | None) -> Tensors:
        frame = slot.given.result()[1]
        before = after = None
        if previous and previous.flows:
            before = previous.given.result()[1], previous.flows.result()[1]
        if following and slot.flows:
            after = following.given.result()[1], slot.flows.result()[0]
        if not (before or after):  # a shot of one frame
            scale = 1 if self._motion else CELL
            still = np.zeros((1, 2, self._size[0] // scale, self._size[1] // scale), np.float32)
            after = frame, self._runner.upload(still)
        tensors = recurrence.encode(self._runner, recurrence.neighbourhood(frame, before, after))
        return {name: tensor for name, tensor in tensors.items() if name in self._kept}

    def _sweep(
        self, direction: str, frames: Sequence[Future[Tensors]], state: Future[Tensors] | None
    ) -> list[Tensors]:
        encoded = (frame.result() for frame in frames)
        last = state.result() if state else None
        return list(recurrence.sweep(self._runner, direction, encoded, last))

    def _fused(
        self,
        given: Future[tuple[np.ndarray, Tensor]],
        encoded: Future[Tensors],
        forward: Future[Tensors],
        backward: Future[list[Tensors]],
        position: int,
    ) -> Output:
        runner = self._runner
        result = recurrence.fuse(
            runner, encoded.result(), forward.result(), backward.result()[position]
        )
        picture = runner.download(result["picture"])[0]
        if not np.isfinite(picture.sum()):
            raise EngineError(
                f"{runner.engine.name}: the {runner.name} back end gave NaN or infinity"
            )
        low, high = self._traits.value_range
        luma = picture[0] if len(picture) == 1 else np.tensordot(_LUMA, picture, 1)
        if (low, high) != (0, 1):
            luma = (luma - low) / (high - low)
        masks = runner.download(result["masks"])[0] if self._traits.masks else None
        return Output(given.result()[0], luma, masks)


_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
