"""The authors' two damage models, as presets of ours. Clips are float32 (T, H, W) luma in 0..1."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.damage.film import Damaged
from ofr_sdk.training.damage.textures import Textures

_FILTERS = (cv2.INTER_CUBIC, cv2.INTER_LINEAR, cv2.INTER_LANCZOS4)
_PIXELS_PER_MICRON = 2000 / 25400


@dataclass(frozen=True)
class _Level:
    noise: tuple[float, float]
    quality: tuple[int, int]
    down: tuple[float, float]
    up: tuple[float, float]
    weave: tuple[float, float]


_LEVELS = (
    _Level((5, 6), (70, 100), (0.5, 0.9), (1, 1.5), (0.7, 12)),
    _Level((6, 8), (50, 80), (0.4, 0.9), (1, 2), (1, 16)),
    _Level((8, 10), (40, 70), (0.3, 0.8), (1, 2), (1.5, 20)),
)


def sharpened(clip: np.ndarray) -> np.ndarray:
    """The target of both models: an unsharp mask that leaves faint detail alone."""

    def sharpen(frame: np.ndarray) -> np.ndarray:
        detail = frame - cv2.GaussianBlur(frame, (51, 51), 8)
        edges = cv2.GaussianBlur((np.abs(detail) > 10 / 255).astype(np.float32), (51, 51), 8)
        return frame + edges * (np.clip(frame + detail / 2, 0, 1) - frame)

    return np.stack([sharpen(frame) for frame in clip])


def rtn_damage(clean: np.ndarray, rng: Rng, textures: Textures) -> Damaged:
    """The model of RTN, MambaOFR and MgfrOFR."""
    count, shape = len(clean), (clean.shape[1], clean.shape[2])
    masks = np.zeros((count, 2, *shape), np.float32)
    lined = rng.random() < 0.2
    if lined:
        masks[:, 1] = textures.moving_line(rng, count, shape)
    else:
        masks[:, 0] = [textures.spot(rng, shape) for _ in range(count)]
    masks *= rng.uniform(0.6, 1, (count, 1, 1, 1)).astype(np.float32)
    modes = np.full(count, rng.integers(3)) if lined else rng.integers(3, size=count)
    frames = np.stack(
        [_blend(*each) for each in zip(clean, masks.sum(1), modes, strict=True)],
    )
    frames = _blur(frames, rng)
    low, high = ((0.125, 1), (1, 2), (1, 1))[rng.choice(3, p=(0.7, 0.2, 0.1))]
    factor = rng.uniform(low, high)
    frames = _resize(frames, rng, (round(shape[0] * factor), round(shape[1] * factor)))
    frames = _resize(_jpeg(_noise(frames, rng, (5, 10)), rng, (40, 100)), rng, shape)
    return Damaged(_flicker(frames, rng), sharpened(clean), masks)


def dart_damage(clean: np.ndarray, rng: Rng, textures: Textures) -> Damaged:
    """DART's model, from an outline of it. Gate weave moves the target and the masks too."""
    count, shape = len(clean), (clean.shape[1], clean.shape[2])
    level = _LEVELS[rng.choice(3, p=(0.3, 0.35, 0.35))]
    shifts = rng.standard_normal((count, 2)) * rng.uniform(0, level.weave)
    clean = np.stack([_shift(*each) for each in zip(clean, shifts, strict=True)])
    frames, clear = clean.copy(), np.ones((count, 2, *shape), np.float32)

    def cover(kind: int, start: int, mask: np.ndarray, mode: int) -> None:
        span = slice(start, start + len(mask))
        mask = mask[: count - start]
        frames[span] = _blend(frames[span], mask, mode)
        clear[span, kind] *= 1 - mask

    if rng.random() < 0.5:  # the negative, before anything lies on the print
        frames = _gamma(_noise(_blur(frames, rng, 0.15), rng, (1, 3)), rng, 0.05)
        frames = _there_and_back(frames, rng, rng.uniform(0.8, 1))
    for t in range(count):
        for _ in range(rng.integers(1, 4)):
            life = rng.choice([1, 3, 5], p=(0.95, 0.04, 0.01))
            spot = textures.spot(rng, shape) * rng.uniform(0.8, 1)
            cover(0, t, np.broadcast_to(spot, (life, *shape)), int(rng.integers(3)))
    if rng.random() < 0.3:
        line = textures.moving_line(rng, count, shape) * rng.uniform(0.8, 1)
        cover(1, 0, line, int(rng.integers(3)))
    for _ in range(rng.integers(1, 6) if rng.random() < 0.3 else 0):
        lasting = np.broadcast_to(_scratch(rng, shape), (int(rng.integers(2, 11)), *shape))
        cover(1, int(rng.integers(count)), lasting, 0 if rng.random() < 0.6 else 1)
    factor = rng.uniform(*(level.down if rng.random() < 0.7 else level.up))
    stages: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda clip: _blur(clip, rng),
        lambda clip: _noise(clip, rng, level.noise),
        lambda clip: _jpeg(clip, rng, level.quality),
        lambda clip: _there_and_back(clip, rng, factor),
        lambda clip: _gamma(clip, rng, 0.15),
    ]
    for index in rng.permutation(len(stages)):
        frames = stages[index](frames)
    if rng.random() < 0.5:
        frames = _flicker(frames, rng)
    return Damaged(frames, sharpened(clean), 1 - clear)


