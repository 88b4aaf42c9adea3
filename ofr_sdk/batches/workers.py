"""Worker processes that each keep one restorer, and the pool that hands them work."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.connection import wait
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from ofr_sdk.batches.tree import Item
from ofr_sdk.errors import OfrError
from ofr_sdk.jobs.job import Job, Span
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.record import Record
from ofr_sdk.jobs.request import is_engine_of
from ofr_sdk.jobs.sidecars import work_for
from ofr_sdk.lines import log_in_lines
from ofr_sdk.restorer import Restorer
from ofr_sdk.tuning import own_the_process

ATTEMPTS = 3


class WorkerDied(OfrError):
    """A worker's process ended without an answer."""


class Result(NamedTuple):
    """A worker's answer for a finished item. See `Outcome` for `note` and `sound`."""

    frames: int | None
    """How many frames the new output has; None if the old one was left as it was."""
    note: str | None = None
    sound: tuple[Path, ...] = ()


class Worker:
    """Runs a batch's jobs, in a local process or a Ray actor. Only paths and numbers reach it."""

    def __init__(self, settings: dict[str, Any], options: Options) -> None:
        self._settings, self._options = settings, options
        self._restorer: Restorer | None = None
        # An upgrade does not undo a finished batch, unless the user asks to overwrite.
        given = {name for name, value in settings.items() if value is not None}
        self._stated = None if options.overwrite else given

    def load(self) -> Restorer:
        if not self._restorer:
            own_the_process()
            self._restorer = Restorer(**self._settings)
        return self._restorer

    def ready(self) -> None:
        """Raises if the engine or the back end does not load."""
        self.load()

    def skip(self, item: Item) -> Result | None:
        """The result, if the item is finished and has left no work behind."""
        with self._job(item) as job:
            done = not work_for(item.output).exists() and job.finished(self._stated)
            return self._skipped(job, done.record) if done else None

    def divide(self, item: Item, length: int) -> list[Span]:
        """This and `restore_span` are for a batch that holds the item's lock."""
        with self._job(item) as job:
            return [] if job.finished(self._stated) else job.spans(length)

    def restore_span(self, item: Item, span: Span) -> None:
        with self._job(item) as job:
            job.restore(span)

    def complete(self, item: Item, delegated: bool) -> Result:
        """Do all that is left of an item. `delegated` means that the batch holds its lock."""
        with self._job(item) as job:
            made, is_new = job.complete(self._stated, delegated)
        return Result(len(made["frames"]), None, job.sound) if is_new else self._skipped(job, made)

    def _skipped(self, job: Job, made: Record) -> Result:
        if is_engine_of(made, self.load().engine):
            return Result(None, None, job.sound)
        release, name = made["versions"].get("ofr-sdk"), made["engine"]["name"]
        note = f"by the {name} engine of release {release}; --overwrite redoes it"
        return Result(None, note, job.sound)

    def _job(self, item: Item) -> Job:
        restorer = self.load()
        restorer.decide(self._settings.get("decisions") or item.decisions)
        return Job(restorer, item.source, item.output, self._options)


class Pool(ABC):
    """Workers that any thread may call on. One that dies is replaced, and its task resumed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._closed = False
        self._workers: list[Any] = []
        try:
            for slot in range(size):
                self._workers.append(self._start(slot))
        except BaseException:
            self.close()
            raise
        self._idle: SimpleQueue[int] = SimpleQueue()
        for slot in range(size):
            self._idle.put(slot)

    def call(self, method: str, *arguments: Any) -> Any:
        """Run a method of `Worker` on the next idle one."""
        slot = self._idle.get()
        try:
            for _ in range(ATTEMPTS):
                if self._closed:
                    break
                try:
                    return self._call(self._workers[slot], method, arguments)
                except WorkerDied:
                    self._stop(self._workers[slot])
                    if not self._closed:
                        self._workers[slot] = self._start(slot)
            raise WorkerDied(f"its worker died {ATTEMPTS} times; it may have run out of memory")
        finally:
            self._idle.put(slot)

    def close(self) -> None:
        """Stop the workers at once. What they had finished can be resumed."""
        self._closed = True
        for worker in self._workers:
            self._stop(worker)

    @abstractmethod
    def _start(self, slot: int) -> Any: ...

    @abstractmethod
    def _call(self, worker: Any, method: str, arguments: tuple[Any, ...]) -> Any: ...

    @abstractmethod
    def _stop(self, worker: Any) -> None: ...


class LocalPool(Pool):
    """A process for each worker. Each has its own executor, so that one's death spares the rest."""

    def __init__(self, settings: list[dict[str, Any]], options: Options) -> None:
        self._settings, self._options = settings, options
        super().__init__(len(settings))

    def _start(self, slot: int) -> Any:
        # Forking would copy ONNX Runtime's and CUDA's state without their threads.
        context = multiprocessing.get_context("spawn")
        dismissal, dismiss = context.Pipe(duplex=False)
        arguments = self._settings[slot], self._options, dismissal
        executor = ProcessPoolExecutor(1, context, _install, arguments)
        # In a thread of its own, so that Ctrl-C cannot leave a process half started.
        with ThreadPoolExecutor(1) as starter:
            starter.submit(_spawn, executor).result()
        return executor, dismiss

    def _call(self, worker: Any, method: str, arguments: tuple[Any, ...]) -> Any:
        try:
            return worker[0].submit(_run, method, *arguments).result()
        except BrokenExecutor:
            raise WorkerDied from None

    def _stop(self, worker: Any) -> None:
        executor, dismiss = worker
        dismiss.close()
        executor.shutdown()


_worker: Worker


def _spawn(executor: ProcessPoolExecutor) -> None:
    """Start the worker, deaf to Ctrl-C from its first moment: the pool is what stops it."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    executor.submit(_run, "ready")  # all workers load at once


def _install(settings: dict[str, Any], options: Options, dismissal: Any) -> None:
    global _worker
    _worker = Worker(settings, options)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    log_in_lines()

    def leave() -> None:
        wait([dismissal])  # closed by the pool, or by the death of its process
        os._exit(0)

    threading.Thread(target=leave, daemon=True).start()


def _run(method: str, *arguments: Any) -> Any:
    return getattr(_worker, method)(*arguments)
