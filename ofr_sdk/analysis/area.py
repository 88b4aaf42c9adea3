"""Finding the picture among black bars, perforations, edge print and sound tracks.

The picture ends where a line of blank film meets it in a straight, sharp step. A dark scene can
show such a step too, so a wide border counts only if the other sides bear it out. Cutting picture
is the worse mistake: a border that is in doubt is left in the picture, and the doubt is reported.
The few lines in which the picture fades into its border count as border.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ofr_sdk.analysis.borders import Border, fringe, opposite
from ofr_sdk.pictures.view import Box, Size

_SMALLEST = 32  # pixels a side; a smaller picture is taken whole
_CONTRAST = 0.04  # a frame with a smaller range of levels shows nothing, as at the start of a fade
_LONE_STEP = 0.7  # the share of an edge that must show, if no other edge bears it out
_THIN = 0.05  # the share of the frame's width or height up to which a plain border may stand alone
_WEAVE = 0.01  # the same share, by which weave moves an edge
_AGREEMENT = 0.04  # the same share, by which opposite bars, or a shot's frames, may differ


class Area(NamedTuple):
    """The picture within the frame."""

    box: Box
    """x, y, width and height, in the source's pixels."""
    doubtful: bool = False
    """Whether something that may be a border was left in the picture."""


def find(lumas: Sequence[np.ndarray], size: Size, moving: bool = False) -> Area | None:
    """The picture area of a shot, or None if these frames of it are too blank to tell.

    `lumas` are small copies, from 0 to 1, of frames whose height and width are `size`. A frame with
    no border keeps a soft edge of its own, unless the picture is `moving` to be steadied.
    """
    height, width = size
    if min(lumas[0].shape) < _SMALLEST:
        return Area((0, 0, width, height))
    if not (shown := [luma for luma in lumas if not _is_blank(luma)]):
        return None
    found = [_in_frame(luma) for luma in shown]
    # The copies were halved, and may have lost an odd row or column on the way.
    scale = 2 ** round(np.log2(width / lumas[0].shape[1]))
    insets = np.sort([inset for inset, _ in found], 0) * scale
    usual = insets[(len(insets) - 1) // 2]
    astray = np.abs(insets - usual) > _AGREEMENT * np.array([width, width, height, height])
    doubtful = max(astray.mean(0).max(), np.mean([doubt for _, doubt in found])) > 1 / 3
    rows, columns = (side * scale for side in lumas[0].shape)
    usual = usual.round().astype(int)
    if moving or usual.any():
        usual = _without_fringes(shown, usual, scale)
    left, right, top, bottom = usual.tolist()
    right, bottom = columns - right if right else width, rows - bottom if bottom else height
    return Area((left, top, right - left, bottom - top), bool(doubtful))


def around_all(stretches: Iterable[Sequence[np.ndarray]], size: Size) -> Box | None:
    """One box that holds the picture of each stretch of a film. None if all are blank.

    A night scene shows no edge. So a stretch has no say if its margins are as the others' are.
    """
    found = [(lumas[0], area.box) for lumas in stretches if (area := find(lumas, size))]
    if not found:
        return None
    extents = np.array(size[::-1] * 2)
    insets = np.array([(x, y, size[1] - x - w, size[0] - y - h) for _, (x, y, w, h) in found])
    usual = np.sort(insets, 0)[(len(insets) - 1) // 2]
    left, top, right, bottom = usual * found[0][0].shape[1] // size[1]
    margins = np.ones(found[0][0].shape, bool)
    margins[top : -bottom or None, left : -right or None] = False
    if margins.any():
        levels = np.array([np.median(luma[margins]) for luma, _ in found])
        is_picture = np.abs(levels - np.median(levels)) > _CONTRAST
        counts = is_picture[:, None] | (usual - insets < _AGREEMENT * extents)
        insets = np.where(counts, insets, usual)
    # Where stretches differ only by their weave, the innermost edge hides the border in all.
    weaving = insets <= insets.min(0) + _WEAVE * extents
    left, top, right, bottom = (insets * weaving).max(0).tolist()
    return left, top, size[1] - left - right, size[0] - top - bottom


def _is_blank(luma: np.ndarray) -> bool:
    height, width = luma.shape
    middle = luma[height // 4 : -height // 4, width // 4 : -width // 4]
    return bool(np.ptp(cv2.resize(middle, (16, 16), interpolation=cv2.INTER_AREA)) < _CONTRAST)


def _without_fringes(lumas: list[np.ndarray], insets: np.ndarray, scale: int) -> np.ndarray:
    """The insets, in the source's pixels, moved past any soft edge.

    The network would take such an edge for a scratch, and steadying would move it into the picture.
    """
    left, right, top, bottom = whole = -(-insets // scale)
    inside = np.mean(lumas, 0)[top : -bottom or None, left : -right or None]
    if min(inside.shape) < _SMALLEST:
        return insets
    widths = np.array([fringe(side) for side in (inside.T, inside.T[::-1], inside, inside[::-1])])
    return np.where(widths, (whole + widths) * scale, insets)


def _in_frame(luma: np.ndarray) -> tuple[np.ndarray, bool]:
    """One frame's borders, as the widths of left, right, top and bottom, and any doubt.

    Borders nest: a transfer's bars may hold the film's own, and a negative's are clear.
    """
    total, doubtful = np.zeros(4), False
    for clear in (False, True):
        for _ in range(2):
            left, right, top, bottom = np.ceil(total).astype(int)
            inside = luma[top : luma.shape[0] - bottom, left : luma.shape[1] - right]
            if min(inside.shape) < _SMALLEST:
                break
            insets, doubt = _borders(1 - inside if clear else inside, lone=not clear)
            doubtful |= doubt and not clear and not total.any()
            if not insets.any():
                break
            total = np.where(insets > 0, np.ceil(total) + insets, total)
    return total, doubtful


def _borders(luma: np.ndarray, lone: bool) -> tuple[np.ndarray, bool]:
    """The dark borders on the four sides. `lone` allows a thin one with none opposite."""
    height, width = luma.shape
    sides = opposite(luma)
    left, right, doubt = _borne_out(sides, width, lone)
    # The frames above and below show only in a scan that is wider than the picture too.
    between = luma[:, int(np.ceil(left)) : width - int(np.ceil(right))]
    ends = opposite(between.T, frame_lines=bool(left or right))
    top, bottom, end_doubt = _borne_out(ends, height, lone)
    if (top or bottom) and not (left and right):  # without them, more of each side's length is edge
        sides = opposite(luma[int(np.ceil(top)) : height - int(np.ceil(bottom))])
        left, right, doubt = _borne_out(sides, width, lone)
    return np.array([left, right, top, bottom]), doubt or end_doubt


def _borne_out(
    pair: tuple[Border | None, Border | None], extent: int, lone: bool
) -> tuple[float, float, bool]:
    """The widths of two opposite borders, as far as they can be trusted, and any doubt."""
    first, second = pair
    if first and second:
        even = abs(first.width - second.width) < _AGREEMENT * extent
        if even or first.marked or second.marked:
            return first.width, second.width, False
        narrower = min(first.width, second.width)
        # A dark scene may run on from one bar, but the bar itself is as wide as its twin.
        return narrower, narrower, True
    only = first or second
    if not only:
        return 0, 0, False
    if lone and only.step > _LONE_STEP and (only.marked or only.width < _THIN * extent):
        return (only.width, 0, False) if first else (0, only.width, False)
    return 0, 0, only.step > _LONE_STEP or only.marked
