"""Damage that runs along the film: scratches and faint streaks."""

from __future__ import annotations

import numpy as np

from ofr_sdk.training.damage.fields import Rng, drifting, log_uniform, smooth_noise


def scratch(rng: Rng, shape: tuple[int, int, int]) -> tuple[slice, np.ndarray]:
    """One scratch through a (T, H, W) clip: the columns it touches, and its opacity on them."""
    frames, height, width = shape
    rows = np.arange(height, dtype=np.float32)

    def along(length: float) -> np.ndarray:
        lines = smooth_noise(rng, (frames, height), 1, length)
        return drifting(lines, rng.choice([0, 0, 0.5, 0.8]))

    wander = rng.normal(0, log_uniform(rng, 0.03, 1.5), frames).cumsum()
    wander += rng.normal(0, log_uniform(rng, 0.03, 0.8), frames)
    wander += np.arange(frames) * rng.normal(0, 0.15)
    centre = rng.uniform(0, width) + wander[:, None] + along(90) * rng.choice([0, 0, 0.3, 1.2])
    centre += (rows - height / 2) * rng.normal(0, rng.choice([0, 0.004, 0.015, 0.03]))

    strength = log_uniform(rng, 0.1, 1.1) * (
        1 + rng.uniform(0.05, 0.3) * rng.normal(size=(frames, 1))
    )
    strength = strength * (1 + rng.uniform(0.08, 0.45) * along(log_uniform(rng, 4, 80)))
    if rng.random() < 0.4:  # it comes and goes
        start = rng.integers(-frames // 2, frames)
        age = np.arange(frames)[:, None] - start
        strength *= (age >= 0) & (age < log_uniform(rng, 1, 2 * frames))
    if rng.random() < 0.3:  # it does not span the frame
        # The film moves on, so its ends do too. A short line that stays put is picture.
        middle = rng.uniform(0, height, (frames, 1))
        strength *= np.clip((rng.uniform(0.15, 0.7) * height - np.abs(rows - middle)) / 8, 0, 1)

    spread = log_uniform(rng, 0.4, 1.4) if rng.random() < 0.8 else rng.uniform(1.4, 3.5)
    left = int(np.clip(centre.min() - 3 * spread, 0, width))
    right = int(np.clip(centre.max() + 3 * spread + 2, 0, width))
    distance = (np.arange(left, right) - centre[..., None]).astype(np.float32) / spread
    squared = distance * distance
    profile = np.exp(-0.5 * squared if rng.random() < 0.6 else -0.25 * squared * squared)
    opacity = np.clip(strength, 0, 1).astype(np.float32)[..., None] * profile
    return slice(left, right), opacity


def streaks(rng: Rng, shape: tuple[int, int, int]) -> np.ndarray:
    """Dense, faint vertical lines, as a change of brightness."""
    length, thickness = log_uniform(rng, 50, 400), log_uniform(rng, 1, 2.5)
    lines = np.stack([smooth_noise(rng, shape[1:], length, thickness) for _ in range(shape[0])])
    lines = drifting(lines, rng.uniform(0, 0.9))
    if rng.random() < 0.6:  # a few stand out, and all are dark or all are light
        lines = np.maximum(lines - 0.7, 0) ** 2 * float(rng.choice([-1, -1, 1]))
    return lines * log_uniform(rng, 0.004, 0.02)
