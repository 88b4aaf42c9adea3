"""Writing a file whole or not at all, and where the files that can be made again are kept."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name beside `path` to write to; it becomes `path` only if the block succeeds."""
    partial = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield partial
        make_durable(partial)  # or a power cut could leave an empty file in place of a good one
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def make_durable(path: Path) -> int:
    """Flush a file to its disk, and return its size."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    return path.stat().st_size


def make_names_durable(folder: Path) -> None:
    """Flush a folder's entries to its disk, on the systems that allow it."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def move(old: Path, new: Path) -> None:
    """Move a file. Even on another disk, it appears under its new name only when whole."""
    try:
        old.replace(new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with replacing(new) as partial:
            shutil.copyfile(old, partial)
        old.unlink()


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("OFR_CACHE_DIR") or caches / "ofr-sdk")
