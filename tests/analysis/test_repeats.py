"""Which frames only repeat the one before."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shots import dirty, shot

from ofr_sdk.analysis import repeats
from ofr_sdk.analysis.pyramid import Pyramid


def found(frames):
    changes = [repeats.change(a, b) for a, b in itertools.pairwise(map(Pyramid.of, frames))]
    reach = repeats.REACH
    return [
        repeats.is_repeat(changes[max(0, n - reach) : n + reach + 1], min(n, reach))
        for n in range(len(changes))
    ]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(holds=st.lists(st.integers(1, repeats.MAX_HOLD), min_size=2, max_size=7))
def test_holds_of_any_length_are_found(holds):
    order = np.repeat(np.arange(len(holds)), holds)
    frames = dirty(shot(len(holds), (48, 64)), specks=1)[0][order]
    frames += np.random.default_rng(0).normal(0, 0.002, frames.shape).astype(np.float32)
    assert found(frames) == list(np.diff(order) == 0)


@pytest.mark.parametrize("grain", [0, 0.006])
def test_a_drawing_photographed_twice_is_two_frames(grain):
    """With grain, the dirt is too fine to show. Without, there is only the dirt."""
    drawings = np.kron(shot(6, (80, 100), speed=4) > 0.5, np.ones((8, 8))) * 0.6 + 0.2
    frames = np.repeat(drawings, 2, 0).astype(np.float32)
    frames += np.random.default_rng(0).normal(0, grain, frames.shape).astype(np.float32)
    for index, frame in enumerate(frames if not grain else []):
        frame[40 * index : 40 * index + 2, 100:102] += 0.4
    assert not any(found(frames))


def test_a_movement_that_eases_to_a_halt_is_no_hold():
    scene = shot(1, (48, 64))[0]
    moves = np.cumsum(np.abs(np.linspace(-1, 1, 24)) * 0.02 + 0.008)
    frames = np.float32([scene + move * np.gradient(scene, axis=1) * 20 for move in moves])
    assert not any(found(frames))
