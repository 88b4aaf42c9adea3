"""Giving a repair of luma the colour of its surroundings, where the network left chroma alone.

Dust and scratches also drain a picture's colour. On toned or pale film that trace is too faint for
the network to mark, and the repaired luma would show it as a grey streak.
"""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.analysis.flow import reduce
from ofr_sdk.repair.pixels import Planes

_SOUND = 5  # the most of a cell, in 255ths, that a mask may cover
_OPAQUE = 0.1  # a change of luma from which the colour beneath counts as lost
_WINDOW = (7, 7)  # cells of 4x4 luma pixels, in which chroma is fitted to luma
_EVEN = 2e-3  # the variance of luma below which the fit is just the mean colour
_SUPPORT = 0.15  # the share of the window that must be sound for the fit to count in full
_MISFIT = 0.012  # the RMS error of the fit at which it counts for half


def following_luma(given: Planes, cleaned: Planes, masks: np.ndarray) -> Planes:
    """The network's three planes, with chroma under luma's `masks` fitted to the film around."""
    marked = reduce(cv2.add(masks[0], masks[1]), 2)
    at = np.divmod(np.flatnonzero(marked > 0), marked.shape[1])
    if not len(at[0]):
        return cleaned
    luma = reduce(cleaned[0], 2)
    lost = np.minimum(np.abs(luma[at] - reduce(given[0], 2)[at]) / _OPAQUE, 1)
    sound = (reduce(marked, 2) < _SOUND).astype(np.float32)
    cells = at[0] // 2, at[1] // 2
    support = cv2.blur(sound, _WINDOW)[cells] + np.float32(1e-6)

    def around(plane: np.ndarray) -> np.ndarray:
        return np.asarray(cv2.blur(plane, _WINDOW)[cells] / support)

    guide = reduce(luma, 2)
    level = around(sound * guide)
    spread = around(sound * guide * guide) - level**2
    result = [cleaned[0]]
    for plane in cleaned[1:]:
        small = reduce(plane, 2)
        colour, shared, square = (around(sound * small * other) for other in (1, guide, small))
        shared -= level * colour
        slope = shared / (spread + _EVEN)
        misfit = np.maximum(square - colour**2 - slope * (2 * shared - slope * spread), 0)
        trust = np.minimum(support / _SUPPORT, 1) / (1 + misfit / _MISFIT**2)
        weight = lost * trust
        result.append(plane.copy())
        result[-1][at] += weight * (colour + slope * (luma[at] - level) - plane[at])
    return result
