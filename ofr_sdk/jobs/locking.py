"""The lock that gives an output to one writer.

It is the file system's own, so a killed process lets go of it, and it holds between machines that
share a disk. What the lock file contains does not matter.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ofr_sdk.errors import MediaError

_ATTEMPTS = 10  # each is lost only if a holder leaves at that very moment


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Be the one job in charge of the output whose work is kept in `folder`."""
    with _locked(folder / "lock"):
        # A batch's workers may outlive it for a moment.
        for path in folder.glob("lock-*"):
            with _locked(path):
                pass
        yield


@contextmanager
def helping(folder: Path, task: str) -> Iterator[None]:
    """Do one task for the batch that owns the output. No new owner can begin meanwhile."""
    with _locked(folder / f"lock-{task}"):
        yield


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Makes the file and its folder, and on leaving removes the file, and the folder if empty."""
    try:
        handle = _acquire(path)
    except OSError as error:
        raise MediaError(f"{path.parent}: cannot be written: {error.strerror}") from error
    try:
        yield
    finally:
        # POSIX must remove the file while it is locked, and Windows can only once it is closed.
        if sys.platform == "win32":
            os.close(handle)
        with suppress(OSError):
            path.unlink()
        if sys.platform != "win32":
            os.close(handle)
        with suppress(OSError):
            path.parent.rmdir()


def _acquire(path: Path) -> int:
    for _ in range(_ATTEMPTS):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:
            continue
        try:
            if not _try_lock(handle):
                break
            # The last holder may have removed the file that was opened.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(handle), path.stat()):
                    held, handle = handle, -1
                    return held
        finally:
            if handle >= 0:
                os.close(handle)
    raise MediaError(f"{path.parent}: another job is writing this output")


def _try_lock(handle: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
