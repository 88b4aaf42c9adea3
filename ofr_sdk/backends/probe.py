"""Made-up film and tensors, the same on every call, for checking a back end."""

from __future__ import annotations

import zlib

import cv2
import numpy as np

from ofr_sdk.engine.manifest import TensorSpec, Traits

FRAMES = 3
DRIFT = (2, 1)
"""How far the scene moves each frame, in pixels, in x and y."""
GRAIN = 0.02
DETAIL = 8
"""The size of the scene's features, in pixels."""


def clip(traits: Traits, size: tuple[int, int]) -> list[np.ndarray]:
    """(1, C, H, W) frames of a drifting texture with grain, each with a blotch and a scratch."""
    height, width = size
    random = np.random.default_rng(0)
    scene = _texture(random, height + FRAMES * DRIFT[1], width + FRAMES * DRIFT[0])
    black, white = traits.value_range
    frames = []
    for index in range(FRAMES):
        left, top = ((FRAMES - index) * step for step in DRIFT)
        frame = scene[top : top + height, left : left + width].copy()
        frame += GRAIN * random.standard_normal(size, np.float32)
        x, y = (int(random.integers(side)) for side in (width, height))
        cv2.circle(frame, (x, y), 1 + min(size) // 16, float(index % 2), cv2.FILLED)
        frame[:, width - 1 - x] += 0.3
        frame = black + (white - black) * frame.clip(0, 1)
        frames.append(np.tile(frame, (1, traits.channels, 1, 1)))
    return frames


def flow(height: int, width: int) -> np.ndarray:
    """The clip's flow, off by fractions of a pixel as real flow is, to test interpolation."""
    ripple = 0.4 * np.sin(np.arange(height)[:, None] / 3 + np.arange(width) / 5)
    return (np.reshape(DRIFT, (1, 2, 1, 1)) + ripple).astype(np.float32)


def made_up(name: str, spec: TensorSpec, size: tuple[int, int]) -> np.ndarray:
    """Any stage's input: a texture within 0..1, or zeros and ones if it is not of floats."""
    shape, random = spec.shape_at(*size), np.random.default_rng(zlib.crc32(name.encode()))
    if np.dtype(spec.dtype).kind != "f":
        return np.asarray(random.integers(2, size=shape), spec.dtype)
    values = np.asarray(random.random(shape, np.float32))
    if len(shape) > 2:
        values *= 4 * GRAIN
        values += _texture(random, *shape[-2:]).clip(0, 1 - 4 * GRAIN)
    return values.astype(spec.dtype, copy=False)


def _texture(random: np.random.Generator, height: int, width: int) -> np.ndarray:
    coarse = random.uniform(0.1, 0.9, (height // DETAIL + 2, width // DETAIL + 2))
    scene = cv2.resize(
        coarse.astype(np.float32), None, fx=DETAIL, fy=DETAIL, interpolation=cv2.INTER_CUBIC
    )
    return scene[:height, :width]
