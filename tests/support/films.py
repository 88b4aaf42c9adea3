"""Small damaged reels with known cuts, and restorers to run on them."""

import av
import cv2
import numpy as np

from ofr_sdk import Restorer

OFF = dict.fromkeys(("dirt", "scratch", "flicker", "grain"), 0)
OFF_FLAGS = [f"--{name}=0" for name in OFF]


def copier(threads=2):
    return Restorer(**OFF, threads=threads)


def reel(shots, size=(48, 64), seed=0):
    """uint8 grey frames: a slow pan for each length in `shots`, with flicker and a blot a frame."""
    rng, (height, width), frames = np.random.default_rng(seed), size, []
    for length in shots:
        scene = cv2.GaussianBlur(rng.normal(size=(height, width + length)), (0, 0), 1.5)
        scene = 140 + 25 * scene / scene.std()
        for step in range(length):
            frame = scene[:, step : step + width] * rng.uniform(0.96, 1.04) + rng.normal(0, 2, size)
            cv2.circle(frame, (int(rng.integers(width)), int(rng.integers(height))), 2, 10, -1)
            frames.append(frame.clip(0, 255).astype(np.uint8))
    return frames


def save(path, frames):
    """As grey FFV1 at 24 fps."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format="matroska") as container:
        stream = container.add_stream("ffv1", 24, options={"level": "3", "g": "1"})
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape, "gray"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
    return path


def load(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="gray") for frame in container.decode(video=0)])
