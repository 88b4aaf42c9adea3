"""Stains: blots that come at once, stay in about one place for two to four frames, and go at once.

Real things do much the same, so a blot is removed only if it is unlike each of them:

| Real thing | How it differs |
|---|---|
| A passing limb or bird | It is seen arriving or leaving, or it travels |
| A blink, a lamp that goes out | What vanishes has the outline, not what appears |
| A lamp that blinks on, a held drawing | It keeps its shape exactly, and comes again |
| A flame, a shot, a glint | It glows beyond its outline, or has many fellows |
| A mouth, a wing | The picture around it moves with it |
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from ofr_sdk.analysis import flow
from ofr_sdk.analysis.holes import Crop, Holed, crop_around, match, places
from ofr_sdk.analysis.lingering.finding import Finding
from ofr_sdk.analysis.pyramid import Pyramid
from ofr_sdk.analysis.repairs import Repair

LONGEST = 4
PAST, AHEAD = 12, LONGEST + 1
"""The frames that are weighed on each side of a stain's first."""

# Lengths are in pixels of the reduced luma.
_LINES = 300  # the luma is halved until its short side is under this
_CONTRAST = 0.07
_BROAD = 8  # motion is the median of 5 x 5 cells of this size
_SOLID = np.ones((4, 4), np.uint8)  # the least that a stain covers; the network takes finer dirt
_LEAST_AREA, _LARGEST_SHARE = 36, 0.06
_WANDER = 8  # how far it may stray from its first and last places
_MARGIN = 12
_QUIET = 0.3  # the most that changes nearby just before or after, beside the stain's own area
_MOST_STAINS = 3  # that start in one frame
_AGREE = 0.3  # the most by which the frames before and after differ, beside the stain's contrast
_OVERLAP = 0.2  # the least, between its places in two frames, beside the smaller
_SAME_SHAPE = 0.82  # the overlap, beside their union, from which two shapes are one
_GROWTH = 3  # the most by which its area changes
_GLOW = 0.2  # the most that the picture around it changes, beside its contrast
_OUTLINED = 0.5  # the least share of its rim that is an edge
_FLAT = 0.15  # the most that it varies inside, beside its contrast
_RIM = 2  # what is filled beyond it
_DOUBT_REMOVED, _DOUBT_LEFT = 0.4, 0.15


@dataclass(frozen=True)
class Jump:
    """A frame, and the solid patches in which it differs from the frame before."""

    luma: np.ndarray
    """Reduced by `factor`."""
    factor: int
    changed: np.ndarray | None
    """uint8, 0 or 1. None in a shot's first frame."""
    to_previous: np.ndarray | None
    """(2, h, w), in the pixels of `luma`."""


