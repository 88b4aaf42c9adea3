"""SHA-256 checksums of files and of sequences, taken on several cores."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from threading import Event

from ofr_sdk.media.overlap import in_parallel

_CHUNK = 2**20


class Checksums:
    """Hashes files, and reads one again only if it was touched since. Any thread may call it."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._known: dict[Path, tuple[tuple[int, ...], str]] = {}
        self._joined: dict[str, str] = {}

    def of(self, path: Path, stop: Event | None = None) -> str:
        """Raises CancelledError once `stop` is set."""
        state, known = _state(path), self._known.get(path)
        if not known or known[0] != state:
            known = self._known[path] = state, _hash([path], stop)
        return known[1]

    def of_each(self, paths: Iterable[Path], stop: Event | None = None) -> list[str]:
        return list(in_parallel(partial(self.of, stop=stop), paths, self._threads, _CHUNK))

    def holds(self, path: Path, checksum: str | None) -> bool:
        """Whether there is a file at `path` with this checksum."""
        try:
            return path.is_file() and self.of(path) == checksum
        except OSError:
            return False

    def failures(self, wanted: Mapping[Path, str | None]) -> Iterator[Path]:
        """The files that are missing, or that do not have the checksums given."""
        held = in_parallel(lambda pair: self.holds(*pair), wanted.items(), self._threads, _CHUNK)
        return (path for path, sound in zip(wanted, held, strict=True) if not sound)

    def joined(self, paths: Sequence[Path]) -> str:
        """Of the files' bytes end to end, as a record of format 1 has it. It takes one core."""
        key = signature(paths)
        if key not in self._joined:
            self._joined[key] = _hash(paths, None)
        return self._joined[key]


def combined(checksums: Sequence[str]) -> str:
    """One checksum for a film: its file's, or that of its files' checksums, one to a line."""
    if len(checksums) == 1:
        return checksums[0]
    return hashlib.sha256("".join(f"{one}\n" for one in checksums).encode()).hexdigest()


def signature(paths: Iterable[Path]) -> str:
    """A value that changes whenever the files are touched, and costs no reading."""
    return fingerprint([(path.name, *_state(path)) for path in paths])


def fingerprint(facts: object) -> str:
    """The checksum of plain values."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def listing(checksums: Mapping[str, str]) -> bytes:
    """A file for `sha256sum -c`, from checksums by path."""
    lines = []
    for name, checksum in checksums.items():
        escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
        lines.append("\\" * (escaped != name) + f"{checksum}  {escaped}\n")
    return os.fsencode("".join(lines))


def total_bytes(files: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in files)


def _state(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _hash(paths: Iterable[Path], stop: Event | None) -> str:
    digest, buffer = hashlib.sha256(), memoryview(bytearray(_CHUNK))
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                if stop and stop.is_set():
                    raise CancelledError
                digest.update(buffer[:size])
    return digest.hexdigest()
