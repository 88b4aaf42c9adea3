"""One review: a job, the decisions about it, and applying them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from ofr_sdk.decisions import Decisions
from ofr_sdk.evidence.closeups import closeup
from ofr_sdk.evidence.film import Film
from ofr_sdk.review import undo
from ofr_sdk.review.applying import Applier
from ofr_sdk.review.edits import without_approvals, without_stale_approvals
from ofr_sdk.review.ledger import Ledger, stamp_of
from ofr_sdk.review.preview import Previewer
from ofr_sdk.review.stored import StoredJob


class Session:
    """A review of one job: its film, its decisions, and applying them. Any thread may use it.

    Args:
        output: The job's output, as it was given to `ofr restore`.
        source: Where the source now is, if it has moved.
        decisions: The file to keep decisions in. By default it is the one that the job was run
            with, or else one beside the output.
    """

    def __init__(
        self, output: Path, source: Path | None = None, decisions: Path | None = None
    ) -> None:
        self._job = StoredJob(output, source)
        self._lock = threading.Lock()
        self._opened = stamp_of(self._job.record_path), self._job.open()
        self.ledger = Ledger(decisions or self._job.decisions_path(self.film))
        self.applier = Applier()
        self._previewer = Previewer(self._job)
        self._reading_ahead = ThreadPoolExecutor(1)

    @property
    def film(self) -> Film:
        return self._opened[1]

    @property
    def version(self) -> str:
        """Changes whenever the output does."""
        return self._opened[0]

    @property
    def revision(self) -> str:
        """Changes whenever the output or the decisions do."""
        return f"{self.version}.{stamp_of(self.ledger.path)}"

    def decisions(self) -> Decisions:
        return self.ledger.read(self.film.decisions)

    def read_ahead(self) -> None:
        """Rank the repairs and read the first one's frames on a thread, while the page starts.

        A failure is dropped, since it recurs when the page asks.
        """
        film = self.film
        if repairs := film.repairs:
            self._reading_ahead.submit(lambda: closeup(film, repairs.ranked(1)[0], log=False))

    def refresh(self) -> None:
        """Open the job anew if it has been run again, from here or from anywhere else."""
        with self._lock:
            stamp = stamp_of(self._job.record_path)
            if stamp and stamp != self.version:
                old, self._opened = self.film, (stamp, self._job.open())
                old.close()

    def edit(self, change: Callable[[Decisions, Film], Decisions]) -> undo.Patch:
        """Save an edit, and return what undoes it."""
        self.refresh()
        film = self.film

        def checked(old: Decisions) -> Decisions:
            new = without_stale_approvals(change(old, film), film)
            new.check_fit((film.reel.height, film.reel.width), film.source_length)
            return new if undo.patch_back(new, old) else old  # a new order alone is no edit

        old, new = self.ledger.edit(checked, film.decisions)
        return undo.patch_back(new, old)

    def preview(self, frame: int) -> np.ndarray:
        """A frame much as it will be once the decisions are applied."""
        return self._previewer.picture(self.film, self.decisions(), frame)

    def apply(self, redo_all: bool = False) -> str | None:
        """Start to bring the output into line with the decisions as they now are.

        If that would change every shot, it starts only with `redo_all`, and otherwise says why.
        """
        self.refresh()
        reason = self._job.reason_to_redo(self.film)
        if reason and not redo_all:
            return reason
        # Even with nothing else to do, this takes stale approvals out of a file edited by hand.
        self.edit(lambda decisions, _: without_approvals(decisions) if reason else decisions)
        film, decisions = self.film, replace(self.decisions(), origin=str(self.ledger.path))
        self.applier.start(lambda progress: self._job.run(film, decisions, progress))
        return None

    def close(self) -> None:
        self.applier.stop()
        self.applier.wait()
        self._reading_ahead.shutdown()
        self.film.close()
