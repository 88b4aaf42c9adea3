"""What the scheduler takes and gives for each frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


class Picture(Protocol):
    """A caller's frame, seen as float32 planes. Every call gives a new array, from any thread."""

    size: tuple[int, int]
    """Height and width."""

    def luma(self) -> np.ndarray:
        """(H, W), with black at 0 and white at 1. Values beyond them are not clipped."""

    def chroma(self) -> np.ndarray | None:
        """(2, h, w) at its own sampling, in -0.5..0.5; None for a grey format."""

    def changed(self, luma: np.ndarray | None, chroma: np.ndarray | None) -> Any:
        """A frame like the caller's with these changes added. A change of 0 keeps the sample."""

    def rgb(self) -> np.ndarray:
        """(3, H, W) in 0..1."""

    def replaced(self, rgb: np.ndarray) -> Any:
        """A frame like the caller's that shows this (3, H, W) picture."""


@dataclass(frozen=True)
class Restored:
    """A restored frame, and the evidence of what was done to it."""

    frame: Any
    """In the type, format and timing that it came in."""
    index: int
    cut: bool = False
    """Whether a new shot starts here. The stream's first frame is not a cut."""
    repeat: bool = False
    """Whether it repeats the frame before, and so took that frame's repairs."""
    masks: np.ndarray | None = None
    """uint8 (2, H, W): dirt, then scratches; 0 away from damage. None if nothing was looked for."""
    repaired_area: float = 0.0
    """The share of the frame that the masks cover."""
    flicker_gain: float = 1.0
    flicker_offset: float = 0.0
    """The flicker correction at the frame's centre: luma * gain + offset, with white at 1."""
