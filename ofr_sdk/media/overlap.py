"""Running decoding and encoding beside inference, with queues that are bounded in bytes.

With one thread, everything here runs in the caller's, so that a worker given one core uses one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import Any, Self

QUEUE_BYTES = 48 * 2**20
# The scheduler takes and gives frames a block at a time, so a queue should hold a block.
QUEUE_FRAMES = 16
WORKING_BYTES = 384 * 2**20
"""Calls that need no order may hold this much, if that is what gives each thread one."""


class Lane:
    """Runs calls behind the caller's back, making it wait only when too many are outstanding."""

    def __init__(self, threads: int, item_bytes: int, ordered: bool = True) -> None:
        queued = min(QUEUE_FRAMES, QUEUE_BYTES // item_bytes)
        working = 1 if ordered else min(threads, WORKING_BYTES // item_bytes)
        self._room = max(1, queued, working) if threads > 1 else 0
        self._pool = ThreadPoolExecutor(1 if ordered else min(threads, self._room + 1))
        self._outstanding: deque[Future[Any]] = deque()
        self._ordered = ordered
        self._failure: BaseException | None = None

    def submit(self, call: Callable[..., Any], *arguments: Any) -> None:
        """Queue a call, passing over the results of earlier ones but raising their errors."""
        deque(self.exchange(call, *arguments), maxlen=0)

    def exchange(self, call: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """Queue a call, and yield in order the results that are ready."""
        if not self._room:
            yield call(*arguments)
            return
        waiting = self._outstanding
        waiting.append(self._pool.submit(self._run, call, *arguments))
        while waiting and (len(waiting) > self._room or waiting[0].done()):
            yield waiting.popleft().result()

    def drain(self) -> list[Any]:
        """Wait for every call."""
        return list(self.rest())

    def rest(self) -> Iterator[Any]:
        while self._outstanding:
            yield self._outstanding.popleft().result()

    def close(self) -> None:
        """Drop the calls that have not begun, and wait for the others."""
        self._pool.shutdown(cancel_futures=True)
        self._outstanding.clear()

    def _run(self, call: Callable[..., Any], *arguments: Any) -> Any:
        if self._failure:  # ordered calls build on each other
            raise self._failure
        try:
            return call(*arguments)
        except BaseException as error:
            self._failure = error if self._ordered else None
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()


def in_parallel[T, U](
    call: Callable[[T], U], items: Iterable[T], threads: int, item_bytes: int, ordered: bool = False
) -> Generator[U, None, None]:
    """`map`, working ahead of its consumer."""
    with Lane(threads, item_bytes, ordered) as lane:
        for item in items:
            yield from lane.exchange(call, item)
        yield from lane.rest()


def read_ahead[T](items: Iterator[T], threads: int, item_bytes: int) -> Generator[T, None, None]:
    """The same items, drawn in another thread. None of them may be None."""
    drawn = in_parallel(lambda source: next(source, None), repeat(items), threads, item_bytes, True)
    try:
        while (item := next(drawn)) is not None:
            yield item
    finally:
        drawn.close()
