"""Taking the flicker out of a frame's small planes, and coding them for the network."""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.analysis.flicker import Correction
from ofr_sdk.repair.pixels import Planes

CHROMA_ZERO, CHROMA_GAIN = 0.5, 1.5
"""The network sees Cb and Cr as grey pictures: `CHROMA_ZERO + CHROMA_GAIN * chroma`."""


def coding(plane: int) -> tuple[float, float]:
    """What the network sees for a value of 0 in this plane, and for a step of 1."""
    return (CHROMA_ZERO, CHROMA_GAIN) if plane else (0.0, 1.0)


def grids(correction: Correction, plane: int) -> tuple[np.ndarray, np.ndarray]:
    """A plane's levelling as a change, `plane * gain + offset`, on the correction's coarse grid."""
    if plane >= len(correction.gain):
        return np.zeros_like(correction.gain[0]), np.zeros_like(correction.gain[0])
    return correction.gain[plane] - 1, correction.offset[plane]


def levelled(planes: Planes, correction: Correction) -> Planes:
    """The planes without their flicker, as the network sees them."""
    result = []
    for index, plane in enumerate(planes):
        (gain, offset), (zero, unit) = grids(correction, index), coding(index)
        if not (gain.any() or offset.any()):
            result.append(cv2.addWeighted(plane, unit, plane, 0, zero) if index else plane)
            continue
        size = plane.shape[::-1]
        level = cv2.resize(offset * unit + zero, size)
        result.append(cv2.accumulateProduct(cv2.resize((gain + 1) * unit, size), plane, level))
    return result
