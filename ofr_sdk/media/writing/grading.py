"""Applying a colour look-up table to frames."""

from __future__ import annotations

import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from av.filter import Graph

from ofr_sdk.media.formats.cube import Lut, Table
from ofr_sdk.media.frames import FLOAT, blank, views_of
from ofr_sdk.media.reel import Colour, Reel
from ofr_sdk.media.writing.conversion import exactly
from ofr_sdk.pictures.video import BT709, FULL, RGB, duplicate, filter_graph

_SHOWN = Colour(FULL, RGB, BT709, BT709)
"""A viewing LUT does not say what it is for, and nearly all are for BT.709."""
_WHOLE = [[0, 0, 0], [1, 1, 1]]


def graded(reel: Reel) -> Reel:
    """The film once a LUT is applied: RGB for a display, at the source's depth or more."""
    bits = reel.layout.bits or 16
    name = blank(0, 0, "rgb", bits if bits in (8, 10, 12) else 16, reel.layout.alpha).format.name
    forgotten = {
        "profile": None,
        "chromaticities": None,
        "chroma_siting": None,
        "still_codec": None,
    }
    return replace(reel, format=name, colour=_SHOWN, log=False, **forgotten)  # type: ignore[arg-type]


class Grader:
    """Looks up a film's stored values, with white at 1. Any thread may call it."""

    def __init__(self, lut: Lut, reel: Reel) -> None:
        self._lut, self._result = lut, graded(reel)
        self._floats, self._deep = (
            replace(self._result, format=blank(0, 0, "rgb", depth, reel.layout.alpha).format.name)
            for depth in (FLOAT, 16)
        )
        self._local = threading.local()

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        curves, cube = self._lut.curves, self._lut.cube
        if curves or (cube and cube.domain.tolist() != _WHOLE):
            frame = self._shaped(frame)
        if cube:
            if not hasattr(self._local, "graph"):
                self._local.graph = _interpolator(cube, self._deep)
            # In integers, since the filter crashes on a NaN, even in the padding of a row.
            self._local.graph.vpush(exactly(frame, self._deep))
            frame = self._local.graph.vpull()
        frame = exactly(frame, self._result)
        _SHOWN.tag(frame)
        return frame

    def _shaped(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Floats that have been through the curves, and on which the cube runs from 0 to 1."""
        floats = exactly(frame, self._floats)
        floats = duplicate(frame) if floats is frame else floats
        curves, cube = self._lut.curves, self._lut.cube
        for colour, plane in enumerate(views_of(floats)[:3]):
            if curves:
                low, high = curves.domain[:, colour]
                points = np.linspace(low, high, len(curves.values))
                plane[...] = np.interp(np.nan_to_num(plane), points, curves.values[:, colour])
            if cube:
                low, high = cube.domain[:, colour]
                plane[...] = (plane - low) / (high - low)
        return floats


def _interpolator(cube: Table, reel: Reel) -> Graph:
    """FFmpeg's tetrahedral interpolation. It takes a table only from a file, in its own dialect."""
    rows = cube.values.reshape(-1, 3)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.cube"
        text = ("%.7f %.7f %.7f\n" * len(rows)) % tuple(rows.ravel().tolist())
        path.write_text(f"LUT_3D_SIZE {len(cube.values)}\n{text}")
        table = "lut3d", {"file": str(path), "interp": "tetrahedral"}
        return filter_graph(reel.width, reel.height, reel.format, table)
