"""The change to one plane of the full-size frame, worked out on its small copies.

It is a local affine map, `plane * gain + offset`, and the sum of three parts:

    levelling   the flicker's correction, times its strength
    smoothing   away from damage, the way to the network's picture, times the grain's strength
    repairing   within the masks, the way to the network's picture, times the damage's strength

The network sees nothing finer than the small copy. So smoothing keeps the share of that detail
which the network kept of the finest that it saw, and repairing keeps none.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis.flicker import Correction
from ofr_sdk.analysis.flow import reduce
from ofr_sdk.repair import level
from ofr_sdk.repair.pixels import PlaneChange
from ofr_sdk.strengths import Strengths

_SHARPEN = 0.11  # of each side's neighbour: bilinear enlarging then keeps detail as cubic would
_SHARPENING = np.array([-_SHARPEN, 1 + 2 * _SHARPEN, -_SHARPEN], np.float32)
_NO_DETAIL = 1e-7  # energy below which the finest detail is kept, for want of evidence


class StrengthMap(NamedTuple):
    """How far each pixel of a small plane goes towards the network's picture."""

    smoothing: np.ndarray | float
    """For every pixel. It is 0 within repairs, and where the frame is spared."""
    places: np.ndarray
    """The flat indices of the pixels that the masks mark."""
    repairing: np.ndarray
    """For each of those."""
    grain: np.ndarray
    """For each of those, how much of the grain around must be put back, from 0 to 1."""


def strength_map(
    strengths: Strengths,
    masks: np.ndarray | None,
    spared: np.ndarray | None,
    in_full: np.ndarray | None = None,
) -> StrengthMap:
    """`masks` (2, h, w), `spared` and `in_full` (h, w) are uint8. The masks are clear where it is
    spared. Where `in_full` is set, dirt is repaired whatever its strength."""
    if masks is None:
        nothing = np.empty(0, np.float32)
        share = 1 if spared is None else (255 - spared) * np.float32(1 / 255)
        return StrengthMap(strengths.grain * share, np.empty(0, int), nothing, nothing)
    marked = cv2.add(masks[0], masks[1])
    places = np.flatnonzero(marked > 0)
    dirt, scratch = (mask.take(places) * np.float32(1 / 255) for mask in masks)
    repairing = strengths.dirt * dirt + strengths.scratch * scratch
    if in_full is not None:
        repairing = np.where(in_full.take(places) > 0, dirt, repairing)
    # Grain adds up by its energy: what stays of the pixel's own, and what is put back.
    own = 1 - repairing - strengths.grain * (1 - dirt - scratch)
    grain = np.sqrt(np.maximum((1 - strengths.grain) ** 2 - own**2, 0))
    if not strengths.grain:
        return StrengthMap(0.0, places, repairing, grain)
    free = 255 - (marked if spared is None else cv2.add(marked, spared))
    return StrengthMap(free * np.float32(strengths.grain / 255), places, repairing, grain)


def plane_change(
    plane: int,
    levelled: np.ndarray,
    cleaned: np.ndarray,
    correction: Correction,
    flicker: float,
    strength: StrengthMap,
    reduced: bool,
) -> PlaneChange:
    """`levelled` and `cleaned` are coded as for the network. `flicker` is that strength.

    `reduced` says that the plane holds finer detail than these copies.
    """
    (zero, unit), size = level.coding(plane), levelled.shape[::-1]
    grids = level.grids(correction, plane)
    gain, offset = (cv2.resize(grid * np.float32(flicker), size) for grid in grids)
    places, smooths = strength.places, np.ndim(strength.smoothing) or strength.smoothing
    if not reduced:
        if smooths:
            offset += (cleaned - levelled) * (strength.smoothing / np.float32(unit))
        way = cleaned.take(places) - levelled.take(places)
        offset.reshape(-1)[places] += way * (strength.repairing / unit)
        return PlaneChange(_if_any(gain), _if_any(offset))

    # With x the plane, the levelled plane is x * whole_gain + whole_offset.
    whole_gain, whole_offset = (
        (gain, offset) if flicker == 1 else (cv2.resize(g, size) for g in grids)
    )
    sharp = _sharpened(cleaned, zero, unit)
    repair_gain = strength.repairing * (1 + whole_gain.take(places))
    repair_offset = strength.repairing * (sharp.take(places) - whole_offset.take(places))
    if smooths:
        smoothing = strength.smoothing
        lost = _lost_detail(levelled, cleaned - levelled, luma=not plane)
        lost *= smoothing
        given = _sharpened(levelled, zero, unit)
        sharp -= given
        given -= whole_offset
        cv2.accumulateProduct(lost, given, offset)
        offset += sharp * smoothing
        gain -= cv2.accumulateProduct(lost, whole_gain, lost)
    gain.reshape(-1)[places] -= repair_gain
    offset.reshape(-1)[places] += repair_offset
    return PlaneChange(_if_any(gain), _if_any(offset))


def _if_any(values: np.ndarray) -> np.ndarray | None:
    return values if cv2.hasNonZero(values) else None


def _sharpened(coded: np.ndarray, zero: float, unit: float) -> np.ndarray:
    """A plane's own values, sharpened by as much as enlarging will soften them."""
    across, border = _SHARPENING / np.float32(unit), cv2.BORDER_REPLICATE
    return cv2.sepFilter2D(coded, -1, across, _SHARPENING, delta=-zero / unit, borderType=border)


def _lost_detail(given: np.ndarray, change: np.ndarray, luma: bool) -> np.ndarray:
    """Around each pixel, the share that the network took of the finest detail that it saw."""
    before, added = (plane - cv2.GaussianBlur(plane, (3, 3), 0) for plane in (given, change))
    shared, energy = (
        cv2.boxFilter(reduce(before * other, 2), -1, (3, 3)) for other in (added, before)
    )
    kept = np.clip(1 + shared / (energy + _NO_DETAIL), 0, 1)
    # Luma's finest detail is often picture, and chroma's nearly all grain.
    return cv2.resize(1 - (np.sqrt(kept) if luma else kept), given.shape[::-1])
