"""A frame's path, from the caller's samples to the restored frame."""

from __future__ import annotations

from ofr_sdk.decisions import Decisions
from ofr_sdk.pipeline.amending import Amend
from ofr_sdk.pipeline.blending import Blend
from ofr_sdk.pipeline.levelling import Level
from ofr_sdk.pipeline.lingering import Lingering
from ofr_sdk.pipeline.motion import Motion
from ofr_sdk.pipeline.network import Network
from ofr_sdk.pipeline.opinion import SecondOpinion
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.steadying import Steady, Weave, widened
from ofr_sdk.pipeline.survey import Cuts, Survey
from ofr_sdk.pipeline.tasks import Inline
from ofr_sdk.pipeline.unpacking import Unpack
from ofr_sdk.pipeline.window import Chain, ForEachArea, Skip
from ofr_sdk.repair.pixels import Pixels

MAX_DELAY = 64
"""The sum of the steps' delays, for every shipped engine. Steadying and marks add their own."""
WARM_UP = 16
"""Frames before the first wanted one that the network sees. It is more than the longest hold."""


def stream_steps(pool: Inline, pixels: Pixels, decisions: Decisions) -> Chain:
    """The start of the path, which divides a stream into shots."""
    return Chain(Unpack(pool, pixels), Cuts(decisions))


def shot_steps(setup: Setup, wanted: range) -> Chain:
    """The rest of the path, for one shot. Frames that are not `wanted` are only context."""

    def restoring(frames: range) -> Chain:
        if not setup.restores:
            return Chain(Blend(setup, frames))
        lingering = Lingering(setup)
        return Chain(
            lingering,  # hairs in the gate, and stains
            Level(setup.pool, setup.preset_at),  # the small copies without their flicker
            Skip(wanted.start - WARM_UP),
            Network(setup),  # a clean picture and masks, for each plane
            SecondOpinion(setup),  # which repairs stand
            Amend(setup, lingering),  # holes filled, and protected regions spared
            Blend(setup, frames),  # the change, added to the full-size samples
        )

    def picture_steps() -> Chain:
        motion = Motion(setup.pool, setup.preset_at)  # the flow between distinct frames
        if setup.steadies:
            weave = Weave(setup)  # how the film moves in the gate
            return Chain(motion, weave, restoring(widened(wanted)), Steady(setup, weave, wanted))
        return Chain(motion, restoring(wanted)) if setup.restores else restoring(wanted)

    return Chain(Survey(setup), ForEachArea(picture_steps))  # the picture area, and the repeats


def delay(setup: Setup) -> int:
    """A frame comes out before this many more have gone in."""
    start = stream_steps(setup.pool, setup.runner.pixels, setup.decisions)
    return start.delay + shot_steps(setup, range(0)).delay
