"""NumPy frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ofr_sdk.errors import FrameError
from ofr_sdk.pictures.samples import Coding, SamplePicture, check_size

# Highlights may overshoot 1. Floats that reach this far were scaled to 255 or 65535 by mistake.
MAX_FLOAT = 16.0


class ArrayPicture(SamplePicture):
    """(H, W) or RGB (H, W, 3); uint8, uint16, or float in 0..1."""

    def __init__(self, frame: np.ndarray, borrow: bool = False) -> None:
        if frame.ndim < 2 or frame.shape[2:] not in ((), (3,)):
            raise FrameError(f"expected shape (H, W) or RGB (H, W, 3), found {frame.shape}")
        if frame.dtype.name not in ("uint8", "uint16", "float16", "float32", "float64"):
            raise FrameError(f"expected uint8, uint16 or float in 0..1, found {frame.dtype}")
        check_size(*frame.shape[:2])
        coding = coding_of_array(frame)
        if not coding.bits:
            _check_range(frame)
        self._frame = np.array(frame, order="C", copy=None if borrow else True)
        super().__init__(_components(self._frame), coding, f"{coding.family} {frame.dtype.name}")

    def _copy(self) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        frame = self._frame.copy()
        return frame, _components(frame)


def coding_of_array(frame: np.ndarray) -> Coding:
    """What the numbers of a NumPy frame mean."""
    bits = None if frame.dtype.kind == "f" else 8 * frame.itemsize
    return Coding("rgb" if frame.ndim == 3 else "grey", bits)


def _check_range(frame: np.ndarray) -> None:
    """Raises FrameError for floats that are no picture. Stray NaN and infinite samples may stay."""
    reach = max(float(frame.max()), -float(frame.min()))
    if not np.isfinite(reach):
        finite = frame[np.isfinite(frame)]
        if not finite.size:
            raise FrameError("its values are not finite (NaN or infinity), every one")
        reach = float(np.abs(finite).max())
    if reach > MAX_FLOAT:
        raise FrameError(f"float frames run from 0 to 1, but this one reaches {reach:g}")


def _components(frame: np.ndarray) -> list[np.ndarray]:
    return [frame] if frame.ndim == 2 else [frame[..., index] for index in range(3)]
