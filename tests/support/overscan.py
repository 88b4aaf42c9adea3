"""Pictures as scans bring them: between bars, or on a strip of 35 mm film."""

import cv2
import numpy as np

PITCH = 19.0  # millimetres from one frame to the next
PICTURE = 8.0, 1.5, 22.0, 16.0  # an Academy aperture: x, y, width and height


def barred(frames, left=0, right=0, top=0, bottom=0, level=0.0):
    """The (T, H, W) frames between even bars, and the picture's x, y, width and height."""
    padded = np.pad(frames, ((0, 0), (top, bottom), (left, right)), constant_values=level)
    return padded, (left, top, frames.shape[2], frames.shape[1])


def strip(frames, track="area", overscan=3.0, margins=(0.0, 35.0), base=0.04, seed=0):
    """The frames on a print, and the picture's box.

    It has perforations, edge print, a sound track of variable "area" or "density" (or None), and
    `overscan` millimetres of the frames above and below. The scan spans `margins` of its width.
    """
    rng, scale = np.random.default_rng(seed), frames.shape[2] / PICTURE[2]

    def px(millimetres):
        return round(millimetres * scale)

    count, (height, width), pitch = len(frames), frames.shape[1:], px(PITCH)
    left, top = px(PICTURE[0]), (pitch - height) // 2
    film = np.full(((count + 2) * pitch, px(35)), base, np.float32)
    for index, frame in enumerate([frames[0], *frames, frames[-1]]):
        y = index * pitch
        film[y + top : y + top + height, left : left + width] = base + (1 - base) * frame
        for hole in range(4):
            for x in (2.0, 30.3):
                row = y + px(1.4) + hole * pitch // 4
                film[row : row + px(2), px(x) : px(x + 2.7)] = 1
    words = np.zeros((px(1.8), len(film)), np.uint8)
    cv2.putText(words, "SAFETY FILM  27  " * count, (0, px(1.5)), 0, scale / 18, 255)
    film[:, : px(1.8)] += words.T / 255 * 0.6
    sound = cv2.GaussianBlur(rng.normal(size=(len(film), 1)), (1, 0), sigmaX=0, sigmaY=1.5)
    sound = np.clip(0.5 + 0.2 * sound / sound.std(), 0.05, 1)
    across = np.abs(np.linspace(-1, 1, px(7.3) - px(5.3)))
    if track:
        film[:, px(5.3) : px(7.3)] += 0.8 * (across < sound if track == "area" else sound)
    film += rng.normal(0, 0.008, film.shape)
    extra, first = px(overscan), px(margins[0])
    scans = [
        film[index * pitch - extra : (index + 1) * pitch + extra, first : px(margins[1])]
        for index in range(1, count + 1)
    ]
    return np.stack(scans).clip(0, 1), (left - first, top + extra, width, height)
