"""Colours for the simulator. Pictures are float32 (..., C, H, W): luma, or luma, Cb and Cr."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ofr_sdk.training.damage.fields import Rng

TO_RGB = np.array([[1, 0, 1.5748], [1, -0.1873, -0.4681], [1, 1.8556, 0]], np.float32)
FROM_RGB = np.linalg.inv(TO_RGB)


def any_colour(rng: Rng) -> np.ndarray:
    """Luma, Cb and Cr, anywhere from grey to fully saturated."""
    rgb = rng.random() + rng.random() * rng.uniform(-1, 1, 3)
    return (FROM_RGB @ rgb.clip(0, 1)).astype(np.float32)


def shade(rng: Rng, luma: float, tinge: float = 0.025) -> np.ndarray:
    """A nearly neutral colour."""
    return np.array([luma, *rng.normal(0, tinge, 2)], np.float32)


def paint(picture: np.ndarray, opacity: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Lay a colour over the picture with this opacity (..., H, W), and return the change."""
    change = colour[: picture.shape[-3], None, None] - picture
    change *= opacity[..., None, :, :]
    picture += change
    return change


def paint_layer(picture: np.ndarray, opacity: np.ndarray, layer: int, level: float) -> np.ndarray:
    """As `paint`, but only the red, green or blue dye layer moves, towards this level."""
    present = sum(weight * picture[..., c, :, :] for c, weight in enumerate(TO_RGB[layer]))
    change = ((level - present) * opacity)[..., None, :, :] * FROM_RGB[:, layer, None, None]
    picture += change
    return change


def each_plane(planes: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A function of one (H, W) plane, applied to all."""
    done = np.stack([function(plane) for plane in planes.reshape(-1, *planes.shape[-2:])])
    return done.reshape(planes.shape[:-2] + done.shape[1:])
