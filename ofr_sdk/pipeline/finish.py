"""From a network's output to the caller's frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from ofr_sdk.analysis import movers
from ofr_sdk.analysis.flow import CELL, Preset
from ofr_sdk.pipeline.alignment import Aligned
from ofr_sdk.pipeline.blocks import Output
from ofr_sdk.repair import blend as compose
from ofr_sdk.repair import colour
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths

Neighbour = tuple[Aligned, np.ndarray]
"""Another distinct frame of the shot, and the flow to it."""


def finish(
    aligned: Aligned,
    near: Mapping[int, Aligned],
    output: Output,
    strengths: Strengths,
    preset: Preset,
) -> list[Restored]:
    """The frame and its followers. A repeat takes the frame's change, and keeps its own content.

    `near` holds the distinct frames up to two before and after, by how much later they are.
    """
    frame = aligned.distinct.frame
    height, width = frame.picture.size
    neighbours = _neighbours(aligned, near)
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
        adjacent = [neighbour for lag, neighbour in neighbours.items() if abs(lag) == 1]
        chroma = _chroma_change(aligned, adjacent, given, picture, masks, strengths, preset)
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


def _neighbours(aligned: Aligned, near: Mapping[int, Aligned]) -> dict[int, Neighbour]:
    """The adjacent frames, and at a shot's edge the one beyond, by lag."""
    height, width = aligned.distinct.frame.picture.size
    cells = np.s_[:, : -(-height // CELL), : -(-width // CELL)]

    def onward(frame: Aligned, lag: int) -> np.ndarray:
        link = frame.to_next if lag > 0 else frame.to_previous
        assert link
        return (link.result().ahead if lag > 0 else link.result().back)[cells]

    found = {lag: (near[lag], onward(aligned, lag)) for lag in (-1, 1) if lag in near}
    for lag in (-1, 1):
        if -lag not in near and 2 * lag in near:
            found[2 * lag] = near[2 * lag], found[lag][1] + onward(near[lag], lag)
    return found


def _movers(
    given: np.ndarray, picture: np.ndarray, dirt: np.ndarray, neighbours: Mapping[int, Neighbour]
) -> list[movers.Box]:
    if len(neighbours) < 2 or not (boxes := movers.specks(dirt)):
        return []
    witnesses = [
        movers.Witness(other.distinct.frame.picture.luma(), flow, lag)
        for lag, (other, flow) in neighbours.items()
    ]
    return list(movers.moving(boxes, given, picture, witnesses))


def _chroma_change(
    aligned: Aligned,
    neighbours: Sequence[Neighbour],
    given: np.ndarray,
    picture: np.ndarray,
    masks: np.ndarray,
    strengths: Strengths,
    preset: Preset,
) -> np.ndarray | None:
    if not neighbours or not (own := _chroma(aligned)) or own.flat:
        return None
    source, gain = aligned.distinct.frame.picture.chroma(), _flicker(aligned)[0]
    assert source is not None
    others = [(_chroma(n), _flicker(n)[0] / gain, flow) for n, flow in neighbours]
    change = colour.change(
        source,
        own.planes,
        [(other.planes * ratio, flow) for other, ratio, flow in others if other],
        colour.halved(cv2.absdiff(picture, given), given.shape) * (1 / gain),
        colour.halved(masks[0], given.shape) + colour.halved(masks[1], given.shape),
        preset.chroma_interpolation,
    )
    if not strengths.all_equal:
        weight = compose.weight(masks, strengths)
        change *= cv2.resize(weight, source.shape[:0:-1], interpolation=cv2.INTER_AREA)
    share = strengths.grain if strengths.all_equal else 1
    for own_plane, plane in zip(source, change, strict=True):
        cv2.addWeighted(plane, gain * share, own_plane, (gain - 1) * strengths.flicker, 0, plane)
    return change


def _chroma(aligned: Aligned) -> colour.Halved | None:
    assert aligned.chroma
    return aligned.chroma.result()


def _flicker(aligned: Aligned) -> tuple[float, float]:
    assert aligned.correction
    return aligned.correction.result().at_centre()
