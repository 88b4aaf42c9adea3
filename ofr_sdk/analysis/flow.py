"""Optical flow on the host: OpenCV's DIS, kept straight through blotches and refined to sub-pixel.

A flow is float32 (2, H/4, W/4): x then y, in frame pixels. Frame sides are multiples of 8.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

CELL = 4
_SMALL_SIDE, _LARGE_SIDE = 300, 640
_COARSEST, _WIDE_STRIDE = 8, 6
_DIS_MIN_SIDE = 32  # DIS crashes on smaller pictures


@dataclass(frozen=True)
class Preset:
    search: int
    """The factor by which frames are reduced for DIS."""
    refine: int
    """The same for the sub-pixel step."""
    stride: int
    """Between DIS's patches of 8 pixels."""
    smoothing: int
    """Iterations of DIS's variational refinement."""
    guide: int = CELL
    """The factor by which frames are reduced to look for blotches."""
    cubic: bool = True
    """Whether pictures are warped bicubically, which takes three times as long as bilinearly."""

    def at(self, size: tuple[int, int], reduced: bool = False) -> Preset:
        """For frames of this size. Small ones cost little, and cannot spare the pixels.

        The largest copies that a `reduced` engine sees are searched at the size of smaller ones.
        """
        if reduced and min(size) > _LARGE_SIDE:
            return replace(self, search=_COARSEST, guide=_COARSEST, stride=_WIDE_STRIDE)
        if min(size) >= _SMALL_SIDE:
            return self
        return replace(self, search=CELL, refine=min(self.refine, 2), guide=CELL)

    @property
    def interpolation(self) -> int:
        return cv2.INTER_CUBIC if self.cubic else cv2.INTER_LINEAR

    @property
    def chroma_interpolation(self) -> int:
        return cv2.INTER_LINEAR if self.cubic else cv2.INTER_NEAREST


PRESETS = {
    "dis": Preset(4, 1, 4, 4),
    "dis-medium": Preset(4, 2, 4, 3),
    "dis-fast": Preset(4, 2, 6, 1),
    "dis-coarse": Preset(8, 4, 4, 1, guide=8, cubic=False),
}


def reduce(plane: np.ndarray, factor: int) -> np.ndarray:
    """The means of blocks whose side is a power of two."""
    while factor > 1:  # halving has a fast path
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        factor //= 2
    return plane


def halved(flow: np.ndarray) -> np.ndarray:
    """The flow of the same frames at half their size, as chroma has it."""
    return np.stack([reduce(component, 2) for component in flow]) / 2


