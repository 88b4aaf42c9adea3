"""Small things that come in numbers: snow, rain, sparks and drops."""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.training.damage.colours import FROM_RGB, any_colour, paint, shade
from ofr_sdk.training.damage.fields import Rng, drifting, log_uniform

_FINE = 2  # things are drawn this many times larger, and reduced


def strokes(
    size: tuple[int, ...], starts: np.ndarray, ends: np.ndarray, widths: np.ndarray, ink: np.ndarray
) -> np.ndarray:
    """An opacity map of round-ended lines, with (x, y) ends that need not be whole pixels."""
    canvas = np.zeros((size[0] * _FINE, size[1] * _FINE), np.uint8)
    seen = (np.maximum(starts, ends) > -8).all(1) & (np.minimum(starts, ends) < size[::-1]).all(1)
    seen &= ink > 0.01
    columns = (
        starts * _FINE * 4,
        ends * _FINE * 4,
        np.maximum(1, widths * _FINE),
        255 * ink.clip(0, 1),
    )
    rows = zip(*(column[seen].round().astype(int).tolist() for column in columns), strict=True)
    for start, end, width, level in rows:
        cv2.line(canvas, start, end, level, width, cv2.LINE_8, 2)
    return cv2.resize(canvas.astype(np.float32) / 255, size[::-1], interpolation=cv2.INTER_AREA)


def softened(opacity: np.ndarray, blur: float) -> np.ndarray:
    return cv2.GaussianBlur(opacity, (0, 0), blur)


def shutter(rng: Rng) -> float:
    """The share of a frame's time for which it is exposed."""
    return float(rng.choice([0.02, rng.uniform(0.05, 0.6), 0.5]))


