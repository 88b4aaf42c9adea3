"""The videos that a job can write beside its output: its masks, and before beside after."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np

from ofr_sdk.analysis.flow import reduce
from ofr_sdk.evidence.viewing import viewable
from ofr_sdk.media.reel import Colour, Reel
from ofr_sdk.media.writing.encoding import Encoding, plan
from ofr_sdk.pictures.video import FULL, RGB, colour_views, widened

PREVIEW_SIDE = 1920


def preview_size(reel: Reel) -> tuple[int, int]:
    """The height and width of a `preview`."""
    scale = min(1, PREVIEW_SIDE / max(reel.width, reel.height))
    return max(1, round(reel.height * scale)), max(1, round(reel.width * scale))


def preview(frame: av.VideoFrame, reel: Reel) -> np.ndarray:
    """A frame as (h, w, 3) 8-bit BGR, no larger than HD."""
    picture, (height, width) = viewable(widened(frame)), preview_size(reel)
    # Averaging by any factor but two is several times slower.
    while len(picture) >= 2 * height and picture.shape[1] >= 2 * width:
        picture = reduce(picture, 2)
    return cv2.resize(picture, (width, height))


def mask_encoding(reel: Reel, output: Path) -> Encoding:
    tags = Colour(FULL, RGB)
    return plan("ffv1", replace(reel, format="bgr0", colour=tags, chroma_siting=None), output)[0]


def mask_frame(masks: np.ndarray | None, reel: Reel) -> av.VideoFrame:
    """A frame of the mask video: dirt in red and scratches in green."""
    frame = av.VideoFrame(reel.width, reel.height, "bgr0")
    np.frombuffer(memoryview(frame.planes[0]), np.uint8)[:] = 0
    if masks is not None:
        red, green, _ = colour_views(frame)
        red[...], green[...] = masks
    return frame


def comparison_encoding(reel: Reel, output: Path) -> Encoding:
    height, width = preview_size(reel)
    size = height + height % 2, 2 * width
    shown = Reel(size[1], size[0], "bgr24", reel.rate, reel.time_base, Colour(FULL, RGB))
    kept = {name: getattr(reel, name) for name in ("pixel_shape", "display_matrix", "timecode")}
    return plan("h264", replace(shown, **kept), output)[0]


def comparison_frame(before: np.ndarray, after: np.ndarray) -> av.VideoFrame:
    pair = np.pad(np.hstack([before, after]), ((0, len(before) % 2), (0, 0), (0, 0)), "edge")
    return av.VideoFrame.from_ndarray(pair, format="bgr24")


def change(before: np.ndarray, after: np.ndarray) -> float:
    """The root mean square difference, with white at 1."""
    return round(cv2.norm(before, after) / before.size**0.5 / 255, 6)
