"""The bidirectional recurrence, written once over named, opaque tensors.

Training passes torch modules, deployment passes a back end, and export traces the same modules.
Each stage takes what it names from the tensors on offer:

    encode    frame, previous, next, flow_previous, flow_next        -> features    (optional)
    forward,  the above, the features, neighbour, flow, keep,
    backward  and last_<name> for each <name> of its own state       -> state       (optional)
    fuse      the frame's tensors, forward_<name>, backward_<name>   -> picture, masks
    correct   the frame's tensors, picture                           -> corrected   (optional)
    warp      image, flow                                            -> warped      (optional)

Frames are (N, C, H, W). A flow is (x, y) in frame pixels, from the frame to the named neighbour,
and may be stored at a reduced size. `neighbour` is the frame that the state comes from and `flow`
points to it. `keep` is (1, 1, 1, 1): 0 starts a pass, and the state given with it is all zeros.
A stage that names `aligned_previous`, `aligned_next` or `aligned_<state>` gets that tensor
through the `warp` stage, which lets a back end warp at full size outside the graphs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

Tensor = Any
Tensors = dict[str, Tensor]

SOURCE_OF = {"forward": "previous", "backward": "next"}


class Stages(Protocol):
    def inputs(self, stage: str) -> Collection[str]:
        """The names that a stage takes; empty if there is no such stage."""

    def run(self, stage: str, tensors: Mapping[str, Tensor]) -> Tensors:
        """Run a stage on those of `tensors` that it names."""

    def start(self, direction: str, frame: Tensor) -> Tensors:
        """A zero state for frames like this one, and `keep` = 0."""

    def keep(self, frame: Tensor) -> Tensor:
        """`keep` = 1."""


def neighbourhood(
    frame: Tensor, previous: tuple[Tensor, Tensor] | None, following: tuple[Tensor, Tensor] | None
) -> Tensors:
    """Name a frame and its (neighbour, flow) pairs, of which at least one is needed.

    At a shot's edge the one neighbour is mirrored: repeating the frame itself would make its dirt
    look like picture.
    """
    before, after = previous or following, following or previous
    assert before and after
    return {
        "frame": frame,
        "previous": before[0],
        "flow_previous": before[1],
        "next": after[0],
        "flow_next": after[1],
    }


def encode(stages: Stages, tensors: Tensors) -> Tensors:
    """A frame's `neighbourhood` with its features added."""
    wanted = {name for stage in ("encode", "fuse", "correct") for name in stages.inputs(stage)}
    aligned = {
        f"aligned_{side}": _warp(stages, tensors[side], tensors[f"flow_{side}"])
        for side in SOURCE_OF.values()
        if f"aligned_{side}" in wanted - tensors.keys()
    }
    tensors = tensors | aligned
    return tensors | stages.run("encode", tensors) if stages.inputs("encode") else tensors


def sweep(
    stages: Stages, direction: str, encoded: Iterable[Tensors], state: Tensors | None = None
) -> Iterator[Tensors]:
    """The state after each frame, in the order given. Without `state`, a pass starts."""
    side = SOURCE_OF[direction]
    for tensors in encoded:
        if not stages.inputs(direction):
            yield {}
            continue
        frame, flow = tensors["frame"], tensors[f"flow_{side}"]
        last = state | {"keep": stages.keep(frame)} if state else stages.start(direction, frame)
        offered = tensors | {"neighbour": tensors.get(side), "flow": flow, "keep": last["keep"]}
        for name, value in last.items():
            offered[f"last_{name}"] = value
            if f"aligned_{name}" in stages.inputs(direction):
                offered[f"aligned_{name}"] = _warp(stages, value, flow) if state else value
        state = stages.run(direction, offered)
        yield state


def fuse(stages: Stages, tensors: Tensors, forward: Tensors, backward: Tensors) -> Tensors:
    """`picture`, and whatever else `fuse` and `correct` give. `proposal` is the uncorrected one."""
    states = {f"forward_{name}": value for name, value in forward.items()}
    states |= {f"backward_{name}": value for name, value in backward.items()}
    result = stages.run("fuse", tensors | states)
    if stages.inputs("correct"):
        result = result | stages.run("correct", tensors | result)
        result |= {"proposal": result["picture"], "picture": result["corrected"]}
    return result


def unroll(
    stages: Stages, clip: Sequence[Tensors]
) -> tuple[list[Tensors], list[Tensors], list[Tensors]]:
    """Each frame's result, forward state and backward state, for a clip of neighbourhoods."""
    encoded = [encode(stages, tensors) for tensors in clip]
    backward = list(sweep(stages, "backward", reversed(encoded)))[::-1]
    forward = list(sweep(stages, "forward", encoded))
    frames = zip(encoded, forward, backward, strict=True)
    return [fuse(stages, *frame) for frame in frames], forward, backward


def _warp(stages: Stages, image: Tensor, flow: Tensor) -> Tensor:
    return stages.run("warp", {"image": image, "flow": flow})["warped"]
