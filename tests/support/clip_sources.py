"""Sources of training clips. They are here so that a worker process can import them."""

import numpy as np
from support.shots import shot

from ofr_sdk.errors import MediaError
from ofr_sdk.training.damage.film import Damaged


def quick_pan(rng, shape):
    count, height, width = shape
    scene, speed = shot(1, size=(200, 240))[0], rng.integers(5, 11)
    frames = np.stack([scene[6 * t :, speed * t :][:height, :width] for t in range(count)])
    return Damaged(frames, frames, np.stack([frames > 0.5] * 2, 1))


def unreadable(rng, shape):
    raise MediaError("reel.mkv: not a readable video")
