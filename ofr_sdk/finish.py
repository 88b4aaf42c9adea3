"""From a network's output to the caller's frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ofr_sdk import colour, compose, movers
from ofr_sdk.alignment import Aligned
from ofr_sdk.blocks import Output
from ofr_sdk.flow import CELL
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths

Neighbour = tuple[Aligned, np.ndarray]
"""An adjacent distinct frame of the shot, and the flow to it."""


def finish(
    aligned: Aligned,
    previous: Aligned | None,
    following: Aligned | None,
    output: Output,
    strengths: Strengths,
) -> list[Restored]:
    """The frame and its followers. A repeat takes the frame's change, and keeps its own content."""
    frame = aligned.distinct.frame
    height, width = frame.picture.size
    cells = np.s_[:, : -(-height // CELL), : -(-width // CELL)]
    neighbours = []
    if previous and aligned.to_previous:
        neighbours.append((previous, aligned.to_previous.result().back[cells]))
    if following and aligned.to_next:
        neighbours.append((following, aligned.to_next.result().ahead[cells]))
    given, picture = output.given[:height, :width], output.picture[:height, :width]
    masks = chroma = shown = None
    area = 0.0
    if output.masks is not None:  # networks without masks know only grey, and leave chroma be
        masks = output.masks[:, :height, :width]
        _spare_movers(given, picture, masks, neighbours)
        chroma = _chroma_change(aligned, neighbours, picture - given, masks, strengths)
        shown = np.stack([cv2.convertScaleAbs(mask, alpha=255, beta=0.499) for mask in masks])
        area = cv2.countNonZero(shown[0] | shown[1]) / (height * width)
    luma = compose.network_change(given, picture, masks, strengths)
    if strengths.flicker:
        luma = cv2.scaleAdd(given - frame.picture.luma(), strengths.flicker, luma)
    gain, offset = _flicker(aligned)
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


def _spare_movers(
    given: np.ndarray, picture: np.ndarray, masks: np.ndarray, neighbours: Sequence[Neighbour]
) -> None:
    """Take back, in place, the repairs that would erase small, fast objects."""
    if len(neighbours) < 2 or not (boxes := movers.specks(masks[0])):
        return
    others = [(other.distinct.frame.picture.luma(), flow) for other, flow in neighbours]
    for rows, columns in list(movers.moving(boxes, given, picture, others)):
        picture[rows, columns] = given[rows, columns]
        masks[:, rows, columns] = 0


def _chroma_change(
    aligned: Aligned,
    neighbours: Sequence[Neighbour],
    luma_change: np.ndarray,
    masks: np.ndarray,
    strengths: Strengths,
) -> np.ndarray | None:
    picture = aligned.distinct.frame.picture
    if not neighbours or (source := picture.chroma()) is None or colour.is_flat(source):
        return None
    size = picture.size

    def small(frame: Aligned, chroma: np.ndarray | None) -> np.ndarray:
        assert chroma is not None
        return np.stack([colour.halved(plane, size) for plane in chroma]) * _flicker(frame)[0]

    others = [(small(n, n.distinct.frame.picture.chroma()), flow) for n, flow in neighbours]
    gain = _flicker(aligned)[0]
    own = small(aligned, source)
    steadying = source * ((gain - 1) * strengths.flicker)
    source *= gain
    change = colour.change(
        source,
        own,
        others,
        colour.halved(np.abs(luma_change), size),
        colour.halved(masks[0] + masks[1], size),
    )
    if not strengths.all_equal:
        weight = compose.weight(masks, strengths)
        change *= cv2.resize(weight, source.shape[:0:-1], interpolation=cv2.INTER_AREA)
    elif strengths.grain != 1:
        change *= strengths.grain
    change += steadying
    return change


def _flicker(aligned: Aligned) -> tuple[float, float]:
    assert aligned.correction
    return aligned.correction.result().at_centre()
