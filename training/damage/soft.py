"""What copying does to a print: blur, lost resolution, noise and compression."""

from __future__ import annotations

import io
from dataclasses import replace

import cv2
import numpy as np

from ofr_sdk.training.damage.colours import each_plane
from ofr_sdk.training.damage.fields import Rng, log_uniform
from ofr_sdk.training.damage.film import Damaged, compressed

_FILTERS = cv2.INTER_AREA, cv2.INTER_CUBIC, cv2.INTER_LINEAR, cv2.INTER_LANCZOS4
# Each codec's option for quality, its range, and its other options.
_CODECS = {"libx264": ("crf", 16, 33, {"preset": "veryfast"}), "mpeg4": ("qmin", 2, 9, {})}


def blurred(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """A scene (T, C, H, W) through a soft lens, which is nearly round."""
    across = rng.uniform(0.4, 1.6)
    down = across * log_uniform(rng, 0.75, 1.33)
    return each_plane(scene, lambda plane: cv2.GaussianBlur(plane, (0, 0), across, None, down))


def copied(rng: Rng, clip: Damaged, video: bool) -> Damaged:
    """The clip's frames after a trip through a smaller picture, in JPEG or perhaps as `video`."""
    frames = clip.frames[:, None]
    if clip.chroma is not None:
        frames = np.hstack([frames, clip.chroma])
    size = frames.shape[:1:-1]
    factor = rng.uniform(0.4, 1) if rng.random() < 0.75 else 1
    small = [max(8, round(side * factor / 2) * 2) for side in size]
    there, back = _FILTERS[rng.integers(4)], _FILTERS[rng.integers(1, 4)]
    frames = each_plane(frames, lambda plane: cv2.resize(plane, small, interpolation=there))
    if rng.random() < 0.3:
        frames += rng.standard_normal(frames.shape, np.float32) * log_uniform(rng, 0.002, 0.02)
    if (draw := rng.random()) < 0.55 and video:
        frames[:, 0] = _through_video(rng, frames[:, 0])
    elif draw < 0.9:
        frames = compressed(frames, int(rng.integers(30, 92)))
    frames = each_plane(frames, lambda plane: cv2.resize(plane, size, interpolation=back))
    spread = np.ones((3, 3), np.uint8)  # the damage has blurred too
    masks = each_plane(clip.masks.view(np.uint8), lambda mask: cv2.dilate(mask, spread)) > 0
    masks[:, 1] &= ~masks[:, 0]
    chroma = None if clip.chroma is None else frames[:, 1:]
    return replace(clip, frames=frames[:, 0], masks=masks, chroma=chroma)


def _through_video(rng: Rng, frames: np.ndarray) -> np.ndarray:
    import av

    codec = "libx264" if rng.random() < 0.75 else "mpeg4"
    option, best, worst, others = _CODECS[codec]
    options = {option: str(rng.integers(best, worst + 1)), "threads": "1"} | others
    file, height = io.BytesIO(), frames.shape[1]
    coded = np.clip(frames * 219 + 16.5, 0, 255).astype(np.uint8)
    coded = np.pad(coded, [(0, 0), (0, height // 2), (0, 0)], constant_values=128)
    with av.open(file, "w", "nut") as container:
        stream = container.add_stream(codec, 24, options, width=frames.shape[2], height=height)
        assert isinstance(stream, av.VideoStream)
        for frame in (*(av.VideoFrame.from_ndarray(f, "yuv420p") for f in coded), None):
            container.mux(stream.encode(frame))
    file.seek(0)
    with av.open(file, "r") as container:
        decoded = [frame.to_ndarray()[:height] for frame in container.decode(video=0)]
    return (np.array(decoded, np.float32) - 16) / 219
