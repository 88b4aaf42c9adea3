"""The close crops by which a repair is judged."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ofr_sdk.evidence import viewing
from ofr_sdk.evidence.film import Film
from ofr_sdk.evidence.ranking import Box, Item

SURROUND = 3
"""A crop is this many times as wide as the repair, to show what lies around it."""
LEAST_SIDE, LEAST_SHARE = 48, 1 / 12
"""A crop's least side, in pixels and as a share of the frame's height."""
THIN, LONG_SHARE = 5, 1 / 4
"""Of a repair this many times longer than wide, only this share of the frame's height is shown."""
LARGEST_CELL = 480
"""Pixels. A larger crop is shrunk to this."""


@dataclass(frozen=True)
class Closeup:
    """One place in three frames, as scanned and as restored."""

    sheet: np.ndarray
    """BGR, 2 cells by 3: the scan above the restoration, of the frame before, itself and after."""
    window: Box
    """The part of the frame that each cell shows."""
    mark: tuple[float, float, float, float]
    """The repair's box, as shares of a cell."""


def closeup(film: Film, item: Item, log: bool) -> Closeup:
    """The crops for an item. Cells beyond the film's ends are black."""
    frames = range(max(item.frame - 1, film.first), min(item.frame + 2, film.stop))
    pairs = {at: (film.before(at), film.unsteadied(at, film.after(at))) for at in frames}
    x, y, width, height = window = _window(item.box, *pairs[item.frame])
    sheet = np.zeros((2, height, 3, width, 3), np.uint8)
    for frame, pair in pairs.items():
        for side, is_log in enumerate((log, log and not film.is_graded)):
            crop = pair[side][y : y + height, x : x + width]
            sheet[side, :, frame - item.frame + 1] = viewing.toned(crop, is_log)
    sheet = viewing.shrunk(sheet.reshape(2 * height, 3 * width, 3), width / LARGEST_CELL)
    left, top, across, down = item.box
    mark = (left - x) / width, (top - y) / height, across / width, down / height
    return Closeup(sheet, window, mark)


def _window(box: Box, before: np.ndarray, after: np.ndarray) -> Box:
    """A square about the box, or about the most changed part of a box that is too long for it."""
    (x, y, w, h), (height, width) = box, before.shape[:2]
    wanted: float = SURROUND * max(w, h)
    if max(w, h) > THIN * min(w, h):
        wanted = min(wanted, max(SURROUND * min(w, h), LONG_SHARE * height))
    side = int(min(max(wanted, LEAST_SIDE, LEAST_SHARE * height), height, width))
    centre = [x + w // 2, y + h // 2]
    if max(w, h) > side:
        inside = np.s_[y : y + h, x : x + w]
        change = cv2.absdiff(before[inside], after[inside]).astype(np.float32).sum(axis=2)
        if change.any():
            spread = cv2.blur(change, (side // 2 + 1,) * 2, borderType=cv2.BORDER_CONSTANT)
            peak = cv2.minMaxLoc(spread)[3]
            centre = [
                x + peak[0] if w > side else centre[0],
                y + peak[1] if h > side else centre[1],
            ]
    left = min(max(centre[0] - side // 2, 0), width - side)
    top = min(max(centre[1] - side // 2, 0), height - side)
    return left, top, side, side
