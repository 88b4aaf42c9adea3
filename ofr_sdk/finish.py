"""From a network's output to the caller's frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ofr_sdk import compose
from ofr_sdk.alignment import Aligned
from ofr_sdk.blocks import Output
from ofr_sdk.results import Restored
from ofr_sdk.strengths import Strengths


def finish(
    aligned: Aligned, neighbours: Sequence[Aligned], output: Output, strengths: Strengths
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
    chroma = None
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
