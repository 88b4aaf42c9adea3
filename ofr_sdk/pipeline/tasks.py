"""Pools of tasks: one that runs each at once, and one that runs it when its inputs are ready.

A task is handed values: each future among its arguments, or in their plain lists, tuples and
dicts, is replaced by its result. If one of them failed, the task fails in the same way.
"""

from __future__ import annotations

import atexit
import heapq
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from itertools import count
from typing import Any


class Inline(Executor):
    """Runs each task at once in the caller's thread, and lets its exception through."""

    def submit[T](  # type: ignore[override]
        self, fn: Callable[..., T], /, *args: Any, after: Iterable[Future[Any]] = ()
    ) -> Future[T]:
        """Run `fn` on the values of `args`, once the futures in `after` are done too."""
        future: Future[T] = Future()
        future.set_result(_call(fn, args, list(after)))
        return future


class Dataflow(Inline):
    """Threads that never wait for each other. Of the tasks that are ready, the oldest goes first.

    A task must read no future by itself.
    """

    def __init__(self, threads: int) -> None:
        self._queue, self._numbers = _Queue(), count()
        self._threads = [
            threading.Thread(target=self._queue.serve, name=f"ofr_{number}", daemon=True)
            for number in range(threads)
        ]
        for thread in self._threads:
            thread.start()
        self._process = os.getpid()
        weakref.finalize(self, self._queue.close)
        _OPEN.add(self)

    def submit[T](  # type: ignore[override]
        self, fn: Callable[..., T], /, *args: Any, after: Iterable[Future[Any]] = ()
    ) -> Future[T]:
        future: Future[T] = Future()
        waits = list(after)
        task = next(self._numbers), future, partial(_call, fn, args, waits)
        self._queue.add([task], [*_futures(args), *waits])
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Drop the tasks that have not begun, and stop the threads."""
        if self._process != os.getpid():  # a fork keeps none of the threads, but keeps their locks
            return
        self._queue.close()
        for thread in self._threads if wait else ():
            if thread is not threading.current_thread():  # the garbage collector runs in any
                thread.join()


class _Queue:
    """The tasks that are ready. The threads hold only this, so a pool that is dropped ends them."""

    def __init__(self) -> None:
        self._changed, self._open = threading.Condition(), True
        self._ready: list[tuple[int, Future[Any], Callable[[], Any]]] = []

    def add(self, holder: list[Any], needs: list[Future[Any]], _: object = None) -> None:
        # A future keeps its callbacks for life, so the task is in a holder that gives it up.
        while needs:
            if not (needed := needs.pop()).done():
                needed.add_done_callback(partial(self.add, holder, needs))
                return
        with self._changed:
            if self._open:
                heapq.heappush(self._ready, holder.pop())
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._open = False
            self._ready.clear()
            self._changed.notify_all()

    def serve(self) -> None:
        while self._run_oldest():
            pass

    def _run_oldest(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._ready or not self._open)
            if not self._open:
                return False
            _, future, call = heapq.heappop(self._ready)
        try:
            result = call()
        except BaseException as error:  # whoever reads the future raises it
            future.set_exception(error)
        else:
            future.set_result(result)
        return True


_OPEN: weakref.WeakSet[Dataflow] = weakref.WeakSet()


@atexit.register
def _shut_all() -> None:
    """A thread that is still inside a library when Python exits would crash the process."""
    for pool in list(_OPEN):
        pool.shutdown()


def _call[T](fn: Callable[..., T], args: tuple[Any, ...], after: list[Future[Any]]) -> T:
    _resolved(after)
    return fn(*_resolved(args))


def _resolved(value: Any) -> Any:
    if isinstance(value, Future):
        return value.result()
    if type(value) in (list, tuple):
        return type(value)(map(_resolved, value))
    return {key: _resolved(item) for key, item in value.items()} if type(value) is dict else value


def _futures(value: Any) -> Iterator[Future[Any]]:
    if isinstance(value, Future):
        yield value
    elif type(value) in (list, tuple, dict):
        for item in value.values() if type(value) is dict else value:
            yield from _futures(item)