def median(values: np.ndarray) -> float:
    """The upper middle value. On a small array, `np.median` spends most of its time on checks."""
    return float(np.partition(values, values.size // 2, None)[values.size // 2])


def warp(image: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    """image(p + flow(p)) for (H, W) or (C, H, W), with the border repeated.

    The flow may have any size, and is in the image's own pixels.
    """
    height, width = image.shape[-2:]
    x, y = (cv2.resize(component, (width, height)) for component in flow)
    warped = np.empty(image.shape, image.dtype)
    flags = interpolation | cv2.WARP_RELATIVE_MAP
    for index in np.ndindex(image.shape[:-2]):
        cv2.remap(image[index], x, y, flags, warped[index], cv2.BORDER_REPLICATE)
    return warped


def sampled_within(image: np.ndarray, x: np.ndarray, y: np.ndarray, method: int) -> np.ndarray:
    """An image at these places, of which many may lie outside it. Its border is repeated."""
    return each_within([image], x, y, method)[0]


def each_within(
    images: Sequence[np.ndarray], x: np.ndarray, y: np.ndarray, method: int
) -> list[np.ndarray]:
    """`sampled_within`, for images of one size."""
    if method != cv2.INTER_NEAREST:  # OpenCV is four times slower on the edge and past it
        height, width = images[0].shape[:2]
        x, y = x.clip(0, width - 1.001), y.clip(0, height - 1.001)
    return [cv2.remap(image, x, y, method, borderMode=cv2.BORDER_REPLICATE) for image in images]


def flows(a: np.ndarray, b: np.ndarray, preset: Preset) -> tuple[np.ndarray, np.ndarray]:
    """The flows from a to b and from b to a, for luma in 0..1, reduced by `preset.refine`."""
    # In a fade or under flicker, a change of contrast would pass for motion at every edge.
    (mean_a, spread_a), (mean_b, spread_b) = moments(a), moments(b)
    gain = float(np.clip((spread_a + 1e-3) / (spread_b + 1e-3), 0.5, 2))
    b = cv2.addWeighted(b, gain, b, 0, mean_a - gain * mean_b)
    factor = preset.search // preset.refine
    coarse = search(reduce(a, factor), reduce(b, factor), preset.stride, preset.smoothing)
    coarse *= preset.search
    cell = CELL // preset.refine
    size = a.shape[1] // cell, a.shape[0] // cell
    flow = np.stack([cv2.resize(cv2.medianBlur(component, 5), size) for component in coarse])
    flow += _subpixel(a, warp(b, flow / preset.refine, preset.interpolation), cell) * preset.refine
    return flow, _invert(flow)


def without_blotches(
    plane: np.ndarray, previous: np.ndarray, own: np.ndarray, following: np.ndarray
) -> np.ndarray:
    """A guide for `flows`: the plane with large one-frame blotches covered from its neighbours.

    A blotch would bend the flow and smear its own repair. The other three arguments are the
    frames reduced by `Preset.guide`. The neighbours are matched with each other, past the blotch.
    """
    halved = [reduce(frame, 2) for frame in (previous, own, following)]
    across = search(halved[0], halved[2])
    before, after = (
        warp(p, f, cv2.INTER_LINEAR) for p, f in ((previous, -across), (following, across))
    )
    cover = (before + after) / 2
    cover += median((own - cover)[::3, ::3])
    excess = cv2.absdiff(own, cover)
    unlike = (excess > 0.06 + 1.5 * cv2.absdiff(before, after)).view(np.uint8)
    found = cv2.morphologyEx(unlike, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    if not found.any():
        return plane
    # What moves fast looks the same so far, but is found again in a neighbour.
    unmatched = np.minimum(
        *(
            cv2.absdiff(own, warp(other, 2 * search(halved[1], half, 4, 0), cv2.INTER_LINEAR))
            for other, half in ((previous, halved[0]), (following, halved[2]))
        )
    )
    count, labels = cv2.connectedComponents(found)
    totals = [np.bincount(labels.ravel(), m.ravel(), count) for m in (unmatched, excess)]
    blotch = totals[0] > 0.55 * totals[1]
    blotch[0] = False
    if not blotch.any():
        return plane
    size = plane.shape[::-1]
    weight = cv2.dilate(
        blotch.take(labels.astype(int)).astype(np.float32), np.ones((5, 5), np.uint8)
    )
    guide = cv2.resize(cover, size)
    guide -= plane
    guide *= cv2.resize(weight, size)
    guide += plane
    return guide


def moments(plane: np.ndarray) -> tuple[float, float]:
    mean, spread = cv2.meanStdDev(plane)
    return float(mean[0, 0]), float(spread[0, 0])


def search(a: np.ndarray, b: np.ndarray, stride: int = 4, smoothing: int = 2) -> np.ndarray:
    """DIS from a to b, at their own size and in their own pixels."""
    height, width = a.shape
    # Equal means hide flicker, and one gain gives dark and flat (log) scans the 8 bits in full.
    (mean_a, spread_a), (mean_b, spread_b) = moments(a), moments(b)
    gain = float(np.clip(45 / (max(spread_a, spread_b) + 1e-6), 220, 1000))
    margins = 0, max(0, _DIS_MIN_SIDE - height), 0, max(0, _DIS_MIN_SIDE - width)
    centre = float(np.clip(mean_a * 255, 90, 165))
    first, second = (
        cv2.copyMakeBorder(
            cv2.addWeighted(plane, gain, plane, 0, centre - gain * mean, dtype=cv2.CV_8U),
            *margins,
            cv2.BORDER_REPLICATE,
        )
        for plane, mean in ((a, mean_a), (b, mean_b))
    )
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(0)
    dis.setGradientDescentIterations(8)
    dis.setVariationalRefinementIterations(smoothing)
    dis.setPatchStride(stride)
    dis.setVariationalRefinementAlpha(40)
    found = dis.calc(first, second, None)
    return np.stack(cv2.split(found[:height, :width]))


def _subpixel(a: np.ndarray, b: np.ndarray, cell: int) -> np.ndarray:
    """One robust Lucas-Kanade step between nearly aligned planes, for each cell."""
    total, error = a + b, a - b
    if cell == CELL:  # at full size, grain would swamp the gradients
        total, error = (cv2.GaussianBlur(plane, (3, 3), 0.7) for plane in (total, error))
    error -= cv2.blur(error, (15, 15))
    gx, gy = (cv2.Sobel(total, -1, dx, 1 - dx, ksize=1, scale=0.25) for dx in (1, 0))
    xx, yy = gx * gx, gy * gy
    allowed = cv2.addWeighted(xx, 0.3, yy, 0.3, 0.05**2)
    weight = allowed / (allowed + error * error)  # dirt has no vote
    weight *= weight
    error *= weight
    xx, xy, yy, xe, ye = (
        cv2.GaussianBlur(reduce(product, cell), (11, 11), 2)
        for product in (weight * xx, weight * gx * gy, weight * yy, gx * error, gy * error)
    )
    xx, yy = xx + 4e-5, yy + 4e-5  # where there is no detail, the flow stays
    step = np.stack([yy * xe - xy * ye, xx * ye - xy * xe]) / (xx * yy - xy * xy)
    return np.clip(step, -1, 1)


def _invert(flow: np.ndarray) -> np.ndarray:
    inverse = opposite = -flow
    for _ in range(2):
        inverse = warp(opposite, inverse / CELL, cv2.INTER_LINEAR)
    return inverse
