"""The film-damage simulator: a clean clip in, a damaged one and its true masks out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from ofr_sdk.training.damage.colours import any_colour, each_plane, paint, paint_layer, shade
from ofr_sdk.training.damage.dirt import blotch, dust, spots
from ofr_sdk.training.damage.fields import Rng, drifting, log_uniform, smooth_noise
from ofr_sdk.training.damage.scratches import scratch, streaks

_VISIBLE = 0.015  # a change of brightness that counts as damage in the masks


@dataclass(frozen=True)
class FilmDamage:
    """The chance that a clip has each fault. Its severity is drawn for each clip."""

    dust: float = 0.85
    spots: float = 0.0
    blotches: float = 0.65
    scratches: float = 0.7
    streaks: float = 0.15
    flicker: float = 0.9
    grain: float = 0.9
    weave: float = 0.35
    soft_focus: float = 0.16
    compression: float = 0.2
    flicker_size: float = 1.0
    """A factor on the flicker. A network that runs after the deflicker sees only a trace."""
    shared_flicker: float = 0.0
    """Flicker of full size that is in the target too, for the real deflicker to take from both."""


@dataclass(frozen=True)
class Damaged:
    """A damaged clip and its answers."""

    frames: np.ndarray
    """float32 luma (T, H, W) in about 0..1."""
    target: np.ndarray
    """The clean clip with the same weave and focus, which a restorer leaves alone."""
    masks: np.ndarray
    """bool (T, 2, H, W): dirt, then scratches."""
    chroma: np.ndarray | None = None
    true_chroma: np.ndarray | None = None
    """Of a colour film's frames and target: Cb and Cr (T, 2, H, W), about 0."""

    def enlarged(self, height: int, width: int) -> Damaged:
        """The same clip, as a scan of this size would show it."""
        resize = partial(cv2.resize, dsize=(width, height), interpolation=cv2.INTER_CUBIC)
        large = {
            name: each_plane(planes.astype(np.float32), resize)
            for name, planes in vars(self).items()
            if planes is not None
        }
        return Damaged(**large | {"masks": large["masks"] > 0.3})


def simulate(
    clean: np.ndarray, rng: Rng, chances: FilmDamage, shapes: Sequence[np.ndarray] = ()
) -> Damaged:
    """Damage a float32 clip: luma (T, H, W), or (T, C, H, W) with Cb and Cr if C is 3.

    `shapes` are real masks from `dirt.load_shapes`.
    """
    target = clean[:, None] if clean.ndim == 3 else clean
    count, channels, height, width = target.shape
    if rng.random() < chances.weave:
        target = _weave(rng, target)
    if rng.random() < chances.soft_focus:
        softness = rng.uniform(0.5, 1.4)
        target = each_plane(target, lambda plane: cv2.GaussianBlur(plane, (0, 0), softness))
    if chances.shared_flicker and rng.random() < chances.shared_flicker:
        _flicker(rng, (target := target.copy())[:, 0], 1)
    frames = target.copy()
    masks = np.zeros((count, 2, height, width), bool)
    light_share = rng.choice([0.1, 0.5, 0.5, 0.9])
    dyed_share = rng.choice([0, 0.3, 0.6]) * (channels == 3)

    def cover(picture: np.ndarray, mask: np.ndarray, opacity: np.ndarray) -> None:
        depth = rng.uniform(-0.03, 0.2)
        level = 1 - depth if rng.random() < light_share else depth
        if rng.random() >= dyed_share:
            change = paint(picture, opacity, shade(rng, level, rng.choice([0, 0.02])))
        elif rng.random() < 0.3:
            change = paint(picture, opacity, any_colour(rng))
        else:  # it lies in one or two dye layers
            layers = rng.permutation(3)[: rng.integers(1, 3)]
            change = np.sum([paint_layer(picture, opacity, layer, level) for layer in layers], 0)
        mask |= (np.abs(change).max(-3) > _VISIBLE) | (opacity > 0.3)

    # Dirt may be printed in, under the grain, or lie on top of it.
    grain = _grain(rng, target) if rng.random() < chances.grain else np.float32(0)
    grain_first = rng.random() < 0.4
    if grain_first:
        frames += grain
    specks = log_uniform(rng, 6e-6, 4e-4) * height * width * (rng.random() < chances.dust)
    blotches = log_uniform(rng, 0.1, 0.8) * (rng.random() < chances.blotches)
    for frame, mask in zip(frames, masks[:, 0], strict=True):
        amount = specks * min(rng.lognormal(-0.3, 0.8), 5)  # dust comes in bursts
        for _ in range(2 if specks else 0):
            cover(frame, mask, dust(rng, (height, width), amount, shapes))
        for _ in range(rng.poisson(blotches)):
            cover(frame, mask, blotch(rng, (height, width)))
    if chances.spots and rng.random() < chances.spots:
        cover(frames, masks[:, 0], spots(rng, (count, height, width)))
    if rng.random() < chances.scratches:
        for _ in range(1 + rng.poisson(width * log_uniform(rng, 0.003, 0.03))):
            columns, opacity = scratch(rng, (count, height, width))
            cover(frames[..., columns], masks[:, 1, :, columns], opacity)
    if rng.random() < chances.streaks:
        lines = streaks(rng, (count, height, width))
        frames[:, 0] += lines
        masks[:, 1] |= np.abs(lines) > _VISIBLE
    if rng.random() < chances.flicker:
        _flicker(rng, frames[:, 0], chances.flicker_size)
        drift = rng.normal(0, 0.01 * chances.flicker_size, (count, channels - 1, 1, 1))
        frames[:, 1:] += drift.astype(np.float32) * frames[:, :1]  # the dye layers differ
    if not grain_first:
        frames += grain
    if rng.random() < chances.compression:
        frames = compressed(frames, int(rng.integers(55, 96)))
    masks[:, 1] &= ~masks[:, 0]
    colour = (frames[:, 1:], target[:, 1:]) if channels == 3 else (None, None)
    return Damaged(np.clip(frames[:, 0], -0.05, 1.08), target[:, 0], masks, *colour)


