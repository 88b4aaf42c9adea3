"""Frame rates, timestamps and timecodes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

JUMP = Fraction(1, 2)
"""Seconds. Timestamps that fall back further than this have restarted, as in joined captures."""
_DROP_FRAME = 0x40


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
            return cls.steady(times[0], rate, len(times))
        scale = _timescale(time_base.denominator)
        ticks = [round(time * scale) for time in times]
        last = round((last_duration * time_base or period) * scale)
        return cls(Fraction(1, scale), [*ticks, ticks[-1] + last])

    @classmethod
    def steady(cls, start: Fraction, rate: Fraction, frames: int) -> Timeline:
        scale = _timescale(rate.numerator)
        first, step = round(start * scale), int(scale / rate)
        return cls(Fraction(1, scale), [first + index * step for index in range(frames + 1)])

    @property
    def start(self) -> Fraction:
        return self.ticks[0] * self.time_base

    @property
    def end(self) -> Fraction:
        return self.ticks[-1] * self.time_base

    @property
    def rate(self) -> Fraction:
        """The mean frame rate."""
        return standard_rate((len(self.ticks) - 1) / (self.end - self.start))

    def thinned(self, kept: Sequence[int], rate: Fraction | None = None) -> Timeline:
        """The timeline of only the `kept` frames, the first among them, over the same time.

        A transfer's cadence is evened out, but no frame moves by more than one frame's time, so
        a held title stays held and the sound stays in step. A `rate` spaces all frames alike.
        """
        if rate:
            return Timeline.steady(self.start, rate, len(kept))
        ticks = np.array([self.ticks[index] for index in (*kept, -1)], np.float64)
        slack = (ticks[-1] - ticks[0]) / (len(self.ticks) - 1)
        runs, bends = [(0, len(kept))], 0
        while runs:
            first, last = runs.pop()
            even = np.linspace(ticks[first], ticks[last], last - first + 1)
            moves = np.abs(even - ticks[first : last + 1])
            if moves.max() <= slack:
                ticks[first : last + 1] = even
            else:
                bend, bends = first + int(moves.argmax()), bends + 1
                runs += [(first, bend), (bend, last)]
        uneven = Timeline(self.time_base, [round(tick) for tick in ticks.tolist()])
        return uneven if bends else Timeline.steady(self.start, uneven.rate, len(kept))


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


def unpacked_timecode(packed: int, rate: Fraction | None) -> str | None:
    """A timecode from the 32 bits that DPX holds it in; None if they are undefined or nonsense."""
    digits = f"{packed & 0x3F7F7F3F:08x}"  # the other bits are flags
    if not digits.isdecimal():
        return None
    hours, minutes, seconds, frame = (digits[at : at + 2] for at in range(0, 8, 2))
    if hours >= "24" or minutes >= "60" or seconds >= "60":
        return None
    drops = packed & _DROP_FRAME and (rate is None or drops_frames(rate))
    return f"{hours}:{minutes}:{seconds}{';' if drops else ':'}{frame}"


def packed_timecode(timecode: str | None) -> int | None:
    """The reverse of `unpacked_timecode`."""
    parts = re.fullmatch(r"([0-9]{2}):([0-9]{2}):([0-9]{2})([:;.])([0-9]{2})", timecode or "")
    return parts and int("".join(parts.group(1, 2, 3, 5)), 16) | _DROP_FRAME * (parts[4] != ":")


def drops_frames(rate: Fraction) -> bool:
    """Whether drop-frame timecode exists at this rate."""
    return round(rate) in (30, 60)


def timecode_at(timecode: str | None, rate: Fraction) -> str | None:
    """The nearest timecode that is valid for a film that is given another rate."""
    parts = re.fullmatch(r"(.*)([:;.])(\d+)", timecode or "")
    if not parts:
        return timecode
    frame = min(int(parts[3]), max(round(rate), 1) - 1)
    return f"{parts[1]}{parts[2] if drops_frames(rate) else ':'}{frame:02}"