def jump(pyramid: Pyramid, previous: Jump | None, to_previous: np.ndarray | None) -> Jump:
    """Compare a luma with the frame before, if any. The flow is (2, h, w), in the luma's pixels."""
    factor = pyramid.factor_for(_LINES)
    luma = pyramid.by(factor)
    if previous is None or to_previous is None:
        return Jump(luma, factor, None, None)
    # A flow bends to hide a blot, so only its broad motion is used.
    cells = [max(1, side // _BROAD) for side in luma.shape[::-1]]
    broad = (cv2.resize(axis, cells, interpolation=cv2.INTER_AREA) for axis in to_previous)
    to_previous = np.stack([cv2.medianBlur(axis, 5) for axis in broad]) / factor
    moved = flow.warp(previous.luma, to_previous, cv2.INTER_LINEAR)
    flicker = (flow.moments(luma)[1] + _CONTRAST) / (flow.moments(moved)[1] + _CONTRAST)
    difference: np.ndarray = cv2.scaleAdd(moved, -flicker, luma)
    difference -= flow.median(difference[::4, ::4])
    return Jump(luma, factor, _solid(np.abs(difference) > _CONTRAST), to_previous)


def starting(near: Mapping[int, Jump]) -> list[list[Finding]]:
    """The stains that first show in frame 0, each as its findings in frames 0, 1 and so on."""
    came = near[0].changed
    if came is None or 2 not in near or not cv2.hasNonZero(came):
        return []
    blots = [
        _Blot(near, crop, seed, length)
        for crop, seed in _arrivals(near, came)
        for length in _departure(near, crop, seed)
    ]
    found = [blot for blot in blots if blot.stands_apart()]
    return [blot.findings(len(found) <= _MOST_STAINS and blot.is_foreign()) for blot in found]


def _solid(mask: np.ndarray) -> np.ndarray:
    eroded = cv2.erode(mask.view(np.uint8), _SOLID)
    return cv2.dilate(eroded, _SOLID, anchor=(1, 1))


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
    return cv2.dilate(mask.view(np.uint8), disc) > 0


def _changed(near: Mapping[int, Jump], lag: int, crop: Crop, where: np.ndarray) -> int:
    """How many pixels of a part of a crop changed on the way into a frame."""
    changed = near[lag].changed if lag in near else None
    return 0 if changed is None else int(np.count_nonzero(changed[crop][where]))


def _arrivals(near: Mapping[int, Jump], came: np.ndarray) -> Iterator[tuple[Crop, np.ndarray]]:
    """Each patch that is new in frame 0 where nothing stirred before, with a crop around it."""
    size = [side - side % 4 for side in came.shape]
    for outline in cv2.findContours(came, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if not 0.7 * _LEAST_AREA <= cv2.contourArea(outline) <= _LARGEST_SHARE * came.size:
            continue
        box = cv2.boundingRect(outline)
        crop = crop_around(box, _WANDER + _MARGIN + max(box[2:]) // 3, size)
        seed = np.zeros_like(came[crop])
        cv2.fillPoly(seed, [outline], 1, offset=(-crop[1].start, -crop[0].start))
        if _changed(near, -1, crop, _grown(seed, _WANDER)) >= _QUIET * seed.sum():
            continue
        luma, shape = near[0].luma[crop], seed > 0
        level = flow.median(luma[shape])
        contrast = abs(level - flow.median(near[-1].luma[crop][shape]))
        if contrast > _CONTRAST and _outlined(luma, shape, level, contrast) > _OUTLINED:
            yield crop, shape


def _departure(near: Mapping[int, Jump], crop: Crop, seed: np.ndarray) -> list[int]:
    """After how many frames the patch goes and leaves the place quiet: one number, or none."""
    area, around = np.count_nonzero(seed), _grown(seed, _WANDER)
    lengths = [
        length
        for length in range(2, LONGEST + 1)
        if _changed(near, length, crop, around) > area / _GROWTH
        and _changed(near, length + 1, crop, around) < _QUIET * area
    ]
    return lengths[-1:]


class _Blot:
    """A patch that came and went, beside what the frames before and after say should be there."""

    def __init__(self, near: Mapping[int, Jump], crop: Crop, seed: np.ndarray, length: int) -> None:
        self._near, self._crop = near, crop
        went = near[length].changed
        assert went is not None
        ends = seed | _touching(went[crop] > 0, _grown(seed, _WANDER // 2))
        self._within = _grown(ends, _WANDER)
        # The scene's own motion is read outside the blot, which bends the flow.
        outside = ~self._within
        moved = np.cumsum([self._shift(lag, outside) for lag in range(length + 1)], 0)
        self._moved = moved = np.vstack([[0, 0], moved]).astype(np.float32)  # from frame -1 on
        self.lumas = [near[lag].luma[crop] for lag in range(length)]
        self.scenes, self.disputes, self.shapes = [], [], []
        sound = (~_grown(ends, _WANDER // 2)).astype(np.float32)
        for lag, luma in enumerate(self.lumas):
            before, after = (
                match(
                    luma[..., None],
                    sound,
                    Holed([near[end].luma]),
                    places(crop) + moved[end + 1] - moved[lag + 1],
                ).picture[..., 0]
                for end in (-1, length)
            )
            unlike_both = np.abs(luma - np.clip(luma, *np.sort([before, after], 0))) > _CONTRAST
            self.shapes.append(_touching(_solid(unlike_both) > 0, ends))
            self.scenes.append((before + after) / 2)
            self.disputes.append(np.abs(before - after))
            if not self.shapes[-1].any():
                break

    def _shift(self, lag: int, where: np.ndarray) -> np.ndarray:
        """How far the scene moved on the way into a frame."""
        jump = self._near[lag]
        assert jump.to_previous is not None
        if not where.any():
            return np.zeros(2)
        _, down, across = jump.to_previous.shape
        cells = places(self._crop)[where][::5] * (across, down) / jump.luma.shape[::-1]
        columns, rows = cells.astype(int).T
        return -np.median(jump.to_previous[:, rows, columns], 1)

    def stands_apart(self) -> bool:
        """Whether it lies on each frame in about one place, and those before and after agree."""
        areas = [np.count_nonzero(shape) for shape in self.shapes]
        if min(areas) < _LEAST_AREA or max(areas) > _GROWTH * min(areas):
            return False
        if any((a & b).sum() < _OVERLAP * min(a.sum(), b.sum()) for a, b in pairwise(self.shapes)):
            return False
        frames = zip(self.lumas, self.scenes, self.disputes, self.shapes, strict=True)
        return all(
            dispute[shape].mean() < _AGREE * np.abs(luma - scene)[shape].mean()
            and _lies_on_top(luma, scene, shape)
            for luma, scene, dispute, shape in frames
        )

    def is_foreign(self) -> bool:
        """Whether it is unlike all the real things that come and go so."""
        near, length = self._near, len(self.shapes)
        if -2 not in near or length + 1 not in near:
            return False  # at a shot's ends, its arriving or leaving could not be seen
        area = np.count_nonzero(self.shapes[0])
        earlier = (_changed(near, lag, self._crop, self.shapes[0]) for lag in range(-PAST, 0))
        if sum(count > area / 2 for count in earlier) or self._keeps_its_shape():
            return False
        return all(map(_is_opaque, self.lumas, self.scenes, self.shapes))

    def _keeps_its_shape(self) -> bool:
        """Whether any two of its frames have one outline, in the frame or in the scene."""
        for lag, (a, b) in enumerate(pairwise(self.shapes)):
            shift = np.round(self._moved[lag + 2] - self._moved[lag + 1]).astype(int)
            for placed in (a, np.roll(a, tuple(shift), (1, 0))):
                if (placed & b).sum() > _SAME_SHAPE * (placed | b).sum():
                    return True
        return False

    def findings(self, applied: bool) -> list[Finding]:
        factor, found = self._near[0].factor, []
        for luma, scene, shape in zip(self.lumas, self.scenes, self.shapes, strict=True):
            # Its thin spurs, and the parts that hardly show against the scene, go with it.
            faint = (np.abs(luma - scene) > _CONTRAST * 0.7) & _grown(shape, _WANDER // 2)
            mask = _grown(_touching(faint | shape, shape), _RIM).view(np.uint8)
            x, y, width, height = cv2.boundingRect(mask)
            left, top = x + self._crop[1].start, y + self._crop[0].start
            box = left * factor, top * factor, width * factor, height * factor
            repair = Repair(box, "stain", _DOUBT_REMOVED if applied else _DOUBT_LEFT, applied)
            inside = mask[y : y + height, x : x + width] * np.uint8(255)
            found.append(Finding(repair, inside.repeat(factor, 0).repeat(factor, 1)))
        return found


def _touching(mask: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """The connected parts of a bool mask that touch the seed."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    touched = np.bincount(labels[seed], minlength=count) > 0
    touched[0] = False
    return touched[labels.astype(int)]


def _rim(shape: np.ndarray) -> np.ndarray:
    return _grown(shape, 3) & ~_grown(shape, 1)


def _outlined(luma: np.ndarray, shape: np.ndarray, level: float, contrast: float) -> float:
    """The share of a shape's rim that is clearly lighter than it, or else clearly darker."""
    steps = luma[_rim(shape)] - level
    clear = max(np.count_nonzero(side * steps > 0.4 * contrast) for side in (-1, 1))
    return clear / max(len(steps), 1)


def _lies_on_top(luma: np.ndarray, scene: np.ndarray, shape: np.ndarray) -> bool:
    """Whether a shape has an edge of its own, on a picture that is undisturbed."""
    core, around = ~_grown(~shape, 1), _grown(shape, 5) & ~_grown(shape, 2)
    if not (core.any() and around.any()):
        return False
    departure = np.abs(luma - scene)
    contrast, level = float(departure[core].mean()), flow.median(luma[core])
    return bool(
        flow.median(departure[around]) < _GLOW * contrast
        and _outlined(luma, shape, level, contrast) > _OUTLINED
        and _outlined(scene, shape, flow.median(scene[core]), contrast) < _OUTLINED
    )


def _is_opaque(luma: np.ndarray, scene: np.ndarray, shape: np.ndarray) -> bool:
    core = ~_grown(~shape, 1)
    inside = luma[core]
    return np.abs(inside - flow.median(inside)).mean() < _FLAT * np.abs(inside - scene[core]).mean()
