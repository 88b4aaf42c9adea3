"""Streaming pictures through an engine: shots, repeats, alignment, blocks, and the threads."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future

from ofr_sdk.analysis.cuts import Frame, ShotDetector
from ofr_sdk.analysis.flow import preset_for
from ofr_sdk.analysis.repeats import Distinct, RepeatDetector
from ofr_sdk.backends import footprint as memory
from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.tiles import tiled
from ofr_sdk.errors import SettingError
from ofr_sdk.pipeline.alignment import Aligned, Aligner
from ofr_sdk.pipeline.blocks import Blocks, Output, block_sizes
from ofr_sdk.pipeline.finish import finish
from ofr_sdk.pipeline.tasks import Dataflow, Inline
from ofr_sdk.results import Picture, Restored
from ofr_sdk.strengths import Strengths

MAX_DELAY = 64
"""A frame comes out before this many more have gone in."""
_MAX_BUSY_PIXELS = 16_000_000  # in frames that the threads have still to finish

Finished = list[tuple[int, Future[list[Restored]]]]
"""Results to come, each with the index of its first frame."""


class Scheduler:
    """One stream at a time. After `flush` or `close` it is ready for another."""

    def __init__(self, runner: Runner, strengths: Strengths, threads: int = 1) -> None:
        if not (runner.engine.manifest.traits.masks or strengths.all_equal):
            raise SettingError(
                f"{runner.engine.name} does not tell dirt, scratches and grain apart; "
                "give all four strengths the same value"
            )
        self._runner, self._strengths, self._threads = tiled(runner), strengths, threads
        self._pool: Executor = Inline()
        self.close()

    def push(self, picture: Picture) -> list[Restored]:
        """Add a picture, and return the frames that are ready."""
        self._count += 1
        if self._strengths.off:
            return [Restored(picture.changed(None, None), self._count - 1)]
        if self._count == 1:
            self._begin(picture)
        for frame in self._detector.push(picture):
            self._route(frame)
        done = []
        while self._pending and (
            self._pending[0][1].done()
            or self._count - self._pending[0][0] > MAX_DELAY
            or len(self._pending) * picture.size[0] * picture.size[1] > _MAX_BUSY_PIXELS
        ):
            done += self._pending.popleft()[1].result()
        return done

    def flush(self) -> Iterator[Restored]:
        """Yield the rest, each as soon as it is ready."""
        try:
            for frame in self._detector.flush():
                self._route(frame)
            if self._shot:
                self._pending += self._shot.flush()
            while self._pending:
                yield from self._pending.popleft()[1].result()
        finally:
            self.close()

    def close(self) -> None:
        """Drop the stream and stop its threads."""
        self._pool.shutdown(cancel_futures=True)
        self._pool = Inline()
        self._count = 0
        self._detector = ShotDetector()
        self._shot: _Shot | None = None
        self._pending: deque[tuple[int, Future[list[Restored]]]] = deque()

    def _begin(self, picture: Picture) -> None:
        traits = self._runner.engine.manifest.traits
        self._size = traits.padded(*picture.size)
        memory.check(self._runner, self._size, sum(block_sizes(traits, self._size)))
        self._runner.prepare(*self._size)
        if self._threads > 1:
            self._pool = Dataflow(self._threads)

    def _route(self, frame: Frame) -> None:
        if self._shot and frame.cut:
            self._pending += self._shot.flush()
        if not self._shot or frame.cut:
            self._shot = _Shot(self._runner, self._strengths, self._pool, self._size)
        self._pending += self._shot.push(frame)


class _Shot:
    """All the state that there is, so that nothing crosses a cut."""

    def __init__(
        self, runner: Runner, strengths: Strengths, pool: Executor, size: tuple[int, int]
    ) -> None:
        self._strengths, self._pool = strengths, pool
        self._preset = preset_for(runner.engine.manifest.traits.motion).at(size)
        self._repeats = RepeatDetector()
        self._aligner = Aligner(pool, self._preset, size)
        self._blocks = Blocks(runner, pool if runner.concurrent else Inline(), size)
        self._order: deque[Aligned] = deque()
        self._past: deque[Aligned] = deque(maxlen=2)

    def push(self, frame: Frame) -> Finished:
        return self._after_repeats(self._repeats.push(frame))

    def flush(self) -> Finished:
        done = self._after_repeats(self._repeats.flush())
        done += self._after_aligner(self._aligner.flush())
        return done + self._after_blocks(self._blocks.flush())

    def _after_repeats(self, frames: list[Distinct]) -> Finished:
        return self._after_aligner([a for frame in frames for a in self._aligner.push(frame)])

    def _after_aligner(self, frames: list[Aligned]) -> Finished:
        self._order += frames
        return [done for frame in frames for done in self._after_blocks(self._blocks.push(frame))]

    def _after_blocks(self, outputs: list[tuple[Aligned, Future[Output]]]) -> Finished:
        done = []
        for aligned, output in outputs:
            self._order.popleft()
            near = dict(zip((-1, -2), self._past, strict=False))
            near |= zip((1, 2), self._order, strict=False)
            needs = [aligned.work, *(near[lag].work for lag in (-1, 1) if lag in near)]
            frames = self._pool.submit(self._finish, aligned, near, output, needs)
            done.append((aligned.distinct.frame.index, frames))
            self._past.appendleft(aligned)
        return done

    def _finish(
        self,
        aligned: Aligned,
        near: dict[int, Aligned],
        output: Future[Output],
        needs: object,
    ) -> list[Restored]:
        """`needs` is there for the pool, which waits for the futures in it."""
        return finish(aligned, near, output.result(), self._strengths, self._preset)
