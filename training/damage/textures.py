"""Scanned damage for the authors' damage models, as darkness: 0 is clear film, 1 is opaque."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from ofr_sdk.pictures import picture_of
from ofr_sdk.training.damage.dirt import blotch, dust
from ofr_sdk.training.damage.fields import Rng, log_uniform
from ofr_sdk.training.damage.scratches import scratch
from ofr_sdk.training.data.clips import find_clips, read_image

Shape = tuple[int, int]


class Textures:
    """Images of damage, dark on white. Those with `line` in their path are the moving lines.

    The authors' images are a separate download. Without any, our simulator draws the shapes.
    """

    def __init__(self, folder: Path | None = None, shapes: Sequence[np.ndarray] = ()) -> None:
        self.shapes = shapes
        self.lines: list[Path] = []
        self.spots: list[Path] = []
        if folder:
            for path in (image for clip in find_clips(folder) for image in clip.images):
                is_line = "line" in str(path.relative_to(folder)).lower()
                (self.lines if is_line else self.spots).append(path)

    def spot(self, rng: Rng, shape: Shape) -> np.ndarray:
        if not self.spots:
            drawn = dust(
                rng, shape, log_uniform(rng, 1e-4, 1e-3) * shape[0] * shape[1], self.shapes
            )
            return np.maximum(drawn, blotch(rng, shape)) if rng.random() < 0.3 else drawn
        darkness = _darkness(self.spots[rng.integers(len(self.spots))])
        if rng.random() < 0.15:
            return _fitted(darkness, shape)
        dark = np.argwhere(darkness[::4, ::4] >= darkness[::4, ::4].max() / 2)
        y, x = 4.0 * dark[rng.integers(len(dark))]
        side = int(rng.integers(150, 361))
        turn = cv2.getRotationMatrix2D((x, y), rng.uniform(0, 360), 1)
        turn[:, 2] += side / 2 - np.array([x, y])
        darkness = cv2.warpAffine(darkness, turn, (side, side))
        if rng.random() < 0.5:
            darkness = cv2.dilate(darkness, np.ones((3, 3), np.uint8))
        if rng.random() < 0.7:
            middle = darkness.mean()
            darkness = np.clip(middle + (darkness - middle) * rng.uniform(2, 4), 0, 1)
        return _fitted(darkness, shape)

    def moving_line(self, rng: Rng, count: int, shape: Shape) -> np.ndarray:
        """One texture for a whole clip, moved 5 to 15 pixels sideways in each frame."""
        if self.lines:
            line = _fitted(_darkness(self.lines[rng.integers(len(self.lines))]), shape)
        else:
            line = np.zeros(shape, np.float32)
            for _ in range(rng.integers(1, 5)):
                columns, opacity = scratch(rng, (1, *shape))
                line[:, columns] = np.maximum(line[:, columns], opacity[0])
        moves = rng.integers(5, 16, count) * rng.choice([-1, 1], count)
        return np.stack([np.roll(line, shift, 1) for shift in moves.cumsum()])


@lru_cache(maxsize=32)
def _darkness(path: Path) -> np.ndarray:
    return np.clip(1 - picture_of(read_image(path)).luma(), 0, 1)


def _fitted(darkness: np.ndarray, shape: Shape) -> np.ndarray:
    return cv2.resize(darkness, shape[::-1], interpolation=cv2.INTER_AREA)
