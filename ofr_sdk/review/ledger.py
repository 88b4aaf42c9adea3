"""The decisions file, as the one place where a review's decisions are kept."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from ofr_sdk.decisions import Decisions

LOCK_SECONDS = 10


def stamp_of(path: Path) -> str:
    """A text that changes whenever the file does. It is empty if there is no file."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return ""
    return f"{stat.st_mtime_ns:x}-{stat.st_size:x}-{stat.st_ino:x}"


class Ledger:
    """A decisions file, read again whenever it changes, and written before each edit returns.

    So tabs, other servers and a text editor all see each other's work, and a crash loses none.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._threads = threading.RLock()
        self._processes = FileLock(path.with_name(f".{path.name}.lock"), LOCK_SECONDS)
        self._known: tuple[str, Decisions] | None = None

    def read(self, otherwise: Decisions) -> Decisions:
        """The decisions. Until the first edit there may be no file, and then `otherwise` holds."""
        with self._threads:
            if not (stamp := stamp_of(self.path)):
                return otherwise
            if not self._known or self._known[0] != stamp:
                self._known = stamp, Decisions.load(self.path)
            return self._known[1]

    def edit(
        self, change: Callable[[Decisions], Decisions], otherwise: Decisions
    ) -> tuple[Decisions, Decisions]:
        """Save `change` of the present decisions. Returns them as they were, and as they are."""
        with self._threads, self._processes:
            old = self.read(otherwise)
            new = change(old)
            if new != old:
                new.save(self.path)
                self._known = stamp_of(self.path), new
            return old, new
