"""Checks on the values of a decisions file. Each returns the value in its plain form."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Real
from typing import Any

from ofr_sdk.errors import SettingError

END = 2**31 - 1
"""Where a range stops that runs to the end of the film."""
FARTHEST_PIXEL = 100_000
TWICE = "(given twice)"
"""Stands for the value of a key that an object gives more than once. Compare it with `is`."""
_LONGEST_QUOTE = 60


class Mistake(SettingError):
    """A wrong value, with the keys and positions that lead to it from the top of the file."""

    def __init__(self, cause: str, *place: str | int) -> None:
        super().__init__(cause, *place)
        self.cause, self.place = cause, place
        self.key: str | None = None
        """The key that is at fault, if the place is that of its object."""

    def within(self, step: str | int) -> Mistake:
        """The same mistake, seen from one key or position further out."""
        outer = Mistake(self.cause, step, *self.place)
        outer.key = self.key
        return outer

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)
        return f"{''.join(steps).lstrip('.')}: {self.cause}" if self.place else self.cause


@contextmanager
def inside(step: str | int) -> Iterator[None]:
    """Add a key or a position to the place of any mistake in the block."""
    try:
        yield
    except Mistake as mistake:
        raise mistake.within(step) from None


def quoted(value: Any) -> str:
    """A value as the file spells it, cut short, on one line."""
    text = json.dumps(value, default=repr)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def expected(what: str, found: Any) -> Mistake:
    return Mistake(f"expected {what}, found {quoted(found)}")


def one_of(value: Any, choices: Collection[str], what: str) -> str:
    """One of these words. The mistake names the nearest, or else all of them."""
    if isinstance(value, str) and value in choices:
        return value
    close = get_close_matches(str(value)[:_LONGEST_QUOTE].lower(), choices, 1)
    hint = f'did you mean "{close[0]}"?' if close else f"use {', '.join(choices)}"
    raise Mistake(f"unknown {what} {quoted(value)}; {hint}")


def table(value: Any, required: Collection[str], optional: Collection[str]) -> dict[str, Any]:
    """An object with these keys and no others. A key that is null counts as left out."""
    if not isinstance(value, dict):
        raise expected("an object in { }", value)
    for key, item in value.items():
        try:
            one_of(key, (*required, *optional), "key")
            if item is TWICE:
                raise Mistake(f"{quoted(key)} is given twice")
        except Mistake as mistake:
            mistake.key = key
            raise
    for key in required:
        if value.get(key) is None:
            raise Mistake(f'"{key}" is missing')
    return {key: item for key, item in value.items() if item is not None}


def each[T](values: Any, check: Callable[[Any], T]) -> tuple[T, ...]:
    if not isinstance(values, list | tuple | set | frozenset):
        raise expected("a list in [ ]", values)
    checked: list[T] = []
    try:
        checked.extend(map(check, values))
    except Mistake as mistake:
        raise mistake.within(len(checked)) from None
    return tuple(checked)


def _within(value: Any, low: float, high: float) -> bool:
    is_number = isinstance(value, int | float | Real) and not isinstance(value, bool)
    return is_number and low <= value <= high


def _whole(values: Any, count: int, low: int, high: int) -> bool:
    return (
        isinstance(values, list | tuple)
        and len(values) == count
        and all(_within(value, low, high) and value == int(value) for value in values)
    )


def frame(value: Any) -> int:
    if not _whole([value], 1, 0, END):
        raise expected("a frame number, counted from 0", value)
    return int(value)


def frames(value: Any) -> range:
    if isinstance(value, range) and value.step == 1:
        value = value.start, value.stop
    if isinstance(value, list | tuple) and len(value) == 2 and value[1] is None:
        value = value[0], END
    if not _whole(value, 2, 0, END):
        raise expected("[first, stop] in whole frames from 0, such as [120, 180]", value)
    first, stop = map(int, value)
    if stop <= first:
        raise Mistake(
            f"{quoted(value)} holds no frame: a range stops just before its second number, "
            f"so frame {first} alone is [{first}, {first + 1}]"
        )
    return range(first, stop)


def strength(value: Any) -> float:
    if not _within(value, 0, 1):
        raise expected("a number from 0 to 1", value)
    return float(value)


def box(value: Any) -> tuple[int, int, int, int]:
    if not _whole(value, 4, -FARTHEST_PIXEL, FARTHEST_PIXEL):
        raise expected("[x, y, width, height] in whole pixels", value)
    x, y, width, height = map(int, value)
    if min(width, height) < 1:
        raise expected("a width and a height of at least 1 in [x, y, width, height]", value)
    return x, y, width, height


def area(value: Any) -> str | tuple[int, int, int, int]:
    if value in ("auto", "full"):
        return value
    if isinstance(value, str):  # as --area spells it
        parts = [part.strip() for part in value.split(",")]
        if len(parts) != 4 or not all(part.isdecimal() and len(part) < 7 for part in parts):
            raise expected('"auto", "full" or [x, y, width, height]', value)
        value = [int(part) for part in parts]
    if min(box(value)) < 0:
        raise expected("an area inside the frame", value)
    return box(value)


def _corner(value: Any) -> tuple[float, float]:
    pair = isinstance(value, list | tuple) and len(value) == 2
    if not (pair and all(_within(part, -FARTHEST_PIXEL, FARTHEST_PIXEL) for part in value)):
        raise expected("a corner [x, y] in pixels", value)
    x, y = (int(part) if part == int(part) else float(part) for part in value)
    return x, y


def polygon(value: Any) -> tuple[tuple[float, float], ...]:
    corners = each(value, _corner)
    if len(distinct := list(dict.fromkeys(corners))) >= 3:
        (x0, y0), (x1, y1) = distinct[:2]
        if any((x - x0) * (y1 - y0) != (y - y0) * (x1 - x0) for x, y in distinct):
            return corners
    raise expected("three or more corners that are not all on one line", value)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise expected("text in quotes", value)
    if any("\ud800" <= letter <= "\udfff" for letter in value):
        raise expected("text without half of a \\u pair", value)
    return value
