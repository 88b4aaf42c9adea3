"""Small shots for tests, from scikit-image's public-domain photographs."""

import cv2
import numpy as np
from skimage import data


def shot(frames, size=(96, 128), photo="camera", speed=1.0):
    """A clean float32 (T, H, W) pan."""
    picture = getattr(data, photo)().astype(np.float32) / 255
    picture = cv2.resize(picture, (320, 320), interpolation=cv2.INTER_AREA) * 0.8 + 0.1
    views = [np.float32([[1, 0, -70 - speed * t], [0, 1, -40]]) for t in range(frames)]
    border = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REFLECT}
    return np.stack([cv2.warpAffine(picture, view, size[::-1], **border) for view in views])


def dirty(clean, seed=0, grain=0.02, specks=3, flicker=0.0):
    """The clip with damage that does not come from the training simulator, and its specks."""
    rng = np.random.default_rng(seed)
    frames, masks = clean.copy(), np.zeros(clean.shape[:3], np.uint8)
    for frame, mask in zip(frames, masks, strict=True):
        frame *= 1 + rng.normal(0, flicker)
        for _ in range(specks):
            x, y = rng.integers(mask.shape[::-1])
            cv2.circle(mask, (int(x), int(y)), 3, 1, -1)
        frame[mask > 0] = 0.97
    frames += rng.normal(0, grain, frames.shape).astype(np.float32)
    return frames.clip(0, 1), masks > 0


def specked(photo):
    """A flickering, grainy shot with a speck in each frame, far from the last; and its truth."""
    clean = shot(10, (128, 160), photo)
    frames = dirty(clean, specks=0, flicker=0.03)[0]
    for t, frame in enumerate(frames):
        cv2.circle(frame, (14 + t * t * 37 % 132, 14 + t * 59 % 100), 3, (0.97,) * 3, -1)
    return frames, clean


def psnr(a, b):
    return -10 * np.log10(np.mean((np.float32(a) - np.float32(b)) ** 2) + 1e-12)


def restored(restorer, frames):
    return np.stack(list(restorer.process(list(frames))))
