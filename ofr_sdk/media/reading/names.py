"""How the frames of an image sequence are named, and which number in a name counts them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter

_DIGITS = re.compile(r"[0-9]+")
_ZEROED = str.maketrans("123456789", "0" * 9)
_PRINTF, _HASHES = re.compile(r"%%|%(0[0-9]{1,2})?d"), re.compile(r"#+")
# A number counts frames, and not versions or cameras, if it is this wide or has this many values.
_COUNTER_DIGITS, _COUNTER_VALUES = 3, 10
_CLOCK = re.compile(r"0{6}|00\D00\D00")
_TIMECODE = re.compile(r"(?<!0)00\D00\D00\D00(?=[^0]*$)")

Frame = tuple[int, str]
"""A frame's number and its file's name."""


@dataclass(frozen=True)
class Pattern:
    """How the frames of a sequence are named."""

    prefix: str
    digits: int
    suffix: str
    """All that follows the number, the extension too."""

    @classmethod
    def parse(cls, name: str) -> Pattern | None:
        """From a name in which `%06d` or `######` stands for the number."""
        return next(iter(cls.readings(name)), None)

    @classmethod
    def readings(cls, name: str) -> list[Pattern]:
        """Every way to take a name as a pattern, the likeliest first.

        That is the last `%06d`, then the longest run of `#`, then a bare `%d`.
        """
        ranked = []
        for found in _PRINTF.finditer(name):
            if found[0] != "%%":
                sides = name[: found.start()], name[found.end() :]
                prefix, suffix = (side.replace("%%", "%") for side in sides)
                rank = len(name) if found[1] else 0
                ranked.append((rank, found.start(), cls(prefix, int(found[1] or 1), suffix)))
        for found in _HASHES.finditer(name):
            pattern = cls(name[: found.start()], len(found[0]), name[found.end() :])
            ranked.append((len(found[0]) - 1, found.start(), pattern))
        return [pattern for *_, pattern in sorted(ranked, key=lambda r: r[:2], reverse=True)]

    def name(self, number: int) -> str:
        return f"{self.prefix}{number:0{self.digits}}{self.suffix}"

    def matches(self, name: str) -> bool:
        """Whether the name has this form, with any padding."""
        return bool(self.frames_among([name]))

    def frames_among(self, names: Iterable[str]) -> list[Frame]:
        shape = re.compile(f"{re.escape(self.prefix)}([0-9]+)(?i:{re.escape(self.suffix)})")
        return sorted((int(m[1]), m[0]) for m in map(shape.fullmatch, names) if m)

    def __str__(self) -> str:
        """A name that `parse` reads back as this pattern."""
        hashed = f"{self.prefix}{'#' * self.digits}{self.suffix}"
        if Pattern.parse(hashed) == self:
            return hashed
        prefix, suffix = (side.replace("%", "%%") for side in (self.prefix, self.suffix))
        return f"{prefix}%0{self.digits}d{suffix}"


def skeleton_of(name: str) -> tuple[str, ...]:
    """The text around a name's numbers."""
    stem, _, extension = name.rpartition(".")
    return (*_DIGITS.split(stem), extension.lower())


def sequences_among(names: list[str]) -> Iterator[tuple[Pattern | None, list[Frame]]]:
    """Sort the names of pictures into sequences. A name with no number stands alone."""
    shaped, alike = defaultdict(list), defaultdict(list)
    # A name's shape has 0 for every digit. Names of one shape have their numbers in one place.
    for name, shape in zip(names, "/".join(names).translate(_ZEROED).split("/"), strict=False):
        shaped[shape].append(name)
    for shape in sorted(shaped):
        alike[skeleton_of(shape)].append(shape)
    for skeleton, shapes in alike.items():
        members = [name for shape in shapes for name in shaped[shape]]
        fields: list[list[str]] = [[] for _ in skeleton[2:]]
        for shape in shapes:
            for field, found in zip(fields, _DIGITS.finditer(shape), strict=False):
                span = slice(*found.span())
                field += [name[span] for name in shaped[shape]]
        if not fields:
            yield from ((None, [(0, name)]) for name in members)
            continue
        for place, frames in _sequences(members, fields, shapes[0]):
            yield from _by_padding(sorted(frames, key=itemgetter(0)), place)


