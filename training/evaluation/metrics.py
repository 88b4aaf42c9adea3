"""Scores of restored luma against the truth, with black at 0 and white at 1."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ofr_sdk.errors import FrameError

CAP_DB = 100.0
"""Identical pictures score this, so that means and JSON stay finite."""
_WINDOW = 11


def psnr(mean_square: float) -> float:
    return -10 * math.log10(max(mean_square, 10 ** (-CAP_DB / 10)))


def ssim(picture: np.ndarray, truth: np.ndarray) -> float:
    """Wang et al. (2004): an 11x11 Gaussian window of sigma 1.5, wherever it fits whole."""
    if min(picture.shape) < _WINDOW:
        raise FrameError(f"SSIM needs {_WINDOW} pixels a side, found {picture.shape}")
    x, y, rim = picture.astype(np.float64), truth.astype(np.float64), _WINDOW // 2
    mean_x, mean_y, squares, product = (
        cv2.GaussianBlur(plane, (_WINDOW, _WINDOW), 1.5)[rim:-rim, rim:-rim]
        for plane in (x, y, x * x + y * y, x * y)
    )
    both, each = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * both + 0.01**2) / (each + 0.01**2)
    structure = (2 * (product - both) + 0.03**2) / (squares - each + 0.03**2)
    return float((luminance * structure).mean())


class ClipScore:
    """Takes a clip frame by frame, and keeps no frames."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, float, float]] = []

    def add(self, picture: np.ndarray, truth: np.ndarray) -> None:
        if picture.shape != truth.shape:
            sizes = ["x".join(map(str, plane.shape[::-1])) for plane in (picture, truth)]
            raise FrameError(f"the frame is {sizes[0]} and its truth {sizes[1]}")
        error = picture.astype(np.float64) - truth
        self._rows.append((psnr(np.mean(error**2)), ssim(picture, truth), error.mean()))

    def result(self) -> dict[str, float]:
        """PSNR and SSIM are means over frames, as in the papers.

        Flicker is the spread of the mean error's change from frame to frame, in 255ths of white.
        """
        decibels, similarity, bias = np.array(self._rows).T
        jitter = float(np.diff(bias).std()) if len(bias) > 1 else 0.0
        return {
            "psnr": float(decibels.mean()),
            "ssim": float(similarity.mean()),
            "flicker": 255 * jitter,
        }
