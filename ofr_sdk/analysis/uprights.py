"""The faint upright lines of a scene, which a network takes for scratches on streaky film.

Panelling and door frames run together with the streaks, or are too faint to be judged. But streaks
change from frame to frame, and the scene's lines are still there two frames before and after.
"""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np

from ofr_sdk.analysis.candidates import Proposal
from ofr_sdk.analysis.flow import CELL

_ALONG = 1, 13  # the pixels over which a line is averaged, so that its grain drops out
_FAINT = 0.08, 0.14  # contrasts: a line is given back in full up to one, and not past the other
_MOST_OF_ONE = 2  # times what either frame shows, since a scratch that wanders may be in one
_BESIDE = np.ones((1, 5), np.uint8)  # a strong scratch's flanks are faint, but go with it


def put_back(near: Mapping[int, Proposal]) -> np.ndarray:
    """Frame 0's cleaned luma with those lines in it again. `near` holds the frames by lag."""
    own = near[0]
    luma, scratches = own.picture[0], own.masks[0][1]
    columns = np.flatnonzero(scratches.max(0))
    if len(near) < 3 or not len(columns):
        return luma
    given, cleaned, marked = (plane.take(columns, 1) for plane in (own.given[0], luma, scratches))
    others = (_aligned(near, lag, columns) for lag in sorted(near, key=abs)[-2:])
    removed, *seen = (cv2.blur(each - cleaned, _ALONG) for each in (given, *others))
    lasting = np.mean(seen, 0)
    for limit in (removed, *(_MOST_OF_ONE * each for each in seen)):
        lasting = np.clip(lasting, np.minimum(limit, 0), np.maximum(limit, 0))
    full, none = _FAINT
    faint = np.clip((none - cv2.dilate(np.abs(removed), _BESIDE)) / (none - full), 0, 1)
    luma = luma.copy()
    luma[:, columns] = cleaned + lasting * faint * (marked > 0)
    return luma


def _aligned(near: Mapping[int, Proposal], lag: int, columns: np.ndarray) -> np.ndarray:
    """What another frame shows in these columns of frame 0. The flows between are just summed."""
    links = (near[n].flows for n in range(min(lag, 0) + 1, max(lag, 0) + 1))
    flow = np.sum([link[lag < 0].take(columns // CELL, 2) for link in links if link], 0)
    x, y = flow.repeat(CELL, 1)
    x += columns
    y += np.arange(len(y))[:, None]
    return cv2.remap(near[lag].given[0], x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
