"""Clean training clips: cut from footage, or animated from photographs."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ofr_sdk.training.damage.fields import Rng, drifting, log_uniform, smooth_noise

Shape = tuple[int, int, int]


def draw_scene(
    rng: Rng, clips: Sequence[np.ndarray], stills: Sequence[np.ndarray], shape: Shape
) -> np.ndarray:
    """A float32 (T, H, W) clip in 0..1, from uint8 (T, H, W) clips and (H, W) stills."""
    if rng.random() < 0.07:
        scene = _card(rng, shape)
    elif clips and (not stills or rng.random() < 0.58):
        scene = _cut(rng, clips[int(rng.integers(len(clips)))], shape)
    else:
        scene = _animate(rng, stills[int(rng.integers(len(stills)))], shape)
        if rng.random() < 0.5:
            _add_foreground(rng, scene, stills[int(rng.integers(len(stills)))])
    if rng.random() < 0.03:
        _add_small_movers(rng, scene)
    if rng.random() < 0.04:
        _add_counters(rng, scene)
    scene = np.clip(scene, 0, 1) ** log_uniform(rng, 0.7, 1.4)
    scene = np.clip((scene - 0.5) * rng.uniform(0.7, 1.25) + rng.uniform(0.42, 0.58), 0, 1)
    if rng.random() < 0.12:  # a fade, or its start or end
        times = np.arange(shape[0], dtype=np.float32)[:, None, None] - shape[0] / 2
        scene *= np.clip(rng.uniform(0.25, 1.1) + times * log_uniform(rng, 0.015, 0.1), 0, 1)
    return scene


def _cut(rng: Rng, clip: np.ndarray, shape: Shape) -> np.ndarray:
    count, height, width = shape
    stride = int(min(rng.choice([1, 1, 1, 2, 2, 3]), max(1, (len(clip) - 1) // count)))
    times = rng.integers(max(1, len(clip) - stride * (count - 1))) + stride * np.arange(count)
    period = max(1, 2 * len(clip) - 2)  # a short clip plays to and fro
    times = np.minimum(times % period, -times % period)
    zoom = min(rng.choice([1, rng.uniform(1, 1.8)]), clip.shape[1] / height, clip.shape[2] / width)
    rows, columns = int(height * zoom), int(width * zoom)
    top, left = rng.integers(clip.shape[1] - rows + 1), rng.integers(clip.shape[2] - columns + 1)
    window = clip[times, top : top + rows, left : left + columns].astype(np.float32) / 255
    if rng.random() < 0.5:
        window = window[..., ::-1]
    return np.stack([cv2.resize(f, (width, height), interpolation=cv2.INTER_AREA) for f in window])


def _views(rng: Rng, picture: np.ndarray, shape: Shape) -> np.ndarray:
    """A picture filmed by a camera that stands, drifts or pans."""
    count, height, width = shape
    speed = 0.0 if rng.random() < 0.3 else log_uniform(rng, 0.1, 12)
    velocity = drifting(rng.normal(0, speed, (count, 4)), rng.uniform(0.7, 1)) * [1, 0.5, 1, 1]
    path = velocity.cumsum(0) - velocity.sum(0) / 2
    middle = np.array([width, height]) / 2
    centre = picture.shape[::-1] * rng.uniform(0.3, 0.7, 2)
    zoom = rng.uniform(0.9, 1.25)
    frames = []
    for x, y, turn, closer in path:
        view = cv2.getRotationMatrix2D(tuple(middle), 0.04 * turn, zoom * np.exp(0.001 * closer))
        view[:, 2] += centre - middle + (x, y)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        frames.append(
            cv2.warpAffine(
                picture, view, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT
            )
        )
    return np.stack(frames)


def _animate(rng: Rng, still: np.ndarray, shape: Shape) -> np.ndarray:
    picture = still.astype(np.float32) / 255
    if rng.random() < 0.6:
        for _ in range(rng.integers(2, 5)):
            opacity = _thin_things(rng, still.shape) * min(1, rng.uniform(0.3, 1.5))
            picture += opacity * (rng.choice([0.1, 0.9, rng.random()]).item() - picture)
    return _views(rng, picture, shape)


def _card(rng: Rng, shape: Shape) -> np.ndarray:
    """Lines and lettering that stand still on a plain ground, as on a title or against the sky."""
    size = shape[1:]
    picture = np.float32(rng.random()) + smooth_noise(rng, size, 150, 150) * rng.choice([0, 0.03])
    for _ in range(rng.integers(1, 3)):
        picture += _thin_things(rng, size) * (rng.random() - picture)
    return np.repeat(picture[None], shape[0], 0).astype(np.float32)


def _thin_things(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    """The opacity of poles, wires or lettering, which resemble damage and must stay."""
    canvas = np.zeros(shape, np.uint8)
    lettering = rng.random() < 0.15
    for _ in range(rng.integers(2, 8)):
        middle = rng.random(2) * shape[::-1]
        angle = rng.normal(np.pi / 2, rng.choice([0, 0.02, 0.05, 0.15, 2]))
        reach = log_uniform(rng, 20, 200) * np.array([np.cos(angle), np.sin(angle)])
        start, end = (tuple(map(int, middle + side * reach)) for side in (-1, 1))
        if lettering:
            text = "".join(map(chr, rng.integers(33, 123, 20)))
            cv2.putText(canvas, text, start, 0, rng.uniform(0.4, 1.2), 255, 1, cv2.LINE_AA)
        else:
            style = cv2.LINE_AA if rng.random() < 0.7 else cv2.LINE_8
            cv2.line(canvas, start, end, 255, int(rng.choice([1, 1, 1, 2, 3])), style)
    return cv2.GaussianBlur(canvas.astype(np.float32) / 255, (7, 7), log_uniform(rng, 0.2, 1.3))


def _add_foreground(rng: Rng, scene: np.ndarray, still: np.ndarray) -> None:
    """Shapes that move on their own, and so cover and uncover the background."""
    height, width = still.shape
    sizes = log_uniform(rng, 15, 150), log_uniform(rng, 10, 100)
    outline = smooth_noise(rng, (height, width), *sizes) - rng.uniform(0.3, 1)
    layer = np.dstack([still.astype(np.float32) / 255, np.clip(outline * min(sizes) / 2, 0, 1)])
    seed = rng.integers(2**32)
    picture, opacity = (
        _views(np.random.default_rng(seed), plane, scene.shape) for plane in cv2.split(layer)
    )
    scene += np.clip(opacity, 0, 1) * (picture - scene)


def _add_small_movers(rng: Rng, scene: np.ndarray) -> None:
    """Balls and birds: too small and quick for the flow, but unlike dust, in every frame."""
    for _ in range(rng.integers(1, 5)):
        middle, velocity = rng.random(2) * scene.shape[:0:-1], rng.normal(0, 6, 2)
        radius, tone = int(rng.integers(2, 8)), rng.choice([0.0, 1.0, rng.random()])
        for time, frame in enumerate(scene, -len(scene) // 2):
            x, y = middle + time * velocity
            cv2.circle(frame, (int(x), int(y)), radius, float(tone), -1)


def _add_counters(rng: Rng, scene: np.ndarray) -> None:
    """Burnt-in timecodes and frame numbers, whose last digit is new in every frame."""
    _, height, width = scene.shape
    for top in range(int(rng.integers(20)), height, int(rng.integers(35, 70))):
        size, font, bold = log_uniform(rng, 0.3, 1.0), int(rng.integers(3)), int(rng.integers(1, 3))
        number, digits, left = rng.integers(10**5), rng.integers(2, 6), int(rng.integers(width))
        (across, down), _ = cv2.getTextSize("0" * digits, font, size, bold)
        left, ink = max(0, left - across), rng.choice([1.0, 0.0, rng.random()], p=[0.6, 0.2, 0.2])
        box = scene[:, max(0, top - 3) : top + down + 3, max(0, left - 3) : left + across + 3]
        box += rng.choice([0, 0.6, 1]) * (float(ink < 0.4) - box)
        for time, frame in enumerate(scene):
            canvas, text = np.zeros(frame.shape, np.uint8), f"{number + time:06}"[-digits:]
            cv2.putText(canvas, text, (left, top + down), font, size, 255, bold, cv2.LINE_AA)
            frame += canvas / np.float32(255) * (np.float32(ink) - frame)
