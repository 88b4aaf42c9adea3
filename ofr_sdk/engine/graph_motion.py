"""RAFT's loop, over the stages of a network that estimates its own motion.

    describe   frame                                        -> matching, hidden, context
    correlate  matching_from, matching_to                   -> volume0..3, shift (zeros)
    refine     volume0..3, context, last_hidden, last_shift -> hidden, shift
    enlarge    hidden, shift                                -> flow

Like the recurrence, it is written once for torch modules and for every back end.
"""

from __future__ import annotations

from ofr_sdk.engine.recurrence import Stages, Tensor, Tensors

STAGES = ("describe", "correlate", "refine", "enlarge")


def describe(stages: Stages, frame: Tensor) -> Tensors:
    """All that depends on one frame only, so that it is computed once for the frame's two pairs."""
    return stages.run("describe", {"frame": frame})


def flow(stages: Stages, source: Tensors, target: Tensors, iterations: int) -> Tensor:
    """The full-size flow from one described frame to another, as (x, y) in pixels."""
    pair = {"matching_from": source["matching"], "matching_to": target["matching"]}
    tensors = source | stages.run("correlate", pair)
    for _ in range(iterations):
        last = {"last_hidden": tensors["hidden"], "last_shift": tensors["shift"]}
        tensors |= stages.run("refine", tensors | last)
    return stages.run("enlarge", tensors)["flow"]
