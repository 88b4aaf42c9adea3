"""The record that follows one frame along the path."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ofr_sdk.analysis.flicker import Correction
from ofr_sdk.analysis.pyramid import Pyramid
from ofr_sdk.analysis.repairs import Repair
from ofr_sdk.pictures.view import View
from ofr_sdk.repair.pixels import Planes, Samples
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths


class Small(NamedTuple):
    """The host's small copy of a picture."""

    planes: Planes
    """Y at `View.padded_size`, then Cb and Cr at half of that unless the format is grey."""
    coloured: bool
    """False for grey or evenly tinted film, whose chroma is left exactly as it is."""
    thumbnail: np.ndarray
    luma: Pyramid


class Flows(NamedTuple):
    """The motion between two adjacent distinct frames, as `analysis.flow` gives it."""

    ahead: np.ndarray
    back: np.ndarray


class Cleaned(NamedTuple):
    """The network's answer for each plane that it ran on: luma, or all three."""

    planes: Planes
    """Coded as the network sees them; see `repair.level.coding`."""
    masks: Planes | None
    """Each plane's dirt and scratches, uint8 (2, h, w). None if the engine gives none."""


class Verdict(NamedTuple):
    """Which of the network's repairs stand. The maps are uint8, from 0 to 255."""

    repairs: tuple[Repair, ...] = ()
    """With boxes in the source's pixels."""
    masks: Planes | None = None
    """Dirt and scratches as (2, h, w): for luma, then for both chroma planes if they were run."""
    spared: np.ndarray | None = None
    """At chroma's size: where the frame must come out as its levelled source."""
    marked: np.ndarray | None = None
    """At luma's size: the part of the dirt that is repaired in full, whatever the strengths."""


class Amended(NamedTuple):
    """The network's answer and the verdict on it, once holes are filled and regions protected."""

    cleaned: Cleaned
    verdict: Verdict
    unmarked: tuple[Planes, np.ndarray] | None = None
    """If something is marked: the planes before it was filled, and luma's other damage."""


@dataclass(eq=False)
class Frame:
    """A frame of input, and what each step has found or set going. Futures are for tasks to read.

    A step's fields exist once the frame has passed that step. From `Motion` until `Blend`, they are
    set for distinct frames only.
    """

    index: int
    """Its number in the source."""
    samples: Future[Samples]
    view: View
    strengths: Strengths
    stabilise: float = 0.0
    matte: Future[np.ndarray] | None = None
    """uint8 at the frame's size: 255 where a scanner's matte shows dirt."""
    # Unpack
    small: Future[Small] = field(init=False)
    # Cuts and Survey
    cut: bool = False
    flash: bool = False
    """It is far brighter or darker than its shot, and is copied."""
    repeat: bool = False
    """It shows the last distinct frame again, and takes that frame's change."""
    area_doubtful: bool = False
    # Motion
    flows: Future[Flows] | None = None
    """From and to the distinct frame before. None at the start of a shot."""
    # Weave
    exposure: int = 0
    """Its number among the shot's frames of film, which repeats share."""
    # Level
    correction: Future[Correction] = field(init=False)
    levelled: Future[Planes] = field(init=False)
    """The small planes without their flicker, coded for the network."""
    given: Future[Planes] = field(init=False)
    """What the network sees: the levelled planes, unless a step has filled parts of them."""
    # Network
    cleaned: Future[Cleaned] = field(init=False)
    # SecondOpinion
    verdict: Future[Verdict] = field(init=False)
    # Amend
    amended: Future[Amended] | None = None
    """Also set for repeats. None if the frame is to be copied."""
    # Blend, and then Steady
    restored: Future[Restored] = field(init=False)

    def retire(self) -> None:
        """Let go of its full-size pixels, once it has left the path and is only a neighbour."""
        for name in ("samples", "matte", "restored"):
            vars(self).pop(name, None)

    @property
    def distinct(self) -> bool:
        """Whether it is a new frame of film, and so a neighbour to others."""
        return not (self.repeat or self.flash)
