"""Pictures for the eye: frames of any format as 8-bit BGR, and views of what changed."""

from __future__ import annotations

import av
import cv2
import numpy as np

from ofr_sdk.pictures.video import VideoPicture, coding_of, colour_views

DIFFERENCE_GAIN = 4
MASK_COLOUR = (90, 70, 255)
"""BGR."""
LEAST_CHANGE, ABOVE_GRAIN = 8, 5
"""To be shown as a repair, a change must exceed this many of 255, and this many median changes."""
SAMPLE_STEP = 4
LIGHT_STEP = 32
"""Pixels. A change that is even over a few such steps is the flicker correction's."""

# Cineon's convention: 10-bit codes of black and white, and the codes to a factor of ten in light.
LOG_BLACK, LOG_WHITE, LOG_DECADE = 95, 685, 300
SHOULDER = 0.7
"""The displayed level above which highlights are rolled off, so that none is clipped."""
DISPLAY_GAMMA = 2.2


def viewable(frame: av.VideoFrame) -> np.ndarray:
    """A frame as (H, W, 3) 8-bit BGR."""
    coding = coding_of(frame)
    if coding.family == "yuv" or not coding.bits:
        rgb = VideoPicture(frame, borrow=True).rgb()
        planes = [cv2.convertScaleAbs(plane, alpha=255) for plane in rgb]
    else:
        black, span = coding.levels(0)
        scale, offset = 255 / span / 2**coding.shift, -255 * black / span
        native = (np.ascontiguousarray(v, v.dtype.newbyteorder("=")) for v in colour_views(frame))
        planes = [cv2.addWeighted(v, scale, v, 0, offset, dtype=cv2.CV_8U) for v in native]
    return cv2.merge(planes[::-1] if len(planes) == 3 else planes * 3)


def _log_curve() -> np.ndarray:
    light = 10 ** ((np.linspace(0, 1023, 256) - LOG_WHITE) / LOG_DECADE)
    black = 10 ** ((LOG_BLACK - LOG_WHITE) / LOG_DECADE)
    shown = np.maximum((light - black) / (1 - black), 0) ** (1 / DISPLAY_GAMMA)
    over, room = np.maximum(shown - SHOULDER, 0), 1 - SHOULDER
    return np.rint(255 * (shown - over + room * over / (room + over))).astype(np.uint8)


_LOG_CURVE = _log_curve()


def toned(picture: np.ndarray, log: bool) -> np.ndarray:
    """The picture, given the contrast of a print if it is a log scan."""
    return cv2.LUT(picture, _LOG_CURVE) if log else picture


def difference(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Mid-grey where nothing changed, and lighter where the restoration is lighter."""
    return cv2.addWeighted(after, DIFFERENCE_GAIN, before, -DIFFERENCE_GAIN, 128)


def changed_pixels(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(H, W) bool: what was repaired, as far as the two pictures tell.

    That is what changed by more than the flicker correction and the removal of grain explain.
    """
    old, new = (picture[::SAMPLE_STEP, ::SAMPLE_STEP].astype(float) for picture in (before, after))
    gain = (new.std() + 1) / (old.std() + 1)
    change = cv2.addWeighted(after, 1, before, -gain, 0, dtype=cv2.CV_32F)
    height, width = change.shape[:2]
    coarse = -(-width // LIGHT_STEP), -(-height // LIGHT_STEP)
    light = cv2.medianBlur(cv2.resize(change, coarse, interpolation=cv2.INTER_AREA), 5)
    local = cv2.absdiff(cv2.blur(change, (3, 3)), cv2.resize(light, (width, height)))
    blue, green, red = cv2.split(local)
    size = cv2.max(cv2.max(blue, green), red)
    return size > max(LEAST_CHANGE, ABOVE_GRAIN * np.median(size[::SAMPLE_STEP, ::SAMPLE_STEP]))


def tinted(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The picture with a (H, W) bool mask laid over it."""
    result = picture.copy()
    result[mask] = picture[mask] // 4 + np.array(MASK_COLOUR) * 3 // 4
    return result


def shrunk(picture: np.ndarray, factor: float) -> np.ndarray:
    """The picture made `factor` times smaller. It is never enlarged."""
    if factor <= 1:
        return picture
    height, width = (max(1, round(side / factor)) for side in picture.shape[:2])
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


def encoded(picture: np.ndarray, suffix: str) -> bytes:
    """The picture as a file of the format that `suffix`, such as ".png", names."""
    return cv2.imencode(suffix, picture)[1].tobytes()
