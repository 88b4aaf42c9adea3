"""Executors: one that runs work now, and one that runs it when its inputs are ready."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import Any, TypeVar

T = TypeVar("T")


class Inline(Executor):
    """Runs each task at once in the caller's thread, and lets its exception through."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


class Dataflow(Executor):
    """Threads that never wait for each other.

    A task starts once the futures among its arguments, and in their lists and tuples, are done. It
    must read no other. Of the tasks that are ready, the oldest goes first.
    """

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "ofr")
        self._lock, self._numbers, self._open = threading.Lock(), count(), True
        self._ready: list[tuple[int, Future[Any], Callable[[], Any]]] = []

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        task = next(self._numbers), future, partial(fn, *args, **kwargs)
        self._queue([task], [needed for needed in _futures(args) if not needed.done()])
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._open = False
        self._threads.shutdown(wait, cancel_futures=True)
        self._ready.clear()

    def _queue(self, holder: list[Any], needs: list[Future[Any]], _: object = None) -> None:
        # A future keeps its callbacks for life, so the task is in a holder that gives it up.
        while needs:
            if not (needed := needs.pop()).done():
                needed.add_done_callback(partial(self._queue, holder, needs))
                return
        with self._lock:
            if self._open:
                heapq.heappush(self._ready, holder.pop())
                self._threads.submit(self._run_oldest)

    def _run_oldest(self) -> None:
        with self._lock:
            _, future, call = heapq.heappop(self._ready)
        try:
            result = call()
        except BaseException as error:  # whoever reads the future raises it
            future.set_exception(error)
        else:
            future.set_result(result)


def _futures(values: Iterable[Any]) -> Iterator[Future[Any]]:
    for value in values:
        if isinstance(value, Future):
            yield value
        elif isinstance(value, list | tuple):
            yield from _futures(value)
