"""Damage that lasts one frame: dust, hair, blotches and stains. Each is an opacity map."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ofr_sdk.errors import MediaError
from ofr_sdk.training.damage.fields import Rng, drifting, log_uniform, smooth_noise

_SUBPIXEL = 4  # fractional bits of drawing coordinates
_OVERLAPPING = 0.25  # the share of spots that the next frame has one beside; chance gives too few


def load_shapes(folder: Path) -> list[np.ndarray]:
    """The PNG masks in a folder (255 = damage), each at full and half size."""
    shapes = []
    for path in sorted(folder.glob("*.[pP][nN][gG]")):
        mask = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
        if mask is None:
            raise MediaError(f"{path}: not a readable image")
        shapes += [mask, cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)]
    if not shapes:
        raise MediaError(f"{folder}: holds no PNG masks of damage")
    return shapes


def dust(
    rng: Rng, shape: tuple[int, int], count: float, shapes: Sequence[np.ndarray]
) -> np.ndarray:
    """About `count` specks and hairs, and often a piece of a real mask."""
    canvas = np.zeros(shape, np.uint8)
    for _ in range(rng.poisson(count)):
        centre = rng.random(2) * shape[::-1]
        opacity = int(255 * min(1, rng.uniform(0.25, 1.3)))
        if (kind := rng.random()) < 0.07:
            _fibre(rng, canvas, centre, opacity)
        elif kind < 0.24:
            turns = rng.normal(0, rng.uniform(-0.1, 0.5) ** 2 * 2, 12).cumsum()
            turns += np.pi / 2 if rng.random() < 0.3 else rng.uniform(0, 2 * np.pi)
            steps = np.stack([np.cos(turns), np.sin(turns)], 1) * log_uniform(rng, 0.4, 6)
            line = _fixed(centre + steps.cumsum(0))
            thickness = 1 + (rng.random() < 0.2)
            cv2.polylines(canvas, [line], False, opacity, thickness, cv2.LINE_AA, _SUBPIXEL)
        else:
            angles = np.sort(rng.uniform(0, 2 * np.pi, 8))
            radii = min(0.6 * rng.pareto(1.5) + 0.5, 9) * rng.uniform(0.5, 1.4, (8, 1))
            outline = _fixed(centre + radii * np.stack([np.cos(angles), np.sin(angles)], 1))
            cv2.fillPoly(canvas, [outline], opacity, cv2.LINE_AA, _SUBPIXEL)
    if shapes and rng.random() < min(0.7, count / 3):
        mask = shapes[int(rng.integers(len(shapes)))]
        view = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), rng.uniform(0.7, 2.2))
        view[:, 2] = rng.random(2) * mask.shape[::-1]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        piece = cv2.warpAffine(mask, view, shape[::-1], flags=flags, borderMode=cv2.BORDER_WRAP)
        canvas = np.maximum(canvas, cv2.convertScaleAbs(piece, alpha=rng.uniform(0.4, 1)))
    return cv2.GaussianBlur(canvas.astype(np.float32) / 255, (5, 5), log_uniform(rng, 0.3, 1.1))


def _fibre(rng: Rng, canvas: np.ndarray, start: np.ndarray, opacity: int) -> None:
    """A thick fibre or a scuff, straight or curled, which tapers towards its ends."""
    curl = rng.choice([0, 0, rng.uniform(0.05, 0.45)])
    turns = rng.uniform(0, 2 * np.pi) + drifting(rng.normal(0, curl, 17), 0.6).cumsum()
    along = np.stack([np.cos(turns), np.sin(turns)], 1)
    spine = start + along.cumsum(0) * log_uniform(rng, 0.7, 5)
    taper = np.sin(np.linspace(0.1, 3, 17))[:, None] ** rng.uniform(0, 1)
    side = along[:, ::-1] * (1, -1) * taper * log_uniform(rng, 0.3, 1.8)
    outline = _fixed(np.vstack([spine + side, (spine - side)[::-1]]))
    cv2.fillPoly(canvas, [outline], opacity, cv2.LINE_AA, _SUBPIXEL)


def spots(rng: Rng, shape: tuple[int, int, int]) -> np.ndarray:
    """Round marks of about one size through a (T, H, W) clip, as air bells and drying marks are."""
    frames, height, width = shape
    number, radius = log_uniform(rng, 2e-5, 4e-4) * height * width, log_uniform(rng, 1.2, 6)
    blur, opacity, fresh = log_uniform(rng, 0.2, 0.8), [], np.empty((0, 2))
    for _ in range(frames):
        again = fresh[rng.random(len(fresh)) < _OVERLAPPING]
        fresh = rng.random((rng.poisson(number), 2)) * (width, height)
        canvas = np.zeros((height, width), np.uint8)
        for x, y in np.vstack([fresh, rng.normal(again, radius)]).astype(int).tolist():
            cv2.circle(canvas, (x, y), round(radius * rng.uniform(0.85, 1.15)), 255, -1)
        opacity.append(cv2.GaussianBlur(canvas.astype(np.float32) / 255, (5, 5), blur))
    return np.stack(opacity)


def blotch(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    """Lost emulsion or a soft stain with a ragged edge, on up to a third of the frame."""
    largest = (shape[0] * shape[1] / 3 / np.pi) ** 0.5
    radius = log_uniform(rng, min(4, largest), largest)
    stretch = log_uniform(rng, 0.6, 1.7)
    y = (np.arange(shape[0], dtype=np.float32)[:, None] - rng.uniform(0, shape[0])) * stretch
    x = (np.arange(shape[1], dtype=np.float32) - rng.uniform(0, shape[1])) / stretch
    inside = radius - np.sqrt(x * x + y * y)
    inside += smooth_noise(rng, shape, radius, radius) * radius * rng.uniform(0.05, 0.3)
    inside += smooth_noise(rng, shape, 3, 3) * rng.uniform(0, min(3, radius / 4))
    if rng.random() < 0.3:
        edge, opacity = radius * rng.uniform(0.2, 0.8), rng.uniform(0.1, 0.6)
    else:
        edge, opacity = log_uniform(rng, 0.8, 4), min(1, rng.uniform(0.5, 1.3))
    size = log_uniform(rng, 3, 20)
    mottle = 1 - rng.choice([0, 0.1, 0.25]) * np.abs(smooth_noise(rng, shape, size, size))
    return (np.clip(inside / edge, 0, 1) * opacity * np.clip(mottle, 0, 1)).astype(np.float32)


def _fixed(points: np.ndarray) -> np.ndarray:
    return (points * 2**_SUBPIXEL).astype(np.int32)
