"""Random fields and numbers that the kinds of damage share."""

from __future__ import annotations

import cv2
import numpy as np

type Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(rng: Rng, shape: tuple[int, int], down: float, across: float) -> np.ndarray:
    """Noise of about unit spread whose features measure `down` by `across` pixels."""
    knots = int(shape[0] / down) + 2, int(shape[1] / across) + 2
    noise = rng.standard_normal(knots, np.float32)
    return cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)


def drifting(fresh: np.ndarray, memory: float) -> np.ndarray:
    """Make independent frames (first axis) each remember the last, keeping their spread."""
    for t in range(1, len(fresh)):
        fresh[t] = memory * fresh[t - 1] + (1 - memory**2) ** 0.5 * fresh[t]
    return fresh