def _weave(rng: Rng, clip: np.ndarray) -> np.ndarray:
    shifts = drifting(rng.normal(0, log_uniform(rng, 0.1, 2), (len(clip), 2)), rng.uniform(0, 0.8))
    moved = np.empty_like(clip)
    for time, channel in np.ndindex(clip.shape[:2]):
        view, size = np.column_stack([np.eye(2), shifts[time]]), clip.shape[:1:-1]
        moved[time, channel] = cv2.warpAffine(
            clip[time, channel], view, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
    return moved


def _grain(rng: Rng, clip: np.ndarray) -> np.ndarray:
    noise: np.ndarray = rng.standard_normal(clip.shape, np.float32)
    size = rng.uniform(0.2, 0.9) if rng.random() < 0.75 else rng.uniform(0.9, 1.8)
    noise = cv2.GaussianBlur(noise.reshape(-1, clip.shape[3]), (0, 0), size).reshape(clip.shape)
    level = rng.uniform(0.004, 0.045) if rng.random() < 0.75 else log_uniform(rng, 0.003, 0.06)
    tone = np.clip(clip[:, :1], 0, 1)
    # Strongest in the mid-tones, or towards one end, as stocks and printing differ.
    response = 1 - rng.uniform(0, 2.6) * (tone - rng.uniform(0.35, 0.65)) ** 2
    noise[:, 1:] = noise[:, 1:] * rng.uniform(
        0.1, 0.8
    )  # how far the dye layers' grains are their own
    return noise * np.maximum(response, 0.2) * float(level / noise[0, 0].std())


def _flicker(rng: Rng, frames: np.ndarray, size: float) -> None:
    amount, unevenness = size * log_uniform(rng, 0.015, 0.09), rng.uniform(0, 0.6)
    levels = drifting(rng.normal(0, amount, (len(frames), 2)), rng.uniform(0, 0.5))
    reach = max(frames.shape[1:]) * rng.uniform(0.4, 1.5)
    for frame, (gain, offset) in zip(frames, levels, strict=True):
        frame *= (
            1 + float(gain) + amount * unevenness * smooth_noise(rng, frame.shape, reach, reach)
        )
        frame += float(offset) / 5


def compressed(frames: np.ndarray, quality: int) -> np.ndarray:
    """A clip (T, C, H, W) after each plane has been through JPEG."""

    def round_trip(plane: np.ndarray) -> np.ndarray:
        _, data = cv2.imencode(".jpg", plane, [cv2.IMWRITE_JPEG_QUALITY, quality])
        return np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))

    zero = np.array([16, 128, 128], np.float32)[: frames.shape[1], None, None]
    coded = np.clip(frames * 219 + zero + 0.5, 0, 255).astype(np.uint8)
    return (each_plane(coded, round_trip) - zero) / 219
