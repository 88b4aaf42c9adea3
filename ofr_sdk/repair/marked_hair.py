"""Narrowing a mark that was drawn around a hair, so that the sound picture beside it is kept.

A person's outline holds far more picture than hair. On a still scene no frame shows what is behind
a mark, so all of that picture would have to be made up.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from ofr_sdk.analysis.holes import Holed, crop_around

_THIN = np.ones((15, 15), np.uint8)  # a hair is narrower than this, on the small copy
_MARGIN = 16  # pixels around a mark, which show what the scene is like
_RIM = np.ones((5, 5), np.uint8)
_CONTRASTS = 0.12, 0.24  # at which a hair is looked for; the higher parts it from a busy scene
_FAINT = 0.3  # the share of the hair's contrast from which a thin thing goes with it
_SPAN = 0.5  # the least share of its mark's diagonal that a hair spans
_THROUGH = 0.6  # a line is scene if it leaves the mark at places this far apart, in spans
_SLENDER = 6  # a hair's least length, in widths
_WINDING = 1.7  # its greatest length, in spans; a ring or a branched thing has more
_FOREIGN = 0.08  # by how much a value must lie beyond all those around the mark, not to be scene
_MOST_FOREIGN = 0.02  # the share of a mark that may


def narrowed(marks: np.ndarray, cleaned: Sequence[np.ndarray], scanned: np.ndarray) -> np.ndarray:
    """A map like `marks`, in which each mark that holds only a hair covers only what is thin.

    `cleaned` is the frame's small planes after the network, and `scanned` its luma before.
    """
    hole = marks.copy()
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(marks)
    for label in range(1, count):
        crop = crop_around(boxes[label, :4].tolist(), _MARGIN, marks.shape)
        mark = labels[crop] == label
        lumas = cleaned[0][crop], cv2.GaussianBlur(scanned[crop], (3, 3), 0)
        if (damage := _damage(mark, lumas)) is not None:
            picture = Holed(cleaned).picture(crop).reshape(*mark.shape, -1)
            if _is_scene(picture[mark & ~damage], picture[~mark]):
                hole[crop][mark & ~damage] = 0
    return hole


def _damage(mark: np.ndarray, lumas: Sequence[np.ndarray]) -> np.ndarray | None:
    """A mark's hair, with every other thin thing that lies wholly in it. None if it has no hair."""
    for kind in cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT:  # a dark hair, or a light one
        contrasts = [cv2.morphologyEx(luma, kind, _THIN) for luma in lumas]
        for least, contrast in product(_CONTRASTS, contrasts):
            if (hair := _hair(mark, contrast > least)) is not None:
                labels = _labels(np.maximum.reduce(contrasts) > _FAINT * np.median(contrast[hair]))
                scene = np.setdiff1d(labels[~mark], labels[hair])
                return _grown((labels > 0) & ~np.isin(labels, scene))
    return None


def _hair(mark: np.ndarray, thin: np.ndarray) -> np.ndarray | None:
    """The largest thin thing in a mark, if it is one line that spans the mark and ends in it."""
    labels = _labels(mark & thin)
    if not labels.any():
        return None
    line = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
    outlines = cv2.findContours(line.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    length, span = sum(cv2.arcLength(each, True) for each in outlines) / 2, _diagonal(line)
    is_hair = (
        span >= _SPAN * _diagonal(mark)
        and _diagonal(_grown(line) & thin & ~mark) < _THROUGH * span
        and _SLENDER * line.sum() / span <= length <= _WINDING * span
    )
    return line if is_hair else None


def _is_scene(inside: np.ndarray, around: np.ndarray) -> bool:
    """Whether (N, C) values within a mark are like those around it, and so hold no other damage."""
    if not (len(inside) and len(around)):
        return False
    low, high = np.quantile(around, (0.01, 0.99), axis=0)
    foreign = ((inside < low - _FOREIGN) | (inside > high + _FOREIGN)).any(axis=1)
    return bool(foreign.mean() <= _MOST_FOREIGN)


def _labels(pixels: np.ndarray) -> np.ndarray:
    return cv2.connectedComponents(pixels.view(np.uint8))[1]


def _grown(pixels: np.ndarray) -> np.ndarray:
    return cv2.dilate(pixels.view(np.uint8), _RIM) > 0


def _diagonal(pixels: np.ndarray) -> float:
    """That of the least box which holds them."""
    return math.hypot(*cv2.boundingRect(pixels.view(np.uint8))[2:])
