"""A film's repairs as one NumPy table in frame order. There may be too many for JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

import numpy as np

from ofr_sdk.analysis.repairs import Kind, Repair
from ofr_sdk.errors import MediaError
from ofr_sdk.jobs.sidecars import RECORD, REPAIRS

KINDS: tuple[Kind, ...] = get_args(Kind)
"""A row's `kind` is a place in this. Stored tables rely on the order, so new kinds go last."""
ROW = np.dtype(
    [("frame", "<u4"), ("box", "<u2", 4), ("kind", "u1"), ("doubt", "<f2"), ("applied", "?")]
)
_CHUNK = 2**20  # rows that are copied at a time


def table_of(frame: int, repairs: Iterable[Repair]) -> np.ndarray:
    rows = [(frame, one.box, KINDS.index(one.kind), one.doubt, one.applied) for one in repairs]
    return np.array(rows, ROW)


def load(record: Path) -> np.ndarray:
    """The table beside this record, mapped rather than read. Raises MediaError if it is damaged."""
    path = record.with_name(record.name.removesuffix(RECORD) + REPAIRS)
    try:
        table: np.ndarray = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise MediaError(f"{path}: the list of repairs is missing or damaged") from error
    if table.dtype != ROW or table.ndim != 1:
        raise MediaError(f"{path}: this is not a list of repairs")
    return table


def of_frames(table: np.ndarray, frames: list[int]) -> Iterator[np.ndarray]:
    """The rows of these frames, a piece at a time."""
    for start in range(0, len(table) if frames else 0, _CHUNK):
        piece = table[start : start + _CHUNK]
        yield piece[np.isin(piece["frame"], frames)]


def save(path: Path, pieces: Iterable[np.ndarray]) -> int:
    """Write the pieces as one table, with no more than one in memory. Returns its length."""
    count = 0
    with path.open("wb") as file:

        def write_header() -> None:  # NumPy leaves room in it for any length
            header = {"descr": ROW.descr, "fortran_order": False, "shape": (count,)}
            np.lib.format.write_array_header_1_0(file, header)

        write_header()
        for piece in pieces:
            file.write(piece.tobytes())
            count += len(piece)
        file.seek(0)
        write_header()
    return count
