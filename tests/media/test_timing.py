"""Timecodes and timelines."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ofr_sdk.media.timing import Timeline, later_timecode, standard_rate

NTSC = Fraction(30000, 1001)
RATES = st.sampled_from([Fraction(16), Fraction(50, 3), Fraction(24000, 1001), NTSC, 2 * NTSC])


@pytest.mark.parametrize(
    ("start", "frames", "rate", "wanted"),
    [
        ("00:00:59;29", 1, NTSC, "00:01:00;02"),
        ("00:09:59;29", 1, NTSC, "00:10:00;00"),
        ("00:00:00;00", 107892, NTSC, "01:00:00;00"),
        ("00:00:59;59", 1, 2 * NTSC, "00:01:00;04"),
        ("23:59:59:17", 1, Fraction(18), "00:00:00:00"),
    ],
)
def test_later_timecodes(start, frames, rate, wanted):
    assert later_timecode(start, frames, rate) == wanted


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**5), st.integers(1, 10**5), st.sampled_from(":;"))
def test_timecodes_add_up(first, second, mark):
    start = f"00:00:00{mark}00"
    in_steps = later_timecode(later_timecode(start, first, NTSC), second, NTSC)
    assert in_steps == later_timecode(start, first + second, NTSC)


@settings(derandomize=True, deadline=None)
@given(RATES, st.integers(0, 10**6), st.integers(1, 300))
def test_millisecond_times_return_to_their_rate(rate, first, count):
    stamps = [round((first + index) / rate * 1000) for index in range(count)]
    timeline = Timeline.of(stamps, 0, Fraction(1, 1000), standard_rate(Fraction(float(rate))))
    assert timeline.end - timeline.start == count / rate
    assert abs(timeline.start - first / rate) < 0.001


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.integers(-5000, 5000), min_size=1))
def test_any_timestamps_give_every_frame_a_later_time(stamps):
    ticks = Timeline.of(stamps, 0, Fraction(1, 1000), Fraction(24)).ticks
    assert len(set(ticks)) == len(stamps) + 1
    assert ticks == sorted(ticks)
