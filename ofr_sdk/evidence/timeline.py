"""Figures along a whole film, reduced to the width of a chart."""

from __future__ import annotations

import numpy as np

from ofr_sdk.evidence.film import Film

COLUMNS = 1000


def repaired_area(film: Film) -> list[float]:
    """The share of the frame that was repaired."""
    return _peaks(film.column("repaired_area"))


def flicker_correction(film: Film) -> list[float]:
    """What the flicker correction does to mid-grey, with white at 1."""
    return _peaks(np.abs((film.column("flicker_gain") - 1) / 2 + film.column("flicker_offset")))


def _peaks(values: np.ndarray) -> list[float]:
    """Where frames share a column it shows their worst, so that no blotch is averaged away."""
    starts = np.linspace(0, len(values), min(len(values), COLUMNS), endpoint=False).astype(int)
    return np.maximum.reduceat(values, starts).tolist()
