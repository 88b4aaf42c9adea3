"""Damaged clips with their answers: simulated on clean scenes, or cut from a user's pairs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial

import cv2
import numpy as np

from ofr_sdk.errors import MediaError
from ofr_sdk.pictures import picture_of
from ofr_sdk.training.damage.colours import each_plane
from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.damage.film import Damaged, FilmDamage, simulate
from ofr_sdk.training.damage.published import dart_damage, rtn_damage
from ofr_sdk.training.damage.soft import blurred, copied
from ofr_sdk.training.damage.textures import Textures
from ofr_sdk.training.data.clips import Clip
from ofr_sdk.training.data.footage import crop
from ofr_sdk.training.data.scenes import Shape
from ofr_sdk.training.recipes.recipe import Damage


class Simulated:
    """Draws clean scenes, as `footage.Footage` gives them, and damages them."""

    def __init__(
        self, scenes: Callable[[Rng, Shape, bool], np.ndarray], settings: Damage, textures: Textures
    ) -> None:
        self._scenes, self._settings, self._textures = scenes, settings, textures

    def __call__(self, rng: Rng, shape: Shape) -> Damaged:
        count, height, width = shape
        spared = rng.random() < self._settings.clean_share
        colour = rng.random() < self._settings.colour_share
        if self._settings.soft_share and not spared and rng.random() < self._settings.soft_share:
            return self._soft_print(rng, shape, colour)
        if rng.random() >= self._settings.enlarged_share:
            return self._damage(self._scene(rng, shape, colour), rng, spared)
        zoom = rng.uniform(1.3, 2.6)
        scene = self._scenes(rng, (count, int(height / zoom), int(width / zoom)), colour)
        return self._damage(scene, rng, spared).enlarged(height, width)

    def _damage(self, scene: np.ndarray, rng: Rng, spared: bool) -> Damaged:
        film, shapes = self._settings.film, self._textures.shapes
        if spared:
            none = FilmDamage(**{field.name: 0.0 for field in fields(film)})
            return simulate(scene, rng, replace(none, weave=film.weave, soft_focus=film.soft_focus))
        if self._settings.preset != "film":
            model = rtn_damage if self._settings.preset == "rtn" else dart_damage
            return model(scene[:, 0], rng, self._textures)
        return simulate(scene, rng, film, shapes)

    def _scene(self, rng: Rng, shape: Shape, colour: bool) -> np.ndarray:
        if not self._settings.soft_share:
            return self._scenes(rng, shape, colour)
        # Much footage is soft at its own size, and would teach a network to leave softness alone.
        count, height, width = shape
        large = self._scenes(rng, (count, 3 * height // 2, 3 * width // 2), colour)
        reduce = partial(cv2.resize, dsize=(width, height), interpolation=cv2.INTER_AREA)
        return each_plane(large, reduce)

    def _soft_print(self, rng: Rng, shape: Shape, colour: bool) -> Damaged:
        scene = self._scene(rng, shape, colour)
        film = replace(self._settings.film, weave=0, soft_focus=0, compression=0, shared_flicker=0)
        damaged = simulate(blurred(rng, scene), rng, film, self._textures.shapes)
        return replace(copied(rng, damaged, self._settings.video), target=scene[:, 0])


class Pairs:
    """Pairs are used at their own size, since reducing them would change their grain."""

    def __init__(self, damaged: Sequence[Clip], clean: Sequence[Clip], clean_share: float) -> None:
        self._pairs, self._clean_share = list(zip(damaged, clean, strict=True)), clean_share
        for pair in self._pairs:
            first, second = map(_extent, pair)
            if first != second:
                raise MediaError(f"{pair[0].path} has {first}, but {pair[1].path} has {second}")
            if len(pair[0]) < 2:
                raise MediaError(f"{pair[0].path}: a pair needs two frames or more")

    def __call__(self, rng: Rng, shape: Shape) -> Damaged:
        frames, target = crop(rng, self._pairs[rng.integers(len(self._pairs))], 0, shape)
        if rng.random() < self._clean_share:
            frames = target
        return Damaged(frames, target, np.stack([_masks(error) for error in frames - target]))


def steadied(clip: Damaged) -> Damaged:
    """Without its flicker, which the runtime removes before a compact network sees a frame.

    Each frame's gain and offset against the target become those of the clip as a whole.
    """
    fits = []
    for frame, target, masks in zip(clip.frames, clip.target, clip.masks, strict=True):
        weights = 1.001 - masks.max(0)[::2, ::2]
        true, seen = target[::2, ::2], frame[::2, ::2]
        level, offset = (np.average(p, weights=weights) for p in (true, seen - true))
        # On a flat picture gain and offset are one thing; the added variance leaves it to offset.
        spread = np.average((true - level) ** 2, weights=weights) + 1e-4
        gain = np.average((true - level) * (seen - true), weights=weights) / spread
        fits.append((gain, offset - gain * level))
    gains, offsets = (fits - np.mean(fits, 0)).T[..., None, None].astype(np.float32)
    return replace(clip, frames=clip.frames - gains * clip.target - offsets)


def _extent(clip: Clip) -> str:
    sizes = [picture_of(frame).size for frame in clip.frames(0, 1)]
    return f"{len(clip)} frames" + "".join(f" of {width}x{height}" for height, width in sizes)


def _masks(error: np.ndarray) -> np.ndarray:
    """Damage is what stands out of the flicker and the grain. Tall, thin damage is a scratch."""
    distance = np.abs(error - np.median(error))
    # For Gaussian grain, 6 median distances are 4 standard deviations.
    found = (distance > max(0.03, 6 * float(np.median(distance)))).view(np.uint8)
    tall, wide = (
        cv2.morphologyEx(found, cv2.MORPH_OPEN, np.ones(sides, np.uint8)) > 0
        for sides in ((15, 1), (1, 7))
    )
    scratches = tall & ~wide
    return np.stack([(found > 0) & ~scratches, scratches])
