"""The step that runs the engine's recurrence over a shot, in blocks, on each plane.

The forward state is carried from block to block. The backward pass starts afresh a little past
each block's end. Blocks follow from the frames alone, so the result does not depend on how the
caller splits the input.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from ofr_sdk.backends.base import Runner
from ofr_sdk.engine import recurrence
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.pictures.view import Size, View
from ofr_sdk.pipeline.feed import Answer, Feed
from ofr_sdk.pipeline.frame import Cleaned, Frame
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.window import Near, Step
from ofr_sdk.repair import tint
from ofr_sdk.repair.pixels import Planes

_MAX_PIXELS = 14_000_000  # of full-size frames, in a block and its look-ahead


def block_sizes(traits: Traits, size: Size) -> tuple[int, int]:
    """The frames in a block and in its look-ahead, which shrink for large frames."""
    room = max(3, _MAX_PIXELS // (size[0] * size[1]))
    look_ahead = min(traits.look_ahead, max(1, room // 3))
    return min(traits.block, room - look_ahead), look_ahead


class Network(Step):
    """A block's first frame waits for the whole block. The rest then pass at once."""

    before = 1
    delay = 14

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self._traits = traits = setup.traits
        self.after = traits.block + traits.look_ahead
        self.delay = max(self.delay, self.after)
        self._passes: dict[int, _Pass] = {}
        self._ahead = 0
        """The frames of the last block that are still to pass."""

    def ready(self, near: Near) -> bool:
        return bool(self._ahead) or sum(block_sizes(self._traits, near[0].view.frame)) in near

    def work(self, frame: Frame, near: Near) -> None:
        self._ahead = (self._ahead or self._run_block(near)) - 1

    def _run_block(self, near: Near) -> int:
        block, look_ahead = block_sizes(self._traits, near[0].view.frame)
        newest = max(near)
        if self.ended and newest < block + look_ahead:
            count = seen = newest + 1
        else:  # the newest frame lacks its next neighbour, and so serves only as one
            seen = max(1, min(newest, block + look_ahead))
            count = max(1, seen - look_ahead)
        frames = [near[lag] for lag in range(count)]
        coloured = [self._traits.masks and frame.small.result().coloured for frame in frames]
        self._passes = {
            plane: self._passes.get(plane) or _Pass(self._setup, near[0].view, plane)
            for plane in range(3 if any(coloured) else 1)
        }
        answers = [each.run(near, seen, count) for each in self._passes.values()]
        for frame, colour, planes in zip(frames, coloured, zip(*answers, strict=True), strict=True):
            frame.cleaned = self._setup.pool.submit(
                _cleaned, frame.given, planes if colour else planes[:1]
            )
        return count


def _cleaned(given: Planes, answers: Sequence[Answer]) -> Cleaned:
    masks = [masks for _, masks in answers if masks is not None]
    planes = [picture for picture, _ in answers]
    if len(planes) > 1:
        planes = tint.following_luma(given, planes, masks[0])
    return Cleaned(planes, masks or None)


@dataclass
class _Slot:
    """One plane of one frame, on the device."""

    frame: Future[Tensor]
    described: Future[Tensors]
    flows: Future[tuple[Tensor, Tensor]] | None = None
    """From the frame before, and back to it."""
    encoded: Future[Tensors] | None = None


class _Pass:
    """The recurrence of one plane."""

    def __init__(self, setup: Setup, view: View, plane: int) -> None:
        self._feed = Feed(setup.runner, view, plane)
        self._runner: Runner = self._feed.runner
        self._submit = setup.device.submit
        self._traits = setup.traits
        self._slots: dict[Frame, _Slot] = {}
        self._forward: Future[Tensors] | None = None
        self._warm: deque[Future[Tensors]] = deque(maxlen=self._traits.warm_up)
        self._age = 0

    def run(self, near: Near, seen: int, count: int) -> list[Future[Answer]]:
        """The answers for frames 0 to `count` - 1, with a backward pass from frame `seen` - 1."""
        slots: dict[int, _Slot] = {}
        for lag in sorted(near.keys() & range(-1, seen + 1)):
            slots[lag] = self._slots.get(near[lag]) or self._upload(near[lag], slots.get(lag - 1))
        encoded = [self._encode(slots, lag) for lag in range(seen)]
        self._slots = {near[lag]: slot for lag, slot in slots.items() if lag >= count - 1}
        backward: list[Future[Tensors] | None] = [None]
        for frame in reversed(encoded):
            backward.append(self._submit(self._sweep, "backward", [frame], backward[-1]))
        return [
            self._submit(self._feed.fuse, frame, self._step_forward(frame), backward[-1 - lag])
            for lag, frame in enumerate(encoded[:count])
        ]

    def _upload(self, frame: Frame, previous: _Slot | None) -> _Slot:
        tensor = self._submit(self._feed.upload, frame.given)
        slot = _Slot(tensor, self._submit(self._feed.describe, tensor))
        if previous:
            ends = previous.described, slot.described
            slot.flows = self._submit(self._feed.flows, frame.flows, *ends)
        return slot

    def _encode(self, slots: dict[int, _Slot], lag: int) -> Future[Tensors]:
        previous, slot, following = slots.get(lag - 1), slots[lag], slots.get(lag + 1)
        slot.encoded = slot.encoded or self._submit(
            self._feed.encode,
            slot.frame,
            previous and (previous.frame, slot.flows),
            following and (following.frame, following.flows),
        )
        return slot.encoded

    def _step_forward(self, frame: Future[Tensors]) -> Future[Tensors]:
        frames, state = [frame], self._forward
        if self._age == self._traits.max_state_age:  # a network trained on short clips may drift
            frames, state, self._age = [*self._warm, frame], None, 0
        self._forward = self._submit(self._sweep, "forward", frames, state)
        self._warm.append(frame)
        self._age += 1
        return self._forward

    def _sweep(self, direction: str, frames: Sequence[Tensors], state: Tensors | None) -> Tensors:
        return list(recurrence.sweep(self._runner, direction, frames, state))[-1]