def _falling(
    rng: Rng, scene: np.ndarray, count: int, speed: float, flutter: float, slant: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places and velocities (T, count, 2) in a common wind, and how near each thing is."""
    nearness = np.exp(rng.normal(0, rng.uniform(0, 0.45), count))
    angle = np.pi / 2 + rng.normal(0, slant)
    wind = speed * np.array([np.cos(angle), np.sin(angle)])
    own = drifting(rng.normal(0, flutter * speed, (len(scene), count, 2)), rng.uniform(0.8, 1))
    velocity = (wind + own) * nearness[:, None]
    room = np.array(scene.shape[:1:-1]) + 60
    return (rng.random((count, 2)) * room + velocity.cumsum(0)) % room - 30, velocity, nearness


def _number(rng: Rng, scene: np.ndarray, least: float, most: float) -> int:
    """Between these numbers for every 10,000 pixels."""
    return 1 + int(log_uniform(rng, least, most) * scene[0, 0].size / 1e4)


def snow(rng: Rng, scene: np.ndarray) -> None:
    """Flakes, hail, leaves or motes, in layers that are in and out of focus."""
    colour = shade(rng, rng.uniform(0.75, 1)) if rng.random() < 0.75 else any_colour(rng)
    speed, exposed = log_uniform(rng, 2, 25), shutter(rng)
    for _ in range(rng.integers(1, 3)):
        count = _number(rng, scene, 1, 30)
        places, velocity, near = _falling(rng, scene, count, speed, rng.uniform(0.05, 0.5), 0.7)
        widths, blur = near * log_uniform(rng, 1, 6), log_uniform(rng, 0.35, 1.8)
        ink = rng.uniform(0.5, 1.2) * rng.uniform(0.4, 1, count)
        for frame, place, step in zip(scene, places, velocity * exposed, strict=True):
            spread = (widths / (widths + np.hypot(*step.T))) ** 0.5
            opacity = strokes(frame.shape[1:], place, place + step, widths, ink * spread)
            paint(frame, softened(opacity, blur), colour)


def rain(rng: Rng, scene: np.ndarray) -> None:
    """Parallel streaks: faint and fast as filmed, or crisp as an artist draws them."""
    count, speed = _number(rng, scene, 2, 40), log_uniform(rng, 8, 70)
    places, velocity, near = _falling(rng, scene, count, speed, rng.uniform(0, 0.04), 0.15)
    colour = shade(rng, rng.uniform(0.7, 1), 0.04) if rng.random() < 0.85 else any_colour(rng)
    widths, blur = near * rng.uniform(0.5, 1.8), log_uniform(rng, 0.3, 0.9)
    ink = log_uniform(rng, 0.25, 1.2) * rng.uniform(0.4, 1, count)
    length = min(rng.uniform(0.2, 1), 30 / speed) * rng.uniform(0.6, 1, (count, 1))
    for frame, place, step in zip(scene, places, velocity * length, strict=True):
        opacity = strokes(frame.shape[1:], place, place + step, widths, ink)
        paint(frame, softened(opacity, blur), colour)


def sparks(rng: Rng, scene: np.ndarray) -> None:
    """Short-lived sparks or spray that fly out from a source, which may glow."""
    frames, size = len(scene), scene.shape[2:]
    count, speed = int(frames * log_uniform(rng, 1, 25)), log_uniform(rng, 3, 40)
    source = rng.random(2) * size[::-1] + rng.normal(0, 3, 2) * np.arange(frames)[:, None]
    angle = rng.uniform(0, 7) + rng.normal(0, rng.choice([0.4, 4]), count)
    velocity = np.c_[np.cos(angle), np.sin(angle)] * speed * rng.uniform(0.3, 1.5, (count, 1))
    born, life = rng.uniform(-4, frames, count), log_uniform(rng, 1.5, 8) * rng.random(count) + 0.7
    widths, ink = (
        log_uniform(rng, 0.8, 3.5) * rng.uniform(0.5, 1.4, count),
        rng.uniform(0.3, 2, count),
    )
    warmth = rng.choice([0, rng.random(), rng.random()])
    colour = (FROM_RGB @ (1.05 - warmth * np.array([0, 0.3, 0.7]))).astype(np.float32)
    gravity, exposed, blur = rng.uniform(0, 2), shutter(rng), log_uniform(rng, 0.4, 1.5)
    glow, heart = rng.choice([0, rng.uniform(0.3, 2)]), rng.choice([0, log_uniform(rng, 4, 40)])
    for time, frame in enumerate(scene):
        age = (time - born)[:, None]
        place = source[time] + velocity * age + np.array([0, gravity / 2]) * age**2
        alive = (age[:, 0] > 0) & (age[:, 0] < life)
        opacity = strokes(size, place, place + velocity * exposed, widths, ink * alive)
        if heart:
            starts, ends = source[time] + rng.normal(0, heart / 3, (2, 5, 2))
            opacity += softened(strokes(size, starts, ends, heart * rng.random(5), np.ones(5)), 2)
        opacity = softened(opacity, blur) + float(glow) * softened(opacity, 4)
        paint(frame, opacity.clip(0, 1), colour)


def drops(rng: Rng, scene: np.ndarray) -> None:
    """Water in the air or on glass: each drop bends the scene, and has a dark rim and a glint."""
    count = _number(rng, scene, 1, 14)
    speed = log_uniform(rng, 1, 25)
    places, velocity, near = _falling(rng, scene, count, speed, rng.uniform(0.1, 1), 2)
    widths, blur = near * log_uniform(rng, 2, 12), log_uniform(rng, 0.4, 1.6)
    born, life = rng.uniform(-8, len(scene), count), log_uniform(rng, 2, 30) * rng.random(count) + 1
    aside = rng.normal(0, 0.25, 2) * widths[:, None]
    dark, bright, exposed = rng.uniform(0.1, 0.7), rng.uniform(0.3, 1), shutter(rng) / 2
    for time, (frame, place) in enumerate(zip(scene, places, strict=True)):
        alive = ((time > born) & (time < born + life)) * rng.uniform(0.6, 1, count)
        end = place + velocity[time] * exposed
        wobble = widths * rng.uniform(0.8, 1.2, count)
        body = softened(strokes(frame.shape[1:], place, end, wobble, alive), blur)
        frame += body * (np.roll(frame, (9, 5), (1, 2)) * np.float32(1 - dark) - frame)
        glint = strokes(frame.shape[1:], place + aside, end + aside, wobble / 2, alive * bright)
        paint(frame, softened(glint, blur), np.array([1, 0, 0], np.float32))
