"""Launching the kernels of pixels.cu. The records here mirror its structs, field for field."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ofr_sdk.plugins.compiler import Variant, launch

VARIANT = Variant("pixels.cu", ("HALF=1",))
KINDS = ("uint8", "uint16", "float16", "float32")
BLOCK = (32, 8, 1)


class Map(NamedTuple):
    values: int = 0
    rows: int = 0
    columns: int = 0


class Component(NamedTuple):
    source: int = 0
    target: int = 0
    row_stride: int = 0
    step: int = 0
    rows: int = 0
    columns: int = 0
    top: int = 0
    left: int = 0
    height: int = 0
    width: int = 0
    zero: float = 0.0
    span: float = 1.0
    down: int = 1
    across: int = 1
    result: int = 0
    gain: Map = Map()
    offset: Map = Map()
    amount: Map = Map()
    tile: Map = Map()


class Frame(NamedTuple):
    parts: tuple[Component, ...]
    """Three, or one for a kernel that serves the first alone."""
    kind: int
    peak: int
    shift: int
    linear: bool
    by_field: bool
    red: float
    blue: float
    corners: int = 0
    side: int = 0


def run(name: str, frame: Frame, rows: int, columns: int, stream: int, layers: int = 1) -> None:
    """Queue a kernel with a thread for each of these places."""
    whole = frame._replace(parts=(*frame.parts, Component(), Component())[:3])
    launch(VARIANT, name, (columns, rows, layers), BLOCK, list(_words(whole)), stream)


def _words(record: tuple[Any, ...]) -> Iterator[int]:
    for value in record:
        if isinstance(value, tuple):
            yield from _words(value)
        else:
            yield int(np.float32(value).view(np.uint32) if isinstance(value, float) else value)
