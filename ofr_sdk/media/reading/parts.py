"""A DVD's title, which the disc cuts into VOB files wherever a gigabyte is full."""

from __future__ import annotations

import io
import os
import re
from bisect import bisect
from itertools import accumulate
from pathlib import Path

from ofr_sdk.errors import MediaError

_PART = re.compile(r"(VTS_[0-9]{2})_([1-9])\.VOB", re.IGNORECASE)  # part 0 is the menu


def parts_of(path: Path) -> list[Path]:
    """All the files of the film that `path` is one of, in order."""
    parts = _siblings(path)
    if missing := [n for n in range(min(parts), max(parts)) if n not in parts]:
        raise MediaError(f"{path}: part {missing[0]} of its title is missing")
    return [parts[number] for number in sorted(parts)]


def is_later_part(path: Path) -> bool:
    """Whether this file is read as part of an earlier one."""
    parts = _siblings(path)
    return parts[min(parts)] != path


def _siblings(path: Path) -> dict[int, Path]:
    if not (own := _PART.fullmatch(path.name)):
        return {1: path}
    named = ((_PART.fullmatch(other.name), other) for other in path.parent.iterdir())
    return {int(found[2]): other for found, other in named if found and found[1] == own[1]}


class Joined(io.RawIOBase):
    """Several files, read as one."""

    def __init__(self, parts: list[Path]) -> None:
        self.name, self._parts, self._at = str(parts[0].absolute()), parts, 0
        self._starts = list(accumulate((part.stat().st_size for part in parts), initial=0))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._starts[-1])[whence])
        return self._at

    def read(self, size: int = -1) -> bytes:
        part = bisect(self._starts, self._at) - 1
        if part == len(self._parts):
            return b""
        with self._parts[part].open("rb", buffering=0) as file:
            file.seek(self._at - self._starts[part])
            data = file.read(size)
        self._at += len(data)
        return data
