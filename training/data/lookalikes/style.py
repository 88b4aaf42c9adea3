"""Kinds of picture in which real things look like damage: drawn animation, and black borders."""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.training.damage.colours import each_plane, paint
from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.data.lookalikes import particles


def drawn(rng: Rng, scene: np.ndarray) -> None:
    """Flat colours and ink outlines, with drawn weather or shards, on ones or twos."""
    blur, levels = rng.uniform(2, 5), rng.integers(3, 8)
    scene[...] = (
        np.round(each_plane(scene, lambda p: particles.softened(p, blur)) * levels) / levels
    )
    ink, pen = rng.choice([0, rng.uniform(0.5, 1)]), np.ones((2, 2), np.uint8)
    for frame in scene:
        edges = cv2.morphologyEx(frame[0], cv2.MORPH_GRADIENT, pen) > 0.01
        paint(frame, edges * np.float32(ink), np.zeros(3, np.float32))
    scene[...] = each_plane(scene, lambda plane: particles.softened(plane, 0.6))
    (particles.rain, particles.rain, particles.snow, particles.sparks)[rng.integers(4)](rng, scene)
    if rng.random() < 0.3:
        scene[1::2] = scene[:-1:2]


def borders(rng: Rng, scene: np.ndarray) -> None:
    """A bar along one side, from behind which things enter."""
    view = scene if rng.random() < 0.7 else scene.swapaxes(2, 3)
    bar = view[..., :: rng.choice([-1, 1])][..., : rng.integers(4, max(5, view.shape[3] // 4))]
    bar[...] = 0
    bar[:, 0] = rng.uniform(0, 0.06)
