"""Light that changes from frame to frame: twinkles, ripples, lightning and flashes."""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.training.damage.colours import any_colour, paint, shade
from ofr_sdk.training.damage.fields import Rng, drifting, log_uniform, smooth_noise
from ofr_sdk.training.data.lookalikes.particles import softened, strokes


def _part(rng: Rng, size: tuple[int, ...]) -> np.ndarray:
    """A soft-edged part of the frame, from 0 to 1."""
    field = smooth_noise(rng, (size[0], size[1]), *rng.uniform(40, 200, 2))
    return np.clip(3 * (field - field.mean()) + rng.uniform(-1, 3), 0, 1)


def twinkles(rng: Rng, scene: np.ndarray) -> None:
    """Lamps and glints that crowd together, and blink or shimmer."""
    size = scene.shape[2:]
    for _ in range(rng.integers(1, 3)):
        count = int(log_uniform(rng, 10, 500))
        spread = np.array([log_uniform(rng, 8, 70), log_uniform(rng, 8, 70)])
        places = rng.random(2) * size[::-1] + rng.normal(0, 1, (count, 2)) * spread
        motion = rng.normal(0, log_uniform(rng, 0.2, 5), 2) + (
            places - places.mean(0)
        ) * rng.normal(0, 0.02)
        lit = drifting(rng.normal(size=(len(scene), count)), rng.uniform(0, 0.85))
        lit = lit * log_uniform(rng, 0.25, 1) + rng.uniform(-0.3, 0.9)
        widths = log_uniform(rng, 0.8, 4) * rng.uniform(0.6, 1.4, count)
        stretch = np.array([rng.choice([0, 0, rng.uniform(1, 6)]), 0])
        colour = np.maximum(any_colour(rng), [0.7, -1, -1]).astype(np.float32)
        halo, glow = any_colour(rng), float(rng.choice([0, rng.uniform(0.5, 3)]))
        blur, shake = log_uniform(rng, 0.35, 1.1), rng.choice([0, 0.3, 1.5])
        for time, frame in enumerate(scene):
            at = places + motion * time + rng.normal(0, shake, (count, 2))
            opacity = strokes(size, at, at + stretch, widths, lit[time])
            paint(frame, np.minimum(glow * softened(opacity, 2.5), 1), halo)
            paint(frame, softened(opacity, blur), colour)


def ripples(rng: Rng, scene: np.ndarray) -> None:
    """Water or leaves: a fine pattern that bends and shades the scene, and never repeats."""
    count, _, height, width = scene.shape
    down = log_uniform(rng, 2, 9)
    across, part = down * log_uniform(rng, 1, 6), _part(rng, (height, width))
    waves = np.stack([smooth_noise(rng, (height, width), down, across) for _ in range(count)])
    waves = drifting(waves, rng.uniform(0.3, 0.95))
    bend, shading = log_uniform(rng, 0.3, 5), log_uniform(rng, 0.01, 0.1)
    glint, drift = float(rng.choice([0, rng.uniform(0.2, 1.5)])), rng.normal(0, 1.5, 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    for time, frame in enumerate(scene):
        wave = np.roll(waves[time], tuple((drift * time).astype(int)), (0, 1)) * part
        shift = wave * np.float32(bend)
        for plane in frame:
            plane[...] = cv2.remap(plane, shift / 2, shift, flags, None, cv2.BORDER_REFLECT)
        frame[0] += shading * wave + glint * np.maximum(wave - 1.3, 0)


def lightning(rng: Rng, scene: np.ndarray) -> None:
    """A jagged, forked bolt with a glow, which lights the scene for a few frames."""
    size = scene.shape[2:]
    if rng.random() < 0.6:
        paint(scene, np.full(size, 0.85, np.float32), shade(rng, rng.uniform(0.1, 0.75)))  # sky
    for _ in range(rng.integers(1, 4)):
        starts, ends, widths = [], [], []
        forks, width = (
            [np.array([rng.uniform(0, size[1]), rng.uniform(-20, 40)])],
            log_uniform(rng, 0.6, 2.2),
        )
        for fork in range(rng.integers(1, 5)):
            count = int(rng.integers(8, 25) if fork else rng.integers(25, 70))
            angles = rng.normal(np.pi / 2, 0.6 if fork else 0.25) + drifting(
                rng.normal(0, 0.6, count), 0.5
            )
            steps = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(2, 6, (count, 1))
            points = forks[rng.integers(len(forks))] + steps.cumsum(0)
            forks += list(points)
            starts.append(points - steps)
            ends.append(points)
            widths.append(np.full(count, width / (2 if fork else 1)))
        thick = np.concatenate(widths)
        bolt = strokes(size, np.vstack(starts), np.vstack(ends), thick, thick / width)
        bolt = softened(bolt, rng.uniform(0.4, 1)) + log_uniform(rng, 0.1, 2) * softened(bolt, 5)
        first, colour = int(rng.integers(len(scene))), shade(rng, 1)
        for frame in scene[first : first + rng.choice([1, 1, 2, 3])]:
            power = rng.uniform(0.3, 1.2)
            frame[0] += power * rng.uniform(0, 0.1) * _part(rng, size)
            paint(frame, np.minimum(power * bolt, 1), colour)


def flashes(rng: Rng, scene: np.ndarray) -> None:
    """A flash bulb, a gun or a passing beam: part of the scene is lit, and keeps its detail."""
    for _ in range(rng.integers(1, 4)):
        gain = 1 + softened(_part(rng, scene.shape[2:]), 6) * log_uniform(rng, 0.15, 1.5)
        first = int(rng.integers(len(scene)))
        scene[first : first + rng.integers(1, 3)] *= gain
