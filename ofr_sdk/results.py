"""What the restorer gives for each frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ofr_sdk.analysis.repairs import Repair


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
    draw_masks: Callable[[], np.ndarray] | None = field(default=None, repr=False, compare=False)
    """Makes `masks`, which most callers never ask for."""
    repaired_area: float = 0.0
    """The share of the frame that the masks cover."""
    flicker_gain: float = 1.0
    flicker_offset: float = 0.0
    """The flicker correction at the frame's centre: luma * gain + offset, with white at 1."""
    repairs: tuple[Repair, ...] = ()
    """Each thing that was repaired, or that looked like damage and was left alone."""
    area: tuple[int, int, int, int] | None = None
    """The picture's x, y, width and height. All else was copied. None if restoration is off."""
    area_doubtful: bool = False
    """Whether something that may be a border was left within the area."""
    transform: tuple[float, float, float, float, float, float] | None = None
    """How `stabilise` moved the picture: (a, b, c, d, e, f) took the source's pixel x, y to
    a * x + b * y + c, d * x + e * y + f. The masks moved too, but `repairs` keep the source's
    places. None if the frame was not resampled."""

    @cached_property
    def masks(self) -> np.ndarray | None:
        """uint8 (2, H, W): dirt, then scratches; 0 away from damage. None if none was sought."""
        return self.draw_masks() if self.draw_masks else None
