"""Frame rates, timestamps and timecodes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

JUMP = Fraction(1, 2)
"""Seconds. Timestamps that fall back further than this have restarted, as in joined captures."""


def standard_rate(rate: Fraction) -> Fraction:
    """Undo the rounding of rates such as 24000/1001, which headers store as floats or times."""
    ntsc = Fraction(round(rate) * 1000, 1001)
    return ntsc if abs(rate - ntsc) < rate / 20000 else rate.limit_denominator(1001)


class Clock:
    """Makes one stream's times rise, filling in those that are missing."""

    def __init__(self, tick: Fraction) -> None:
        self._tick = tick
        self._offset = Fraction(0)
        self._last: Fraction | None = None
        self._due = Fraction(0)

    def place(self, time: Fraction | None, duration: Fraction) -> Fraction:
        time = self._due if time is None else time + self._offset
        if self._last is not None and time < self._last - JUMP:
            self._offset += self._due - time
            time = self._due
        if self._last is not None:
            time = max(time, self._last + self._tick)
        self._last, self._due = time, time + duration
        return time


@dataclass(frozen=True)
class Timeline:
    """When each frame is shown."""

    time_base: Fraction
    ticks: list[int]
    """Each frame's start, and then the last one's end."""

    @classmethod
    def of(
        cls, stamps: Sequence[int | None], last_duration: int, time_base: Fraction, rate: Fraction
    ) -> Timeline:
        """From the source's timestamps. If they only round a constant rate, that rate is kept."""
        clock, period = Clock(time_base), 1 / rate
        times = [clock.place(None if s is None else s * time_base, period) for s in stamps]
        slack = min(time_base, period / 4)
        if all(abs(time - times[0] - index * period) <= slack for index, time in enumerate(times)):
            scale = _timescale(rate.numerator)
            first, step = round(times[0] * scale), int(period * scale)
            return cls(Fraction(1, scale), [first + i * step for i in range(len(times) + 1)])
        scale = _timescale(time_base.denominator)
        ticks = [round(time * scale) for time in times]
        last = round((last_duration * time_base or period) * scale)
        return cls(Fraction(1, scale), [*ticks, ticks[-1] + last])

    @property
    def start(self) -> Fraction:
        return self.ticks[0] * self.time_base

    @property
    def end(self) -> Fraction:
        return self.ticks[-1] * self.time_base


def _timescale(per_second: int) -> int:
    """A multiple of `per_second` that is fine enough to place the picture against the sound."""
    return per_second * -(-10000 // per_second)


def later_timecode(timecode: str, frames: int, rate: Fraction) -> str:
    """The SMPTE ST 12 timecode `frames` frames on. A semicolon marks drop-frame."""
    parts = re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", timecode)
    if not frames or not parts:
        return timecode
    hours, minutes, seconds, frame = map(int, parts.group(1, 2, 3, 5))
    base = max(round(rate), 1)
    # Drop-frame skips this many numbers each minute, except every tenth minute.
    skip = base // 15 if parts[4] != ":" else 0
    minutes += 60 * hours
    count = (60 * minutes + seconds) * base + frame - skip * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * base - 9 * skip)
    count += skip * (9 * tens + max(rest - skip, 0) // (60 * base - skip))
    seconds, frame = divmod(count, base)
    return (
        f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{parts[4]}{frame:02}"
    )