def _blend(picture: np.ndarray, mask: np.ndarray, mode: int) -> np.ndarray:
    """Add, subtract or multiply."""
    return np.clip(picture + mask * (1, -1, -picture)[mode], 0, 1)


def _scratch(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    rows = np.linspace(-1, 1, shape[0])[:, None]
    centre = rng.uniform(0, shape[1]) + rows**2 * rng.normal(0, 10) * (rng.random() < 0.2)
    width = rng.uniform(5, 40) * _PIXELS_PER_MICRON
    covered = np.clip((width + 1) / 2 - np.abs(np.arange(shape[1]) - centre), 0, min(width, 1))
    return (covered * rng.uniform(0.2, 1)).astype(np.float32)


def _shift(frame: np.ndarray, by: np.ndarray) -> np.ndarray:
    move = np.column_stack([np.eye(2), by])
    moved = cv2.warpAffine(
        frame, move, frame.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return np.clip(moved, 0, 1)


def _blur(clip: np.ndarray, rng: Rng, most: float = 1.0) -> np.ndarray:
    reach = int(rng.integers(3, 13))
    offsets = np.stack(np.meshgrid(*[np.arange(-reach, reach + 1)] * 2), -1)
    round_kernel, amounts, angle = rng.random() < 0.5, most * rng.random(2), rng.uniform(0, np.pi)
    blurred = []
    for frame in clip:
        now = np.clip(amounts + rng.uniform(-0.05, 0.05, 2), 1e-3, 1)
        variances = np.full(2, (2.8 * now[0]) ** 2) if round_kernel else 8 * now
        turn = angle + rng.uniform(-0.1, 0.1) * np.pi
        axes = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        kernel = np.exp(-0.5 * ((offsets @ axes) ** 2 / variances).sum(-1))
        blurred.append(cv2.filter2D(frame, -1, kernel / kernel.sum()))
    return np.stack(blurred)


def _resize(clip: np.ndarray, rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    size = max(shape[1], 1), max(shape[0], 1)
    resized = [cv2.resize(frame, size, interpolation=_FILTERS[rng.integers(3)]) for frame in clip]
    return np.clip(np.stack(resized), 0, 1)


def _there_and_back(clip: np.ndarray, rng: Rng, factor: float) -> np.ndarray:
    height, width = clip.shape[1:]
    there = _resize(clip, rng, (round(height * factor), round(width * factor)))
    return _resize(there, rng, (height, width))


def _noise(clip: np.ndarray, rng: Rng, levels: tuple[float, float]) -> np.ndarray:
    spreads = np.clip(rng.uniform(*levels) + rng.uniform(-0.5, 0.5, (len(clip), 1, 1)), *levels)
    noise = rng.standard_normal(clip.shape, np.float32) * (spreads / 255).astype(np.float32)
    multiplied = rng.random((len(clip), 1, 1)) < 0.5
    return np.clip(clip + noise * np.where(multiplied, clip, 1), 0, 1)


def _jpeg(clip: np.ndarray, rng: Rng, qualities: tuple[int, int]) -> np.ndarray:
    usual = rng.integers(qualities[0], qualities[1] + 1)
    each = np.clip(usual + rng.integers(-15, 16, len(clip)), *qualities)
    coded = np.rint(np.clip(clip, 0, 1) * 255).astype(np.uint8)
    files = [
        cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
        for frame, quality in zip(coded, each, strict=True)
    ]
    return np.array([cv2.imdecode(file, cv2.IMREAD_GRAYSCALE) for file in files], np.float32) / 255


def _gamma(clip: np.ndarray, rng: Rng, spread: float) -> np.ndarray:
    return np.clip(clip, 0, 1) ** rng.uniform(1 - spread, 1 + spread)


def _flicker(clip: np.ndarray, rng: Rng) -> np.ndarray:
    each = len(clip), 1, 1
    lit = np.clip(clip * rng.uniform(0.8, 1.2, each), 0, 1)
    middle = lit.mean((1, 2), keepdims=True)
    return (middle + (lit - middle) * rng.uniform(0.9, 1, each)).astype(np.float32)
