"""Callers' frames of each kind, and how their samples become float planes."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ofr_sdk.errors import FrameError
from ofr_sdk.pictures.arrays import ArrayPicture, coding_of_array
from ofr_sdk.pictures.samples import Coding, SamplePicture


def picture_of(frame: Any, borrow: bool = False) -> SamplePicture:
    """A private copy of a NumPy frame or an `av.VideoFrame`. Anything else is a FrameError.

    With `borrow`, the caller promises not to change the frame, and it is copied only if need be.
    """
    if isinstance(frame, np.ndarray):
        return ArrayPicture(frame, borrow)
    # Whoever holds one of PyAV's frames has imported it already.
    if "av" in sys.modules and isinstance(frame, sys.modules["av"].VideoFrame):
        from ofr_sdk.pictures.video import VideoPicture

        return VideoPicture(frame, borrow)
    raise FrameError(f"expected a NumPy array or an av.VideoFrame, found {type(frame).__name__}")


def copy_of(frame: Any) -> tuple[Any, Coding]:
    """A copy of a frame that a picture gave, and what its numbers mean."""
    if isinstance(frame, np.ndarray):
        return frame.copy(), coding_of_array(frame)
    from ofr_sdk.pictures.video import coding_of, duplicate

    return duplicate(frame), coding_of(frame)


def planes_of(frame: Any) -> list[np.ndarray]:
    """Writable views of the components of a frame that a picture gave, with any alpha last."""
    if isinstance(frame, np.ndarray):
        return list(np.moveaxis(np.atleast_3d(frame), 2, 0))
    from ofr_sdk.pictures.video import layout

    return layout(frame).views(frame)
