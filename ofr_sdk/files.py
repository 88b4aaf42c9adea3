"""Writing a file whole or not at all, and where the files that can be made again are kept."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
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


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("OFR_CACHE_DIR") or caches / "ofr-sdk")
