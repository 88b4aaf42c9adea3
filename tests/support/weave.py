"""Shots with a known camera path and known gate weave, and how much of the weave a result keeps."""

import cv2
import numpy as np
from skimage import data
from support.shots import dirty

PATHS = {
    "still": lambda t: (0 * t, 0 * t),
    "pan": lambda t: (1.5 * t, 0.3 * t),
    "ease": lambda t: (40 * (1 + np.tanh((t - t.mean()) / 14)), 0 * t),
    "sway": lambda t: (25 * np.sin(t / 15), 10 * np.cos(t / 20)),
}


def weave(count, amount=1.6, turn=0.001, memory=0.3, seed=0):
    """(count, 3): x and y in pixels, and a turn in radians."""
    poses = np.random.default_rng(seed).normal(size=(count, 3))
    for t in range(1, count):
        poses[t] = memory * poses[t - 1] + (1 - memory**2) ** 0.5 * poses[t]
    return poses * [amount, amount, turn]


def moved(picture, pose, size=None, corner=(0, 0)):
    """The part of a picture at `corner`, shifted and turned about its centre."""
    height, width = size or picture.shape[:2]
    view = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), np.degrees(pose[2]), 1)
    view[:, 2] += np.subtract(corner, view[:, :2] @ pose[:2])
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, view, (width, height), None, flags, cv2.BORDER_REFLECT)


def _photographed(name, scale):
    """One of scikit-image's photographs, with a lens's softness."""
    picture = cv2.resize(np.float32(getattr(data, name)()), None, fx=scale, fy=scale)
    return cv2.GaussianBlur(picture, (0, 0), 0.7) / 320 + 0.1


def filmed(poses, path="pan", size=(240, 320), subject=0.3, photo="camera", damaged=True):
    """(T, H, W) frames with these poses. A subject that covers a share of them walks across."""
    height, width = size
    scene, coat = (
        _photographed(name, scale)
        for name, scale in ((photo, width / 300), ("gravel", width / 400))
    )
    t = np.arange(len(poses), dtype=float)
    y, x = np.mgrid[: len(coat), : coat.shape[1]] - len(coat) / 2
    radius = (subject * height * width / np.pi) ** 0.5
    shape = np.clip(radius - np.hypot(1.2 * x, y / 1.2), 0, 1).astype(np.float32)
    walks = np.stack([np.linspace(0.2, -0.2, len(t)) * width, 3 * np.sin(t / 2.2)], 1)
    walks += (len(coat) - np.array([width, height])) / 2
    corners = np.stack(PATHS[path](t), 1) + np.array([0.15 * width, 0.3 * height])
    frames = []
    for pose, corner, walk in zip(poses, corners, walks, strict=True):
        frame = moved(scene, pose, size, corner)
        if subject:
            frame += moved(shape, pose, size, walk) * (moved(coat, pose, size, walk) - frame)
        frames.append(frame)
    frames = np.stack(frames)
    return dirty(frames, grain=0.015, specks=12, flicker=0.04)[0] if damaged else frames


def jitter_and_bend(errors):
    """The RMS of (T, 2) errors of place: what changes from frame to frame, and the slow rest.

    Jitter is measured so that white noise gives its own RMS. A constant error is neither.
    """
    jitter = np.sqrt((np.diff(errors, 2, axis=0) ** 2).sum(1).mean() / 6)
    slow = cv2.GaussianBlur(errors - errors.mean(0), (1, 0), sigmaX=0, sigmaY=2)
    return jitter, np.sqrt((slow**2).sum(1).mean())
