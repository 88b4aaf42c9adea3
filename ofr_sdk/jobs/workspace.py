"""A job's unfinished work: one part for each shot, kept in a hidden folder beside the output."""

from __future__ import annotations

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ofr_sdk.errors import MediaError
from ofr_sdk.files import make_durable, replacing

FORMAT_VERSION = 1


@dataclass
class Part:
    """A finished run of frames, from one cut to the next."""

    start: int
    frames: list[dict[str, Any]] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    """Of its files, by their names in the workspace."""
    notes: list[str] = field(default_factory=list)
    last: bool = False
    format_version: int = FORMAT_VERSION

    @property
    def stop(self) -> int:
        return self.start + len(self.frames)


class Workspace:
    """Work is filed under a hash of all that shapes it, so two versions of a job cannot mix."""

    def __init__(self, root: Path, identity: dict[str, Any]) -> None:
        self._root = root
        key = hashlib.sha256(json.dumps([FORMAT_VERSION, identity], sort_keys=True).encode())
        self.path = root / key.hexdigest()[:24]

    def create(self) -> None:
        for name in "output", "parts", "stills":
            (self.path / name).mkdir(parents=True, exist_ok=True)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other jobs off this output. On leaving, keep only work that is worth resuming."""
        self._root.mkdir(parents=True, exist_ok=True)
        # SQLite is the standard library's one portable lock, and a killed process lets go of it.
        try:
            lock = sqlite3.connect(self._root / "lock", timeout=0)
            lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            busy = error.sqlite_errorname == "SQLITE_BUSY"
            cause = "another job is writing this output" if busy else f"cannot be written: {error}"
            raise MediaError(f"{self._root}: {cause}") from error
        try:
            with closing(lock):
                self.create()
                yield
        except BaseException:
            if not any(self._root.glob("*/parts/*.json")):
                shutil.rmtree(self._root, ignore_errors=True)
            raise
        shutil.rmtree(self._root)

    def has_other_work(self) -> bool:
        return any(not p.is_relative_to(self.path) for p in self._root.glob("*/parts/*.json"))

    def file(self, start: int, kind: str) -> Path:
        return self.path / "parts" / f"{start:09}.{kind}"

    def commit(self, part: Part, files: list[Path]) -> None:
        """Declare a part finished, once its files would survive a power cut."""
        part.sizes = {file.relative_to(self.path).as_posix(): make_durable(file) for file in files}
        with replacing(self.file(part.start, "json")) as partial:
            partial.write_text(json.dumps(asdict(part)))

    def part(self, start: int) -> Part | None:
        """The part that begins at this frame, if it is finished and all there."""
        try:
            part = Part(**json.loads(self.file(start, "json").read_bytes()))
            sizes = part.sizes.items()
            return part if all((self.path / n).stat().st_size == s for n, s in sizes) else None
        except (FileNotFoundError, ValueError):
            return None

    def parts(self, start: int) -> Iterator[Part]:
        """The unbroken run of finished parts from this frame on."""
        while part := self.part(start):
            yield part
            start = part.stop
