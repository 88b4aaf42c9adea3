"""A film's repairs as a list for a person: most doubtful first, and a lasting repair only once."""

from __future__ import annotations

import threading
from bisect import bisect, bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

Box = tuple[int, int, int, int]
"""Left, top, width and height, in the source's pixels."""

LEAST_OVERLAP = 0.25
"""The share of their union that two boxes must have in common, to be one thing in two frames."""
SCRATCH_WANDER = 3
"""Pixels that a scratch may move sideways between frames."""
SCRATCH_BREAK = 2
"""Frames in which a scratch may be missed and still be the same one."""
CHUNK = 2**20
FIRST_BATCH = 2**12


@dataclass(frozen=True)
class Item:
    """One thing that was repaired, or doubted and left alone, in all the frames that it lasts."""

    frame: int
    box: Box
    """Where it is most doubtful."""
    kind: str
    doubt: float
    applied: bool
    places: tuple[tuple[int, Box], ...]
    """Its frames, in order, each with its box."""

    @property
    def frames(self) -> tuple[int, int]:
        return self.places[0][0], self.places[-1][0] + 1


class Repairs:
    """A film's repairs. `table` has a row for each, in frame order, and may be mapped from a file.

    Its fields are frame, box, kind (a place in `kinds`), doubt (float16) and applied. There may be
    tens of millions of rows, so only as many are ranked as are asked for.
    """

    def __init__(self, table: np.ndarray, kinds: Sequence[str], cuts: Sequence[int]) -> None:
        self._table, self.kinds, self._cuts = np.asarray(table), tuple(kinds), cuts
        self._frames = self._table["frame"]
        self._rankings: dict[object, tuple[list[Item], Iterator[Item]]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._table)

    def ranked(self, stop: int, kind: str | None = None, applied: bool | None = None) -> list[Item]:
        """The `stop` most doubtful items, of one kind or outcome if that is given."""
        with self._lock:
            found, rest = self._rankings.setdefault(
                (kind, applied), ([], self._items(kind, applied))
            )
            found += islice(rest, max(stop - len(found), 0))
            return found[:stop]

    def in_frame(self, frame: int) -> list[Item]:
        """A frame's repairs, each on its own."""
        return [self._item(row, [(frame, self._box([row]))]) for row in self._rows_of(frame)]

    def _items(self, kind: str | None, applied: bool | None) -> Iterator[Item]:
        taken: set[int] = set()
        for row in self._by_doubt(kind, applied):
            if row not in taken:
                yield self._followed(row, taken)

    def _by_doubt(self, kind: str | None, applied: bool | None) -> Iterator[int]:
        """Row numbers, found in ever larger batches, each by one pass over the table."""
        ceiling, size = np.iinfo(np.int64).max, FIRST_BATCH
        while True:
            best = np.empty(0, np.int64)
            for start in range(0, len(self._table), CHUNK):
                rows = self._table[start : start + CHUNK]
                least = int(best.min()) >> _DOUBT_SHIFT if len(best) == size else 0
                wanted = _doubt_steps(rows) >= least
                if kind is not None:
                    wanted &= rows["kind"] == self.kinds.index(kind)
                if applied is not None:
                    wanted &= rows["applied"] == applied
                places = np.flatnonzero(wanted)
                keys = _keys(rows[places], start + places)
                best = np.concatenate([best, keys[keys < ceiling]])
                if len(best) > size:
                    best = np.partition(best, -size)[-size:]
            yield from (_LAST_ROW - (np.sort(best)[::-1] & _LAST_ROW)).tolist()
            if len(best) < size:
                return
            ceiling, size = best.min(), size * 8

    def _followed(self, seed: int, taken: set[int]) -> Item:
        """The item that row `seed` is part of. Its rows are added to `taken`."""
        row = self._table[seed]
        frame, scratch = int(row["frame"]), self.kinds[row["kind"]] == "scratch"
        rows = self._matches(row, frame, self._box([seed]), taken) if scratch else [seed]
        taken.update(rows)
        places = {frame: self._box(rows)}
        shot = bisect(self._cuts, frame)
        for step in -1, 1:
            last = frame
            for other in count(frame + step, step):
                missed = abs(other - last) - 1
                if missed > SCRATCH_BREAK * scratch or bisect(self._cuts, other) != shot:
                    break
                if rows := self._matches(row, other, places[last], taken):
                    taken.update(rows)
                    places[other], last = self._box(rows), other
        return self._item(seed, sorted(places.items()))

    def _matches(self, like: np.void, frame: int, box: Box, taken: set[int]) -> list[int]:
        """The free rows of a frame that continue `box`. A scratch may be in several pieces."""
        numbers = self._rows_of(frame)
        rows = self._table[numbers.start : numbers.stop]
        alike = (rows["kind"] == like["kind"]) & (rows["applied"] == like["applied"])
        x, y, w, h = rows["box"].astype(np.int64).T
        scratch = self.kinds[like["kind"]] == "scratch"
        if scratch:
            apart = np.abs(x + w / 2 - box[0] - box[2] / 2)
            fit = (apart <= SCRATCH_WANDER + np.minimum(w, box[2]) / 2).astype(float)
        else:
            across = np.minimum(x + w, box[0] + box[2]) - np.maximum(x, box[0])
            down = np.minimum(y + h, box[1] + box[3]) - np.maximum(y, box[1])
            common = np.maximum(across, 0) * np.maximum(down, 0)
            fit = common / np.maximum(w * h + box[2] * box[3] - common, 1)
        near = np.flatnonzero(alike & (fit >= LEAST_OVERLAP))
        free = [numbers[at] for at in near[np.argsort(-fit[near])] if numbers[at] not in taken]
        return free if scratch else free[:1]

    def _rows_of(self, frame: int) -> range:
        # NumPy's own search would first copy the whole column.
        start, stop = (bisect_left(self._frames, at, key=int) for at in (frame, frame + 1))
        return range(start, stop)

    def _box(self, rows: list[int]) -> Box:
        return union(self._table["box"][rows].tolist())

    def _item(self, number: int, places: list[tuple[int, Box]]) -> Item:
        row = self._table[number]
        frame, doubt = int(row["frame"]), round(float(row["doubt"]), 3)
        kind, applied = self.kinds[row["kind"]], bool(row["applied"])
        return Item(frame, self._box([number]), kind, doubt, applied, tuple(places))


def union(boxes: Sequence[Box]) -> Box:
    """The least box that holds them all."""
    left, top = min(box[0] for box in boxes), min(box[1] for box in boxes)
    right, bottom = max(x + w for x, _, w, _ in boxes), max(y + h for _, y, _, h in boxes)
    return left, top, right - left, bottom - top


# A row's rank is one integer, which holds from its top bits down: doubt, area and earliness.
_DOUBT_SHIFT, _AREA_SHIFT, _LARGEST_AREA, _LAST_ROW = 48, 32, 2**16 - 1, 2**32 - 1


def _doubt_steps(rows: np.ndarray) -> np.ndarray:
    """The doubts' own bits, which are in the same order as their values, and quicker to compare."""
    return rows["doubt"].view("<i2") & np.int16(0x7FFF)


def _keys(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    area = np.minimum(rows["box"][:, 2].astype(np.int64) * rows["box"][:, 3], _LARGEST_AREA)
    doubt = _doubt_steps(rows).astype(np.int64)
    return doubt << _DOUBT_SHIFT | area << _AREA_SHIFT | _LAST_ROW - numbers
