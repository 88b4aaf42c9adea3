"""From a network's output to the caller's frames."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from ofr_sdk import colour, compose
from ofr_sdk.alignment import Aligned
from ofr_sdk.blocks import Output
from ofr_sdk.flow import CELL
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths

Neighbours = tuple[Aligned | None, Aligned | None]
"""The distinct frames before and after, within the shot."""


def finish(
    aligned: Aligned, neighbours: Neighbours, output: Output, strengths: Strengths
) -> list[Restored]:
    """The frame and its followers. A repeat takes the frame's change, and keeps its own content."""
    assert aligned.correction
    frame = aligned.distinct.frame
    height, width = frame.picture.size
    given, picture = output.given[:height, :width], output.picture[:height, :width]
    masks = None if output.masks is None else output.masks[:, :height, :width]
    luma = compose.network_change(given, picture, masks, strengths)
    if strengths.flicker:
        luma = cv2.scaleAdd(given - frame.picture.luma(), strengths.flicker, luma)
    chroma = _chroma_change(aligned, neighbours, picture - given, masks, strengths)
    shown, area = None, 0.0
    if masks is not None:
        shown = np.stack([cv2.convertScaleAbs(mask, alpha=255, beta=0.499) for mask in masks])
        area = cv2.countNonZero(shown[0] | shown[1]) / (height * width)
    gain, offset = aligned.correction.result().at_centre()
    first = Restored(
        frame.picture.changed(luma, chroma),
        frame.index,
        frame.cut,
        masks=shown,
        repaired_area=area,
        flicker_gain=1 + (gain - 1) * strengths.flicker,
        flicker_offset=offset * strengths.flicker,
    )
    return [first] + [
        Restored(other.picture.changed(None, None), other.index)
        if other.flash
        else replace(
            first,
            frame=other.picture.changed(luma, chroma),
            index=other.index,
            cut=False,
            repeat=True,
        )
        for other in aligned.distinct.followers
    ]


def _chroma_change(
    aligned: Aligned,
    neighbours: Neighbours,
    luma_change: np.ndarray,
    masks: np.ndarray | None,
    strengths: Strengths,
) -> np.ndarray | None:
    picture = aligned.distinct.frame.picture
    # Networks without masks know only grey, and leave chroma as it is.
    if masks is None or (source := picture.chroma()) is None or colour.is_flat(source):
        return None
    size = picture.size
    cells = -(-size[0] // CELL), -(-size[1] // CELL)

    def steadied(frame: Aligned, chroma: np.ndarray | None) -> np.ndarray:
        assert frame.correction and chroma is not None
        gain = frame.correction.result().at_centre()[0]
        return np.stack([colour.halved(plane, size) * gain for plane in chroma])

    others = []
    for other, link, side in zip(
        neighbours, (aligned.to_previous, aligned.to_next), ("back", "ahead"), strict=True
    ):
        if other and link:
            flow = getattr(link.result(), side)[:, : cells[0], : cells[1]]
            others.append((steadied(other, other.distinct.frame.picture.chroma()), flow))
    if not others:
        return None
    assert aligned.correction
    gain = aligned.correction.result().at_centre()[0]
    change = colour.change(
        source * gain,
        steadied(aligned, source),
        (others[0], others[-1]),
        colour.halved(np.abs(luma_change), size),
        colour.halved(masks[0] + masks[1], size),
    )
    if strengths.all_equal:
        change *= strengths.grain
    else:
        change *= cv2.resize(
            compose.weight(masks, strengths), source.shape[:0:-1], interpolation=cv2.INTER_AREA
        )
    return change + source * ((gain - 1) * strengths.flicker)
