"""Things that move too fast for the flow: birds, balls, insects, limbs, posts and ropes."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from ofr_sdk.training.damage.colours import any_colour, each_plane, paint, shade
from ofr_sdk.training.damage.fields import Rng, drifting, log_uniform, smooth_noise
from ofr_sdk.training.data.lookalikes.particles import shutter, softened, strokes

Photograph = Callable[[], np.ndarray]
_EXPOSURES = 4  # instants that are averaged for motion blur


def _flight(rng: Rng, scene: np.ndarray, count: int, speed: float) -> np.ndarray:
    """Places (T + 1, count, 2) that are in view halfway through the scene."""
    velocity = drifting(rng.normal(0, speed, (len(scene) + 1, count, 2)), rng.uniform(0.75, 1))
    path = velocity.cumsum(0)
    return path - path[len(scene) // 2] + rng.random((count, 2)) * scene.shape[:1:-1]


def birds(rng: Rng, scene: np.ndarray) -> None:
    """A body and two wings that beat, mostly dark, often against a plain sky."""
    if rng.random() < 0.5:
        paint(scene, np.full(scene.shape[2:], 0.9, np.float32), shade(rng, rng.uniform(0.5, 0.9)))
    count = int(log_uniform(rng, 2, 25))
    places = _flight(rng, scene, count, log_uniform(rng, 1, 14))
    span = log_uniform(rng, 2, 12) * rng.uniform(0.6, 1.4, count)
    phase, beat = (
        rng.uniform(0, 7, count),
        log_uniform(rng, 0.4, 2.5) * rng.uniform(0.8, 1.2, count),
    )
    heading = rng.normal(0, 0.6, count)
    colour = shade(rng, rng.choice([0.05, 0.15, 0.3, 0.95]))
    blur = log_uniform(rng, 0.35, 1.1)
    for time, frame in enumerate(scene):
        lift, place = np.sin(phase + beat * time), places[time]
        angles = heading + lift, heading + np.pi - lift, heading + 1.2
        reach = span, span, span / 3
        tips = [
            place + np.c_[np.cos(a), np.sin(a)] * r[:, None]
            for a, r in zip(angles, reach, strict=True)
        ]
        widths = np.concatenate([span / 4, span / 4, span / 2.5])
        opacity = strokes(
            frame.shape[1:], np.tile(place, (3, 1)), np.vstack(tips), widths, np.ones(3 * count)
        )
        paint(frame, softened(opacity, blur), colour)


def balls(rng: Rng, scene: np.ndarray) -> None:
    """Plain, sharp bodies that look just like specks. Only their even motion tells them apart."""
    size = scene.shape[2:]
    for _ in range(rng.integers(1, 4)):
        count, angle = int(rng.integers(1, 5)), rng.uniform(0, 7)
        velocity = log_uniform(rng, 4, 30) * (
            rng.normal(0, 0.3, (count, 2)) + np.array([np.cos(angle), np.sin(angle)])
        )
        start, pull = rng.random((count, 2)) * size[::-1], rng.normal(0, rng.choice([0, 0.4]), 2)
        widths, shape = (
            np.full(count, log_uniform(rng, 2.5, 14)),
            rng.normal(0, rng.choice([0, 2]), 2),
        )
        colour = any_colour(rng) if rng.random() < 0.3 else shade(rng, rng.random(), 0)
        blur = log_uniform(rng, 0.2, 0.8)
        for time, frame in enumerate(scene, -len(scene) // 2):
            at = start + velocity * time + pull * time**2
            paint(
                frame, softened(strokes(size, at, at + shape, widths, np.ones(count)), blur), colour
            )


def flyers(rng: Rng, scene: np.ndarray, photograph: Photograph) -> None:
    """Textured bodies that tumble through the air, with parts that differ in every frame."""
    count, texture = int(rng.integers(1, 7)), photograph()
    places = _flight(rng, scene, count, log_uniform(rng, 3, 25))
    exposed, blur = shutter(rng), log_uniform(rng, 0.3, 2)
    for path in places.transpose(1, 0, 2):
        side = 2 * int(log_uniform(rng, 5, 45))
        sprite = _sprite(rng, texture, side)
        turn, spin, beating = rng.uniform(0, 360), rng.normal(0, 12), rng.random() < 0.5
        for time, frame in enumerate(scene):
            layer = sprite.copy()
            if beating:  # wings or legs
                tips = side * (0.5 + rng.normal(0, 0.22, (3, 2)))
                widths, ink = side * rng.uniform(0.02, 0.2, 3), rng.uniform(0.2, 1, 3)
                parts = strokes((side, side), np.full((3, 2), side / 2), tips, widths, ink)
                layer[-1] = np.maximum(layer[-1], parts)
            layer[:-1] *= layer[-1]
            _expose(
                frame,
                layer,
                path[time],
                (path[time + 1] - path[time]) * exposed,
                turn + spin * time,
                blur,
            )


def _sprite(rng: Rng, texture: np.ndarray, side: int) -> np.ndarray:
    """A ragged or round piece of a photograph, or a ball of one colour, and last its opacity."""
    reach = min(int(side * rng.uniform(1, 5)), *texture.shape[1:])
    top, left = rng.integers(np.subtract(texture.shape[1:], reach - 1))
    piece = texture[:, top : top + reach, left : left + reach]
    planes = each_plane(piece, lambda p: cv2.resize(p, (side, side), interpolation=cv2.INTER_AREA))
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].astype(np.float32)
    paint(planes, np.full_like(x, rng.choice([0, 0.5, 1])), any_colour(rng))
    planes[0] *= 1 + y * rng.uniform(0.1, 0.5)
    inside = 0.55 - np.hypot(x, y * rng.choice([1, rng.uniform(1, 2.5)]))
    inside += smooth_noise(rng, (side, side), side / 4, side / 4) * rng.choice([0, 0.1])
    return np.vstack([planes, np.clip(inside * side / 2, 0, 1)[None]], dtype=np.float32)


def _expose(
    frame: np.ndarray,
    layer: np.ndarray,
    place: np.ndarray,
    step: np.ndarray,
    turn: float,
    blur: float,
) -> None:
    """Lay premultiplied planes over a frame, turned about their middle and smeared along `step`."""
    middle, reach = layer.shape[1] / 2, int(layer.shape[1] * 0.7 + np.abs(step).max() + 6)
    left, top = np.maximum(place.astype(int) - reach, 0)
    part = frame[:, top : max(0, int(place[1]) + reach), left : max(0, int(place[0]) + reach)]
    if not part.size:
        return
    seen = np.zeros((len(layer), *part.shape[1:]), np.float32)
    for instant in np.linspace(0, 1, _EXPOSURES):
        view = cv2.getRotationMatrix2D((middle, middle), turn, 1)
        view[:, 2] += place + step * instant - middle - (left, top)
        for plane, total in zip(layer, seen, strict=True):
            total += cv2.warpAffine(plane, view, part.shape[:0:-1]) / _EXPOSURES
    seen = each_plane(seen, lambda plane: softened(plane, blur + np.hypot(*step) / 12))
    part += seen[:-1] - seen[-1] * part


def limbs(rng: Rng, scene: np.ndarray, photograph: Photograph) -> None:
    """Jointed bars that swing like legs or turn like blades, and posts that rush past."""
    size, texture = scene.shape[2:], photograph()
    fabric = each_plane(texture, lambda p: cv2.resize(p, size[::-1], interpolation=cv2.INTER_AREA))
    paint(fabric, np.full(size, rng.uniform(0.4, 1), np.float32), any_colour(rng))
    count, width = int(rng.integers(2, 7)), log_uniform(rng, 2, 22)
    posts, turning = rng.random() < 0.35, rng.random() < 0.3
    drift = np.array([log_uniform(rng, 3, 45) * rng.choice([-1, 1]), 0]) * (1 if posts else 0.15)
    roots = rng.random((count, 2)) * size[::-1] * (1 + posts, 1)
    length = rng.uniform(15, 60, (count, 1)) * (2.5 if posts else 1)
    rest = rng.normal(np.pi / 2, 0.02 if posts else 1, count)
    phase, pace = rng.uniform(0, 7, count), log_uniform(rng, 0.15, 1.1)
    exposed, blur = shutter(rng), log_uniform(rng, 0.4, 1.3)
    widths = np.repeat([width, width * (1 if posts else 0.7)], count)
    for time, frame in enumerate(scene):
        opacity = np.zeros(size, np.float32)
        for now in time - len(scene) / 2 + np.linspace(0, exposed, _EXPOSURES):
            swing = 0 if posts else pace * now / 2 if turning else 0.8 * np.sin(phase + pace * now)
            joints = [roots + drift * now]
            for angle in rest + swing, rest + swing * (1 if turning else 1.8):
                joints.append(joints[-1] + length * np.c_[np.cos(angle), np.sin(angle)])
            opacity += strokes(
                size, np.vstack(joints[:2]), np.vstack(joints[1:]), widths, np.ones(2 * count)
            )
        moved = np.roll(fabric, int(drift[0] * time), 2)
        frame += softened(opacity / _EXPOSURES, blur) * (moved - frame)


def vehicle(rng: Rng, scene: np.ndarray, photograph: Photograph) -> None:
    """The side of a carriage that passes close by: thick pillars, with windows between them."""
    count, _, height, width = scene.shape
    speed = log_uniform(rng, 6, 70)
    length = width + int(speed * (count + 1))
    side = each_plane(photograph(), lambda plane: cv2.resize(plane, (length, height)))
    paint(side, np.full((height, length), rng.uniform(0.4, 1), np.float32), any_colour(rng))
    side = np.vstack([side, np.ones_like(side[:1])])
    top, bottom = (int(height * rng.uniform(*span)) for span in ((0, 0.3), (0.55, 1.1)))
    glass, pillar, left = rng.choice([0, 0.4, 1]), int(log_uniform(rng, 5, 40)), 0
    while (right := left + int(log_uniform(rng, 15, 160))) < length:
        side[-1, top:bottom, left:right] = glass
        left = right + pillar
        trim = side[:-1, top:bottom, right:left]
        paint(trim, np.full(trim.shape[1:], rng.random(), np.float32), shade(rng, rng.random()))
    side[:-1] *= side[-1]
    smear, softness = 1 + int(speed * shutter(rng)), log_uniform(rng, 0.4, 2)
    side = each_plane(side, lambda plane: softened(cv2.blur(plane, (smear, 1)), softness))
    for time, frame in enumerate(scene[:: rng.choice([-1, 1])]):
        seen = side[..., int(speed * time) :][..., :width]
        frame += seen[:-1] - seen[-1] * frame


def ropes(rng: Rng, scene: np.ndarray) -> None:
    """Long, thin lines that sway or whip about."""
    size, along = scene.shape[2:], np.linspace(0, 1, 25)[:, None]
    for _ in range(rng.integers(1, 4)):
        start, angle = rng.random(2) * size[::-1], rng.normal(np.pi / 2, rng.choice([0.05, 2]))
        axis = np.array([np.cos(angle), np.sin(angle)])
        line = start + (along - 0.5) * axis * log_uniform(rng, 60, 400)
        sway, pace, waves = log_uniform(rng, 2, 30), log_uniform(rng, 0.15, 1.3), rng.uniform(1, 6)
        drift, blur = rng.normal(0, 3, 2), log_uniform(rng, 0.4, 1.2)
        widths, ink = np.full(24, log_uniform(rng, 0.7, 5)), np.full(24, rng.uniform(0.5, 1.2))
        colour = shade(rng, rng.choice([0.1, 0.9, rng.random()]), 0.05)
        for time, frame in enumerate(scene, -len(scene) // 2):
            points = (
                line
                + drift * time
                + axis[::-1] * (1, -1) * sway * np.sin(waves * along + pace * time)
            )
            paint(
                frame, softened(strokes(size, points[:-1], points[1:], widths, ink), blur), colour
            )