def _sequences(
    names: list[str], fields: list[list[str]], shape: str
) -> list[tuple[int, Iterable[Frame]]]:
    """Divide names that differ only in their numbers, which `fields` holds in columns.

    Each sequence comes with the place of the number that counts its frames.
    """
    counts = [len(set(field)) for field in fields]
    varying = [place for place, count in enumerate(counts) if count > 1] or [len(fields) - 1]
    if len(varying) > 1 and (timed := _timed(fields, counts, shape)):
        return [(timed[0], zip(timed[1], names, strict=True))]
    counters = [
        place
        for place in varying
        if counts[place] >= _COUNTER_VALUES or len(max(fields[place], key=len)) >= _COUNTER_DIGITS
    ]
    # Reel, scene and shot are written before the frame.
    place = counters[-1] if counters else max(varying, key=lambda at: (counts[at], at))
    frames = zip(map(int, fields[place]), names, strict=True)
    if len(varying) == 1:
        return [(place, frames)]
    reels, others = defaultdict(list), (fields[at] for at in varying if at != place)
    for reel, frame in zip(zip(*others, strict=True), frames, strict=True):
        reels[reel].append(frame)
    if 2 * len(reels) > len(names) > 2:
        # Such short reels mean that the other numbers describe frames, as a key code does.
        for at, numbers, step in _unbroken(fields, counts):
            if step == 1 and at in counters:
                return [(at, zip(numbers, names, strict=True))]
    return [(place, reels[reel]) for reel in sorted(reels)]


def _unbroken(fields: list[list[str]], counts: list[int]) -> Iterator[tuple[int, list[int], int]]:
    """The place, numbers and step of each field that could count all the names, closest first."""
    total = len(fields[0])
    unique = {at: list(map(int, fields[at])) for at, count in enumerate(counts) if count == total}
    for place in sorted(unique, key=lambda at: max(unique[at]) - min(unique[at])):
        ordered = sorted(unique[place])
        step = min(after - before for before, after in pairwise(ordered))
        if ordered[-1] - ordered[0] < 2 * total * step:  # as two reels' numbers are not
            yield place, unique[place], step


def _timed(fields: list[list[str]], counts: list[int], shape: str) -> tuple[int, list[int]] | None:
    """The counter's place and the frames' numbers, if the other numbers tell the time."""
    stem = shape.rpartition(".")[0]
    spans = [found.span() for found in _DIGITS.finditer(stem)]
    for place, numbers, _ in _unbroken(fields, counts):
        start, end = spans[place]
        clocks = (m.span() for m in _CLOCK.finditer(stem) if m.end() <= start or m.start() >= end)
        in_clock = {at for a, b in clocks for at, (c, d) in enumerate(spans) if c < b and d > a}
        if any(counts[at] > 1 for at in in_clock):
            return place, numbers
    if _TIMECODE.search(stem) and max(counts[:-4], default=1) == 1:
        times = [tuple(map(int, time)) for time in zip(*fields[-4:], strict=True)]
        base = max(frame for *_, frame in times) + 1
        return len(fields) - 1, [((h * 60 + m) * 60 + s) * base + f for h, m, s, f in times]
    return None


def _by_padding(frames: list[Frame], place: int) -> Iterator[tuple[Pattern, list[Frame]]]:
    """`s_1921.dpx` is no frame of `s_0086400.dpx`'s reel, but `f_9.png` is one of `f_010.png`'s."""
    widths = defaultdict(list)
    for frame in frames:
        widths[len(frame[1])].append(frame)
    groups = [frames]
    padded = [w for w, (first, *_) in widths.items() if _number(first[1], place)[0][0] == "0"]
    if padded and min(widths) < max(padded):
        short = [frame for frame in frames if len(frame[1]) < max(padded)]
        if short[-1][0] + 1 != widths[max(padded)][0][0]:
            groups = [short, [frame for frame in frames if len(frame[1]) >= max(padded)]]
    for group in groups:
        name = group[0][1]
        number = _number(name, place)
        yield Pattern(name[: number.start()], len(number[0]), name[number.end() :]), group


def _number(name: str, place: int) -> re.Match[str]:
    return list(_DIGITS.finditer(name))[place]
