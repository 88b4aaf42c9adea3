"""What holds however a film is fed to the scheduler."""

import gc
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shots import dirty, psnr, restored, shot

from ofr_sdk import EngineError, Restorer
from ofr_sdk.analysis import repairs
from ofr_sdk.engine import recurrence
from ofr_sdk.engine.file import SHIPPED, shipped_names
from ofr_sdk.pipeline import blending, clips
from ofr_sdk.pipeline.path import MAX_DELAY
from ofr_sdk.training import checkpoint

SMALL = (40, 56)
quick = settings(max_examples=8, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def reel(restorer):
    first = dirty(shot(45, SMALL), 1, specks=1, flicker=0.04)[0]
    second = dirty(shot(23, SMALL, "coins"), 2, specks=1, flicker=0.04)[0]
    frames = np.concatenate([first, np.repeat(second, [1, 2, 1] * 7 + [1, 1], 0)])
    return frames, restored(restorer, frames)


@quick
@given(splits=st.lists(st.integers(0, 75), max_size=6))
def test_any_split_gives_the_same_frames(restorer, reel, splits):
    frames, whole = reel
    done = [f for part in np.split(frames, sorted(splits)) for f in restorer.push(list(part))]
    np.testing.assert_array_equal(done + restorer.flush(), whole)


def test_threads_do_not_change_the_result(reel):
    np.testing.assert_array_equal(restored(Restorer(backend="cpu", threads=1), reel[0]), reel[1])


def test_a_shot_alone_equals_that_shot_in_its_reel(restorer, reel):
    frames, whole = reel
    np.testing.assert_array_equal(restored(restorer, frames[:45]), whole[:45])
    np.testing.assert_array_equal(restored(restorer, frames[45:]), whole[45:])


@pytest.mark.parametrize("name", shipped_names())
def test_the_engine_equals_the_training_unroll(name, monkeypatch):
    frames = dirty(shot(9, (64, 80)), flicker=0.03)[0]
    network = checkpoint.load(SHIPPED / f"{name}.safetensors")
    (prepared,) = clips.prepare([[frame] for frame in frames], network.traits.flow.at((64, 80)))
    clip = [
        {side: getattr(prepared, side)[t] for side in ("flow_previous", "flow_next")}
        | {side: getattr(prepared, side)[t, None] for side in prepared._fields[:3]}
        | {
            "previous": prepared.frame[abs(t - 1), None],
            "next": prepared.frame[8 - abs(7 - t), None],
        }
        for t in range(9)
    ]
    clip = [{name: torch.from_numpy(array[None]) for name, array in each.items()} for each in clip]
    with torch.no_grad():
        expected = np.stack([r["picture"][0, 0] for r in recurrence.unroll(network, clip)[0]])
    # The second opinion and the limit on smoothing are no part of the unroll.
    monkeypatch.setattr(blending, "restrained", lambda smoothing, *_: smoothing)
    monkeypatch.setattr(repairs, "second_opinion", lambda *_: repairs.Opinion((), None, None))
    assert psnr(restored(Restorer(name, backend="cpu", grain=1), frames), expected.clip(0, 1)) > 70


@quick
@given(height=st.integers(1, 70), width=st.integers(1, 70), count=st.integers(1, 5))
def test_any_size_and_length(restorer, height, width, count):
    frames = np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)
    result = restored(restorer, frames)
    assert (result.shape, result.dtype) == (frames.shape, frames.dtype)


@quick
@given(pattern=st.lists(st.integers(1, 4), min_size=1, max_size=5))
def test_the_delay_is_bounded_whatever_repeats(restorer, pattern):
    film = dirty(shot(100, (24, 32)), specks=0)[0]
    frames = np.repeat(film, np.resize(pattern, 100), 0)[:130]
    out = 0
    for count, frame in enumerate(frames, 1):
        out += len(restorer.push([frame]))
        assert count - out <= MAX_DELAY
    assert out + len(restorer.flush()) == len(frames)


def test_what_is_held_does_not_grow_with_length():
    restorer = Restorer(backend="cpu", threads=1)
    run, alive, counts = restorer.runner.run, [], []

    def watched(stage, tensors):
        outputs = run(stage, tensors)
        alive.extend(map(weakref.ref, outputs.values()))
        return outputs

    restorer.runner.run = watched
    frames = dirty(shot(640, (40, 56), speed=0.1), specks=0)[0]
    for index, frame in enumerate(frames):
        restorer.push(frame)
        if index in (63, 639):
            gc.collect()
            counts.append(
                (sum(ref() is not None for ref in alive), len(gc.get_objects()) - len(alive))
            )
    assert 0 < counts[1][0] <= counts[0][0]
    assert counts[1][1] <= counts[0][1] + 200


def test_a_nan_stops_the_stream():
    restorer = Restorer(backend="cpu")
    run = restorer.runner.run
    restorer.runner.run = lambda stage, tensors: {
        name: value * np.float32("nan") if name == "picture" else value
        for name, value in run(stage, tensors).items()
    }
    with pytest.raises(EngineError, match="NaN"):
        restored(restorer, shot(3, SMALL))
