"""What every runner must do. Each check takes an open runner, and needs no pytest."""

import cv2
import numpy as np

from ofr_sdk.backends import open_runner
from ofr_sdk.backends.self_check import self_check
from ofr_sdk.pictures import picture_of
from ofr_sdk.pipeline.scheduler import Scheduler
from ofr_sdk.strengths import Strengths

SIZE = (40, 56)


def film(count, height, width):
    """A drifting texture with grain and one speck a frame, as float32 in 0..1."""
    random = np.random.default_rng(1)
    coarse = random.uniform(0.2, 0.8, (height // 6 + 1, (width + count) // 6 + 1))
    scene = cv2.resize(coarse.astype(np.float32), None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    frames = []
    for index in range(count):
        frame = scene[:height, index : index + width].copy()
        frame += 0.01 * random.standard_normal(frame.shape, np.float32)
        cv2.circle(frame, (int(random.integers(width)), int(random.integers(height))), 2, 0.0, -1)
        frames.append(frame)
    return frames


def restore(runner, frames, threads=1):
    scheduler = Scheduler(runner, Strengths(), threads)
    done = [item for frame in frames for item in scheduler.push(picture_of(frame))]
    return np.stack([item.frame for item in [*done, *scheduler.flush()]])


def _prepared(runner):
    size = runner.engine.manifest.traits.padded(*SIZE)
    runner.prepare(*size)
    return size


def transfers_are_exact(runner):
    _prepared(runner)
    random = np.random.default_rng(0)
    arrays = [random.random((1, 2, 9, 14), np.float32)[..., ::2] for _ in range(11)]
    tensors = [runner.upload(array) for array in arrays]
    results = [runner.download(tensor) for tensor in tensors]
    assert all(map(np.array_equal, results, arrays))


def a_pass_starts_from_zero(runner):
    size = _prepared(runner)
    frame = runner.upload(np.ones((1, runner.engine.manifest.traits.channels, *size), np.float32))
    state = runner.start("forward", frame)
    assert not any(runner.download(tensor).any() for tensor in state.values())
    for name, spec in runner.engine.manifest.stages["forward"].outputs.items():
        assert runner.download(state[name]).shape == spec.shape_at(*size)
    assert runner.download(runner.keep(frame)).tolist() == [[[[1]]]]


def held_results_are_never_overwritten(runner):
    size = _prepared(runner)
    specs = runner.engine.manifest.stages["fuse"].inputs

    def fuse(seed):
        random = np.random.default_rng(seed)
        arrays = {n: random.random(s.shape_at(*size)).astype(s.dtype) for n, s in specs.items()}
        return runner.run("fuse", {n: runner.upload(a) for n, a in arrays.items()})["picture"]

    at_once = [runner.download(fuse(seed)) for seed in range(6)]
    held = [fuse(seed) for seed in range(6)]
    assert not np.array_equal(at_once[0], at_once[1])
    assert all(map(np.array_equal, map(runner.download, held), at_once))


def every_stage_agrees_with_the_cpu(runner):
    errors = self_check(runner, _prepared(runner))
    assert errors.keys() == runner.engine.manifest.stages.keys()


def a_film_agrees_with_the_cpu(runner):
    """It is longer than a block, so the forward state is handed from one block to the next."""
    traits = runner.engine.manifest.traits
    frames = film(traits.block + traits.look_ahead + 2, *SIZE)
    expected = restore(open_runner(runner.engine, "cpu"), frames)
    error = np.sqrt(np.mean(np.square(restore(runner, frames) - expected)))
    assert error < 10 ** (-50 / 20)
    assert error < 0.1 * np.std(expected - frames), "the error must be small beside the repairs"


def results_depend_on_neither_threads_nor_earlier_streams(runner):
    frames = film(5, *SIZE)
    first = restore(runner, frames)
    assert restore(runner, film(2, 21, 70)).shape == (2, 21, 70)
    assert np.array_equal(restore(runner, frames, threads=3), first)


CHECKS = (
    transfers_are_exact,
    a_pass_starts_from_zero,
    held_results_are_never_overwritten,
    every_stage_agrees_with_the_cpu,
    a_film_agrees_with_the_cpu,
    results_depend_on_neither_threads_nor_earlier_streams,
)
