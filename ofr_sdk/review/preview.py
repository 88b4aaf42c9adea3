"""A quick look at decisions that have not been applied."""

from __future__ import annotations

import threading

import numpy as np

from ofr_sdk.decisions import Decisions
from ofr_sdk.evidence.film import Film
from ofr_sdk.evidence.shots import shots_of
from ofr_sdk.evidence.viewing import viewable
from ofr_sdk.review.stored import StoredJob

PIXELS = 6_000_000
"""About how many pixels a preview restores in all."""
LEAST_REACH, MOST_REACH = 2, 12
"""Frames on each side of the one that is shown."""


class Previewer:
    """Restores a frame from a few of its neighbours only, and keeps the latest result.

    The flicker correction and the filling of regions draw on more frames in a real run, so they
    may come out a little differently.
    """

    def __init__(self, job: StoredJob) -> None:
        self._job, self._lock = job, threading.Lock()
        self._latest: tuple[object, np.ndarray] | None = None

    def picture(self, film: Film, decisions: Decisions, frame: int) -> np.ndarray:
        wanted = film, decisions, film.checked(frame)
        with self._lock:
            if not self._latest or self._latest[0] != wanted:
                frames = _neighbourhood(film, decisions, frame)
                restored = self._job.restored(film, decisions, frames, frame)
                self._latest = wanted, viewable(restored)
            return self._latest[1]


def _neighbourhood(film: Film, decisions: Decisions, frame: int) -> range:
    shot = next(shot for shot in shots_of(film, decisions) if frame in shot)
    affordable = PIXELS // (film.reel.width * film.reel.height) // 2
    reach = min(max(affordable, LEAST_REACH), MOST_REACH)
    return range(max(frame - reach, shot.start), min(frame + reach + 1, shot.stop))
