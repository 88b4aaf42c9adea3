"""Real things that resemble damage, drawn into clean scenes for a network to learn to keep."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.data.lookalikes import bodies, light, particles, style


def add_lookalikes(rng: Rng, scene: np.ndarray, photograph: Callable[[], np.ndarray]) -> np.ndarray:
    """The scene (T, C, H, W) with one or two kinds. `photograph` draws (C, h, w) textures."""
    kinds: dict[Callable[[Rng, np.ndarray], None], float] = {
        particles.snow: 2,
        particles.rain: 2,
        particles.sparks: 1.5,
        particles.drops: 1.5,
        bodies.birds: 1.5,
        partial(bodies.flyers, photograph=photograph): 2.5,
        partial(bodies.limbs, photograph=photograph): 2,
        partial(bodies.vehicle, photograph=photograph): 1,
        bodies.balls: 8,  # they look just like specks, so a judge needs many
        bodies.ropes: 1,
        light.twinkles: 2,
        light.ripples: 2,
        light.lightning: 1.2,
        light.flashes: 0.7,
        style.drawn: 1.2,
        style.borders: 0.4,
    }
    chances = np.array(list(kinds.values()))
    chosen = rng.choice(len(kinds), rng.integers(1, 3), False, chances / chances.sum())
    if rng.random() < 0.25:  # night, in which anything bright stands out
        scene *= np.float32(rng.uniform(0.1, 0.5))
    for index in chosen:
        list(kinds)[index](rng, scene)
    return scene
