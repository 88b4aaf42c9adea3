"""A damaged film made from nothing, for the demo and the benchmarks. It needs no torch.

The photograph is NASA's public-domain portrait of Eileen Collins, as scikit-image gives it.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ofr_sdk.training.damage.film import FilmDamage, simulate

_DAMAGE = FilmDamage(
    dust=1, blotches=1, scratches=1, streaks=0, flicker=1, grain=1, soft_focus=0, compression=0
)
_SEED = 1
_CHUNK = 24  # frames that share their scratches


def damaged_film(count: int, size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Grey float32 frames in 0..1 of this height and width: one shot, with a drifting camera."""
    data = np.fromfile(Path(__file__).with_suffix(".jpg"), np.uint8)
    photo = np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE), np.float32) / 255
    for start in range(0, count, _CHUNK):
        clean = np.stack([_view(photo, t, size) for t in range(start, min(start + _CHUNK, count))])
        yield from simulate(clean, np.random.default_rng(_SEED), _DAMAGE).frames.clip(0, 1)


def _view(photo: np.ndarray, time: int, size: tuple[int, int]) -> np.ndarray:
    scale = min(460 / size[1], 400 / size[0])
    x, y = 26 + 24 * np.sin(time / 16), 10 + 8 * np.sin(time / 23)
    return cv2.warpAffine(
        photo,
        np.array([[scale, 0, x], [0, scale, y]]),
        size[::-1],
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
    )
