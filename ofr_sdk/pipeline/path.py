"""A frame's path, from the caller's samples to the restored frame."""

from __future__ import annotations

from ofr_sdk.pipeline.blending import Blend
from ofr_sdk.pipeline.levelling import Level
from ofr_sdk.pipeline.motion import Motion
from ofr_sdk.pipeline.network import Network
from ofr_sdk.pipeline.opinion import SecondOpinion
from ofr_sdk.pipeline.setup import Setup
from ofr_sdk.pipeline.survey import Cuts, Survey
from ofr_sdk.pipeline.tasks import Inline
from ofr_sdk.pipeline.unpacking import Unpack
from ofr_sdk.pipeline.window import Chain, ForEachArea, Skip
from ofr_sdk.repair.pixels import Pixels

MAX_DELAY = 64
"""The sum of the steps' delays, for every shipped engine."""
WARM_UP = 16
"""Frames before the first wanted one that the network sees. It is more than the longest hold."""


def stream_steps(pool: Inline, pixels: Pixels) -> Chain:
    """The start of the path, which divides a stream into shots."""
    return Chain(Unpack(pool, pixels), Cuts())


def shot_steps(setup: Setup, wanted: range) -> Chain:
    """The rest of the path, for one shot. Frames that are not `wanted` are only context."""

    def picture_steps() -> Chain:
        if not setup.restores:
            return Chain(Blend(setup, wanted))
        return Chain(
            Motion(setup.pool, setup.traits.flow.at),  # the flow between distinct frames
            Level(setup.pool, setup.traits.flow.at),  # the small copies without their flicker
            Skip(wanted.start - WARM_UP),
            Network(setup),  # a clean picture and masks, for each plane
            SecondOpinion(setup),  # which repairs stand
            Blend(setup, wanted),  # the change, added to the full-size samples
        )

    return Chain(Survey(setup), ForEachArea(picture_steps))  # the picture area, and the repeats


def delay(setup: Setup) -> int:
    """A frame comes out before this many more have gone in."""
    return stream_steps(setup.pool, setup.runner.pixels).delay + shot_steps(setup, range(0)).delay
