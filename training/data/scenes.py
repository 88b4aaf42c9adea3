"""Clean training clips: cut from footage, or animated from photographs.

A scene is float32 (T, C, H, W): luma in 0..1, and if C is 3, Cb and Cr about 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis import flow
from ofr_sdk.training.damage.colours import any_colour, each_plane, paint, shade
from ofr_sdk.training.damage.fields import Rng, drifting, log_uniform, smooth_noise
from ofr_sdk.training.data.lookalikes import add_lookalikes

Shape = tuple[int, int, int]
_TRIALS, _GLANCE = 6, (64, 64)  # cuts from which a lively one is chosen, and their size meanwhile


class Stored(NamedTuple):
    """A clip, or a photograph as a clip of one frame, in uint8."""

    luma: np.ndarray
    chroma: np.ndarray
    """(T, 2, H/2, W/2), with grey at 128."""

    def window(
        self, times: Sequence[int], box: Sequence[int], size: Sequence[int], channels: int
    ) -> np.ndarray:
        """A scene of this height and width, from the box (top, left, rows, columns)."""
        top, left, rows, columns = box

        def sized(planes: np.ndarray, step: int) -> np.ndarray:
            down = slice(top // step, -(-(top + rows) // step))
            across = slice(left // step, -(-(left + columns) // step))
            kind = cv2.INTER_AREA if rows > step * size[0] else cv2.INTER_LINEAR
            part = planes[times, :, down, across].astype(np.float32) / 255
            return each_plane(part, lambda p: cv2.resize(p, tuple(size[::-1]), interpolation=kind))

        luma = sized(self.luma[:, None], 1)
        return luma if channels == 1 else np.hstack([luma, sized(self.chroma, 2) - 128 / 255])


class _Cut(NamedTuple):
    """Some frames of a clip, and a box in them, as `Stored.window` takes them."""

    clip: Stored
    times: list[int]
    box: tuple[int, int, int, int]


def draw_scene(
    rng: Rng,
    clips: Sequence[Stored],
    stills: Sequence[Stored],
    shape: Shape,
    channels: int = 1,
    lookalikes: float = 0.0,
    lively: float = 0.0,
) -> np.ndarray:
    """A scene at a random speed, zoom and tone. `lookalikes` and `lively` are as in `Data`."""

    def photograph() -> np.ndarray:
        source = stills or clips
        return _part(rng, source[int(rng.integers(len(source)))], shape, channels)

    if lively and clips and rng.random() < lively:
        scene = _liveliest(rng, clips, shape, channels)
    elif rng.random() < 0.07:
        scene = _card(rng, shape, channels)
    elif clips and (not stills or rng.random() < 0.68):
        scene = _shown(rng, _cut(rng, clips[int(rng.integers(len(clips)))], shape), shape, channels)
    else:
        scene = _animate(rng, photograph(), shape)
        if rng.random() < 0.5:
            _add_foreground(rng, scene, photograph())
    if rng.random() < lookalikes:
        scene = add_lookalikes(rng, scene, photograph)
    if rng.random() < 0.04:
        _add_counters(rng, scene)
    luma = scene[:, 0]
    luma[...] = np.clip(luma, 0, 1) ** log_uniform(rng, 0.7, 1.4)
    # A log scan has about half the contrast of video.
    contrast = rng.uniform(0.7, 1.25) if rng.random() < 0.9 else rng.uniform(0.4, 0.7)
    luma[...] = np.clip((luma - 0.5) * contrast + rng.uniform(0.42, 0.58), 0, 1)
    scene[:, 1:] *= contrast
    if rng.random() < 0.12:  # a fade, or its start or end
        times = np.arange(shape[0], dtype=np.float32)[:, None, None, None] - shape[0] / 2
        scene *= np.clip(rng.uniform(0.25, 1.1) + times * log_uniform(rng, 0.015, 0.1), 0, 1)
    return scene


def _liveliest(rng: Rng, clips: Sequence[Stored], shape: Shape, channels: int) -> np.ndarray:
    """Of several cuts, the one whose motion the flow explains worst, as with limbs and wheels."""

    def unexplained(cut: _Cut) -> float:
        middle = len(cut.times) // 2
        times = [cut.times[(middle + lag) % len(cut.times)] for lag in (0, -1, 1)]
        own, *others = cut.clip.window(times, cut.box, _GLANCE, 1)[:, 0]
        before, after = (flow.warp(other, flow.search(own, other, 6, 0)) for other in others)
        return float(np.minimum(np.abs(before - own), np.abs(after - own)).clip(0.02, 0.15).mean())

    cuts = [_cut(rng, clips[int(rng.integers(len(clips)))], shape) for _ in range(_TRIALS)]
    return _shown(rng, max(cuts, key=unexplained), shape, channels)


def _cut(rng: Rng, clip: Stored, shape: Shape) -> _Cut:
    (count, height, width), (length, down, across) = shape, clip.luma.shape
    stride = int(min(rng.choice([1, 1, 1, 2, 2, 3]), max(1, (length - 1) // count)))
    times = rng.integers(max(1, length - stride * (count - 1))) + stride * np.arange(count)
    period = max(1, 2 * length - 2)  # a short clip plays to and fro
    times = np.minimum(times % period, -times % period)
    zoom = min(
        rng.choice([1, rng.uniform(1, 2.2), rng.uniform(1, 2.2)]), down / height, across / width
    )
    rows, columns = int(height * zoom), int(width * zoom)
    top, left = (int(rng.integers(room + 1)) // 2 * 2 for room in (down - rows, across - columns))
    return _Cut(clip, times.tolist(), (top, left, rows, columns))


def _shown(rng: Rng, cut: _Cut, shape: Shape, channels: int) -> np.ndarray:
    scene = cut.clip.window(cut.times, cut.box, shape[1:], channels)
    return scene[..., ::-1].copy() if rng.random() < 0.5 else scene


def _part(rng: Rng, still: Stored, shape: Shape, channels: int) -> np.ndarray:
    """(C, h, w): enough of a photograph for a camera to move over."""
    sides = np.minimum(still.luma.shape[1:], 2 * np.array(shape[1:]) + 64)
    corner = rng.integers(still.luma.shape[1:] - sides + 1) // 2 * 2
    return still.window([0], (*corner, *sides), sides.tolist(), channels)[0]


def _views(rng: Rng, picture: np.ndarray, shape: Shape) -> np.ndarray:
    """Planes (C, h, w), filmed by a camera that stands, drifts or pans."""
    count, height, width = shape
    speed = 0.0 if rng.random() < 0.3 else log_uniform(rng, 0.1, 12)
    velocity = drifting(rng.normal(0, speed, (count, 4)), rng.uniform(0.7, 1)) * [1, 0.5, 1, 1]
    path = velocity.cumsum(0) - velocity.sum(0) / 2
    middle = np.array([width, height]) / 2
    centre = picture.shape[:0:-1] * rng.uniform(0.3, 0.7, 2)
    zoom = rng.uniform(0.9, 1.25)
    frames = np.empty((count, len(picture), height, width), np.float32)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    for frame, (x, y, turn, closer) in zip(frames, path, strict=True):
        view = cv2.getRotationMatrix2D(tuple(middle), 0.04 * turn, zoom * np.exp(0.001 * closer))
        view[:, 2] += centre - middle + (x, y)
        for plane, target in zip(picture, frame, strict=True):
            cv2.warpAffine(plane, view, (width, height), target, flags, cv2.BORDER_REFLECT)
    return frames


def _animate(rng: Rng, picture: np.ndarray, shape: Shape) -> np.ndarray:
    if rng.random() < 0.6:
        for _ in range(rng.integers(1, 4)):
            opacity = _thin_things(rng, picture.shape[1:]) * min(1, rng.uniform(0.3, 1.5))
            paint(picture, opacity, shade(rng, rng.choice([0.1, 0.9, rng.random()])))
    return _views(rng, picture, shape)


def _card(rng: Rng, shape: Shape, channels: int) -> np.ndarray:
    """Lines and lettering that stand still on a plain ground, as on a title or against the sky."""
    size = shape[1:]
    picture = np.zeros((channels, *size), np.float32)
    paint(picture, np.ones(size, np.float32), shade(rng, rng.random()))
    picture[0] += smooth_noise(rng, size, 150, 150) * float(rng.choice([0, 0.03]))
    for _ in range(rng.integers(1, 3)):
        paint(picture, _thin_things(rng, size), any_colour(rng))
    return np.repeat(picture[None], shape[0], 0)


def _thin_things(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    """The opacity of poles, wires or lettering, which resemble damage and must stay."""
    canvas = np.zeros(shape, np.uint8)
    lettering = rng.random() < 0.15
    for _ in range(rng.integers(2, 8)):
        middle = rng.random(2) * shape[::-1]
        angle = rng.normal(np.pi / 2, rng.choice([0, 0.02, 0.05, 0.15, 2]))
        reach = log_uniform(rng, 20, 170) * np.array([np.cos(angle), np.sin(angle)])
        start, end = (tuple(map(int, middle + side * reach)) for side in (-1, 1))
        if lettering:
            text = "".join(map(chr, rng.integers(33, 123, 20)))
            cv2.putText(canvas, text, start, 0, rng.uniform(0.4, 1.2), 255, 1, cv2.LINE_AA)
        else:
            style = cv2.LINE_AA if rng.random() < 0.7 else cv2.LINE_8
            cv2.line(canvas, start, end, 255, int(rng.choice([1, 1, 1, 2, 3, 5])), style)
    return cv2.GaussianBlur(canvas.astype(np.float32) / 255, (7, 7), log_uniform(rng, 0.2, 1.3))


def _add_foreground(rng: Rng, scene: np.ndarray, picture: np.ndarray) -> None:
    """Shapes that move on their own, and so cover and uncover the background."""
    _, height, width = picture.shape
    sizes = log_uniform(rng, 15, 150), log_uniform(rng, 10, 100)
    outline = smooth_noise(rng, (height, width), *sizes) - rng.uniform(0.3, 1)
    layer = np.vstack([picture, np.clip(outline * min(sizes) / 2, 0, 1)[None]])
    seen = _views(rng, layer, (len(scene), scene.shape[2], scene.shape[3]))
    scene += np.clip(seen[:, -1:], 0, 1) * (seen[:, :-1] - scene)


def _add_counters(rng: Rng, scene: np.ndarray) -> None:
    """Burnt-in timecodes and frame numbers, whose last digit is new in every frame."""
    height, width = scene.shape[2:]
    for top in range(int(rng.integers(20)), height, int(rng.integers(35, 70))):
        size, font, bold = log_uniform(rng, 0.3, 1.0), int(rng.integers(3)), int(rng.integers(1, 3))
        number, digits, left = rng.integers(10**5), rng.integers(2, 6), int(rng.integers(width))
        (across, down), _ = cv2.getTextSize("0" * digits, font, size, bold)
        left, ink = max(0, left - across), rng.choice([1.0, 0.0, rng.random()], p=[0.6, 0.2, 0.2])
        box = scene[:, 0, max(0, top - 3) : top + down + 3, max(0, left - 3) : left + across + 3]
        box += rng.choice([0, 0.6, 1]) * (float(ink < 0.4) - box)
        for time, frame in enumerate(scene):
            canvas, text = np.zeros((height, width), np.uint8), f"{number + time:06}"[-digits:]
            cv2.putText(canvas, text, (left, top + down), font, size, 255, bold, cv2.LINE_AA)
            paint(frame, canvas / np.float32(255), np.array([ink, 0, 0], np.float32))
