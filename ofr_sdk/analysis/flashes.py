"""Finding flashes: a frame or two that are far brighter than the shot around them.

Lightning, a flash bulb or a gunshot is picture. To a restorer it looks like flicker or a blotch, so
such frames are left as they are, and their neighbours are compared with each other instead.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ofr_sdk.analysis.flow import search, warp

PAST = 24
"""The earlier frames that show how much the shot flickers."""

_GLARE = 0.2  # a change of level that is no flicker, whichever way it goes
_GENTLE = 0.03  # the least rise of the mean level that is a flash, in a steady shot
_FLICKER_MULTIPLE = 3.5  # and in a flickering one, times the upper quartile of its steps
_FEWEST_STEPS = 3  # from which that quartile can be told
_WHOLE = 0.6  # the share of the frame from which a change is too broad to be a blotch
_SAME_DETAIL = 0.5  # the correlation that shows the scene to be still there, under the light
_SOFT_EDGE = 0.15  # the most by which a glow falls from pixel to pixel, as a share of its peak


def is_flash(past: Sequence[np.ndarray], own: np.ndarray, after: np.ndarray) -> bool:
    """Whether a frame is a flash between the last of the `past` ones and a later one.

    All are thumbnails, and the past ones hold no flash.
    """
    before = past[-1]
    rise = own - np.maximum(before, after)
    fall = np.minimum(before, after) - own
    if max((rise > _GLARE).mean(), (fall > _GLARE).mean()) > _WHOLE:
        return True
    lift = float(own.mean() - max(before.mean(), after.mean()))
    if lift < _GENTLE or len(past) <= _FEWEST_STEPS:
        return False
    steps = np.abs(np.diff([thumbnail.mean() for thumbnail in past]))
    # A quartile of few steps may be low by chance.
    usual = np.percentile(steps, 75) * (1 + _FEWEST_STEPS / len(steps))
    if lift < _FLICKER_MULTIPLE * usual:
        return False
    return (rise > lift / 4).mean() > _WHOLE or _is_light(before, own, after)


def _is_light(before: np.ndarray, own: np.ndarray, after: np.ndarray) -> bool:
    """Whether a bright patch is light on the scene. A blotch has sharp edges and hides it."""
    scene = warp(before, -search(before, after) / 2, cv2.INTER_LINEAR)
    rise = own - scene
    peak = float(np.percentile(rise, 99))
    slope = max(np.percentile(np.abs(np.diff(rise, axis=axis)), 99) for axis in (0, 1))
    if slope < _SOFT_EDGE * peak:
        return True
    lit = cv2.erode((rise > peak / 3).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    a, b = ((plane - cv2.blur(plane, (3, 3)))[lit] for plane in (own, scene))
    return bool(a @ b > _SAME_DETAIL * np.sqrt((a @ a) * (b @ b)) + 1e-9)
