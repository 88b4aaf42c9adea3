"""Running the job again in the background, and saying how far it has come."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from ofr_sdk.errors import OfrError
from ofr_sdk.review.edits import Conflict

Progress = Callable[[int, int | None], object]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status:
    phase: str = "idle"
    """"idle", "running", "done", "stopped" or "failed"."""
    run: int = 0
    """How many runs have been started."""
    done: int = 0
    total: int | None = None
    error: str | None = None


class _Stopped(BaseException):
    """Ends a run as an interrupt does, so that its finished shots are kept."""


class Applier:
    """Runs one job at a time, on a thread."""

    def __init__(self) -> None:
        self.status = Status()
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, job: Callable[[Progress], object]) -> None:
        with self._lock:
            if self.status.phase == "running":
                raise Conflict("The decisions are already being applied.")
            self._stop.clear()
            self.status = Status("running", self.status.run + 1)
            self._thread = threading.Thread(target=self._run, args=[job], name="apply")
            self._thread.start()

    def stop(self) -> None:
        """Ask the run to end at its next frame."""
        self._stop.set()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, job: Callable[[Progress], object]) -> None:
        phase, cause = "failed", None
        try:
            job(self._progress)
            phase = "done"
        except _Stopped:
            phase = "stopped"
        except (OfrError, OSError) as error:
            cause = str(error)
        except Exception as error:
            log.exception("The decisions could not be applied")
            cause = repr(error)
        finally:
            self.status = replace(self.status, phase=phase, error=cause)

    def _progress(self, done: int, total: int | None) -> None:
        if self._stop.is_set():
            raise _Stopped
        self.status = replace(self.status, done=done, total=total)
