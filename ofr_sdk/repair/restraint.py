"""Holding a network's smoothing to what the film's grain could explain.

On water, leaves or embers it also irons out real movement, and changes far more there than it does
in calm places of the same brightness. Grain is as strong in both, so the excess is picture.
"""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.analysis.flow import reduce

_CELL = 8  # pixels a side; a change's energy is the mean over 3x3 of these
_BANDS = 8  # of brightness, each with a grain of its own
_CALM = 0.25  # the share of a band's cells in which only grain is taken to have gone
_ALLOWED = 2.5  # times that energy, up to which a change is made in full
_UNCLIPPED = 0.01, 0.98  # beyond these levels film shows no grain, and says nothing about it


def restrained(smoothing: np.ndarray, given: np.ndarray, cleaned: np.ndarray) -> np.ndarray:
    """Each luma pixel's share of the way from `given` to `cleaned`, lowered where it is too far."""
    change = (cleaned - given) * smoothing
    energy = cv2.blur(reduce(change * change, _CELL), (3, 3)) + np.float32(1e-12)
    level = cleaned[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]
    bands = (np.clip(level, 0, 0.999) * _BANDS).astype(int)
    telling = (level > _UNCLIPPED[0]) & (level < _UNCLIPPED[1])
    grains = np.full(_BANDS, energy.max())
    for band in np.unique(bands[telling]):
        energies = energy[telling & (bands == band)]
        calm = int(_CALM * len(energies))
        grains[band] = np.partition(energies, calm)[calm]
    shares = np.minimum(_ALLOWED * grains[bands] / energy, 1)
    return smoothing * cv2.resize(shares, given.shape[::-1])
