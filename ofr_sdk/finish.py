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
        shown = np.empty(masks.shape, np.uint8)
        for mask, target in zip(masks, shown, strict=True):
            cv2.convertScaleAbs(mask, target, alpha=255, beta=0.499)
        for box in _movers(given, picture, shown[0], neighbours):  # their repairs are taken back
            picture[box], masks[:, *box], shown[:, *box] = given[box], 0, 0
        chroma = _chroma_change(aligned, neighbours, given, picture, masks, strengths)
        area = cv2.countNonZero(shown[0] | shown[1]) / (height * width)
    luma = compose.change(frame.picture.luma(), given, picture, masks, strengths)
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


def _movers(
    given: np.ndarray, picture: np.ndarray, dirt: np.ndarray, neighbours: Sequence[Neighbour]
) -> list[movers.Box]:
    if len(neighbours) < 2 or not (boxes := movers.specks(dirt)):
        return []
    others = [(other.distinct.frame.picture.luma(), flow) for other, flow in neighbours]
    return list(movers.moving(boxes, given, picture, others))


def _chroma_change(
    aligned: Aligned,
    neighbours: Sequence[Neighbour],
    given: np.ndarray,
    picture: np.ndarray,
    masks: np.ndarray,
    strengths: Strengths,
) -> np.ndarray | None:
    if not neighbours or not (own := aligned.chroma.result()) or own.flat:
        return None
    source, gain = aligned.distinct.frame.picture.chroma(), _flicker(aligned)[0]
    assert source is not None
    others = [(n.chroma.result(), _flicker(n)[0] / gain, flow) for n, flow in neighbours]
    change = colour.change(
        source,
        own.planes,
        [(other.planes * ratio, flow) for other, ratio, flow in others if other],
        colour.halved(cv2.absdiff(picture, given), given.shape) * (1 / gain),
        colour.halved(masks[0] + masks[1], given.shape),
    )
    if not strengths.all_equal:
        weight = compose.weight(masks, strengths)
        change *= cv2.resize(weight, source.shape[:0:-1], interpolation=cv2.INTER_AREA)
    share = strengths.grain if strengths.all_equal else 1
    for own_plane, plane in zip(source, change, strict=True):
        cv2.addWeighted(plane, gain * share, own_plane, (gain - 1) * strengths.flicker, 0, plane)
    return change


def _flicker(aligned: Aligned) -> tuple[float, float]:
    assert aligned.correction
    return aligned.correction.result().at_centre()
