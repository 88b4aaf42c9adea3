"""Filling a frame's holes: from the nearest frames that show that part of the scene, along its
motion, and otherwise from the picture around them. The blend adds the grain afterwards."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import cv2
import numpy as np

from ofr_sdk.analysis.holes import (
    Crop,
    Holed,
    Match,
    crop_around,
    followed,
    match,
    places,
    sound_at,
)
from ofr_sdk.repair.fill_around import from_around

Motion = Callable[[int, int], np.ndarray]
"""`holes.motion` from one frame to an adjacent one, both named by their place in the window."""

_MARGIN = 16  # pixels of sound picture around a hole, by which other frames are fitted
_MOST_CROPS = 12  # past this many holes, one pass over them all is quicker
_STEADYING = 2  # frames on each side over which the surroundings are averaged
_WORTH_FITTING = 0.2  # the least share of what is still missing that a farther frame must show
_MOST_FITS = 6  # on each side
_DONE = 0.05  # how much of a pixel may be left missing


def fill(near: Mapping[int, Holed], motion: Motion) -> list[np.ndarray]:
    """Frame 0's planes with its hole filled. `near` holds frames by how much later they are."""
    own = near[0]
    planes = [plane.copy() for plane in own.planes]
    for crop in _crops(own.hole) if own.hole is not None else ():
        sound = own.sound(crop)
        picture = own.picture(crop).reshape(*sound.shape, -1)
        filled = cv2.split(_filled(picture, sound, crop, near, motion))
        np.copyto(planes[0][crop], filled[0], where=sound == 0)
        half = tuple(slice(side.start // 2, side.stop // 2) for side in crop)
        for plane, values in zip(planes[1:], filled[1:], strict=True):
            np.copyto(plane[half], _halved(values), where=_halved(sound) < 1)
    return planes


def _halved(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _crops(hole: np.ndarray) -> list[Crop]:
    """Parts of the frame that hold each hole whole, with a margin."""
    if not cv2.hasNonZero(hole):
        return []
    whole = [crop_around(cv2.boundingRect(hole), _MARGIN, hole.shape)]
    joined = cv2.dilate(hole, np.ones((2 * _MARGIN + 1,) * 2, np.uint8))
    outlines = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if len(outlines) > _MOST_CROPS:
        return whole
    crops = [crop_around(cv2.boundingRect(outline), 0, hole.shape) for outline in outlines]
    # One hole's crop may reach into another hole, and would fill that piece on its own.
    overlap = sum(cv2.countNonZero(hole[crop]) for crop in crops) > cv2.countNonZero(hole)
    return whole if overlap else crops


def _filled(
    picture: np.ndarray, sound: np.ndarray, crop: Crop, near: Mapping[int, Holed], motion: Motion
) -> np.ndarray:
    """A crop's (h, w, C) picture with its hole filled. Nearer frames count for more."""
    borrowed, weights = np.zeros_like(picture), np.zeros_like(sound)
    steady, shares = picture * sound[..., None], sound.copy()
    unseen = 1 - sound
    for side in (-1, 1):
        missing = 1 - sound
        for distance, other in _donors(picture, sound, crop, near, motion, side, missing):
            usable = other.sound * other.trust
            taken = missing * usable
            missing -= taken
            borrowed += other.picture * (taken / distance)[..., None]
            weights += taken / distance
            if distance <= _STEADYING:
                steady += other.picture * (usable * sound)[..., None]
                shares += usable * sound
        unseen *= missing
    borrowed /= np.maximum(weights, 1e-6)[..., None]
    if unseen.max() < _DONE:
        return np.where(sound[..., None] > 0, picture, borrowed)

    # What was borrowed with confidence is surroundings too, for the rest.
    known = (unseen < 0.5).astype(np.float32)
    if not known.any():
        return np.where(weights[..., None] > 0, borrowed, picture)
    steady = np.where(sound[..., None] > 0, steady / np.maximum(shares, 1)[..., None], borrowed)
    doubt = np.clip(2 * unseen - 1, 0, 1)[..., None]
    filled = borrowed + doubt * (from_around(steady, known) - borrowed)
    return np.where(sound[..., None] > 0, picture, filled)


def _donors(
    picture: np.ndarray,
    sound: np.ndarray,
    crop: Crop,
    near: Mapping[int, Holed],
    motion: Motion,
    side: int,
    missing: np.ndarray,
) -> Iterator[tuple[int, Match]]:
    """The frames on one side that are worth fitting, nearest first, while `missing` is used up."""
    points, lag, fits = places(crop), 0, 0
    width = near[0].planes[0].shape[1]
    while lag + side in near and fits < _MOST_FITS and missing.max() >= _DONE:
        points = followed(points, motion(lag, lag + side), width)
        lag += side
        shown = float((missing * sound_at(near[lag], points)).sum() / missing.sum())
        last = lag + side not in near
        if abs(lag) <= _STEADYING or shown >= _WORTH_FITTING or (last and shown > 0):
            fits += 1
            yield abs(lag), match(picture, sound, near[lag], points)
