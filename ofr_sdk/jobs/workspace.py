"""A job's unfinished work, kept in parts in a hidden folder beside the output.

Nothing in it is trusted until it has passed its checksum. What fails is made again.
"""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

from ofr_sdk.files import make_durable, replacing
from ofr_sdk.jobs import locking
from ofr_sdk.jobs.checksums import Checksums, fingerprint
from ofr_sdk.jobs.destination import Destination
from ofr_sdk.jobs.origin import Origin
from ofr_sdk.jobs.sidecars import work_for

FORMAT_VERSION = 2
_OUTPUT = "output"


@dataclass
class Part:
    """A finished run of frames, from one place where work can stop to the next."""

    start: int
    frames: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """The checksums of its files, by their names in the workspace."""
    engine: dict[str, Any] = field(default_factory=dict)
    """As the record has it. A back end that fails at the first frame gives way to another."""
    notes: list[str] = field(default_factory=list)
    last: bool = False
    before_cut: bool = False
    """Whether the next frame is known to begin a shot."""
    next_stamp: int | None = None
    """The timestamp of the frame after it, if that is known and can be sought."""

    @property
    def stop(self) -> int:
        return self.start + len(self.frames)


class Workspace:
    """One job's saved work, filed under a hash of all that shapes it so that no two jobs mix."""

    def __init__(
        self, destination: Destination, identity: dict[str, Any], checksums: Checksums
    ) -> None:
        self.root, self.folder = work_for(destination.path), destination.folder
        self._shared, self._checksums = destination.shared_work(), checksums
        # Reels that share a folder or a pattern also share the root.
        self._reel = fingerprint(destination.name(0))[:8]
        key = fingerprint([FORMAT_VERSION, json.dumps(identity, sort_keys=True)])
        self.path = self.root / f"{self._reel}-{key[:24]}"
        self.output = self.path / _OUTPUT
        self._locks, self._holds_frames = ExitStack(), False

    @contextmanager
    def held(self, task: str | None = None) -> Iterator[None]:
        """Keep other jobs off this output: as its owner, or in a `task` for the batch that is."""
        with self._locks:
            lock = locking.helping(self.root, task) if task else locking.owning(self.root)
            self._locks.enter_context(lock)
            self._holds_frames = task is not None
            self.hold_frames()
            try:
                yield
            finally:
                if not (task or any(self.path.glob("parts/*.json"))):
                    self.discard()

    def hold_frames(self) -> None:
        """Also keep off jobs that name the same frames another way, once their folder exists."""
        if self._shared and not self._holds_frames and self.folder.is_dir():
            self._locks.enter_context(locking.owning(self._shared))
            self._holds_frames = True

    def open(self, origin: Origin) -> None:
        """Make the folders. Saved work stays only if the source still has the same bytes."""
        saved = _load(self.path / "source.json") or {}
        if saved.get("signature") == origin.signature:
            origin.sha256 = origin.sha256 or saved["sha256"]
        elif not (saved.get("sha256") and saved["sha256"] == origin.hash()):
            for path in self.path.glob("parts/*.json"):
                path.unlink()
        for name in _OUTPUT, "parts":
            (self.path / name).mkdir(parents=True, exist_ok=True)
        self._remember(origin)

    def hash_source(self, origin: Origin, stop: Event) -> None:
        """Take the source's checksum, by which a later run will know it if it has been touched."""
        origin.hash(stop)
        if not origin.was_written():
            self._remember(origin)

    def discard(self) -> None:
        """Remove this job's work."""
        shutil.rmtree(self.path, ignore_errors=True)

    def discard_others(self) -> None:
        """Remove the work of other versions of this job, but not another reel's."""
        for path in self._others():
            shutil.rmtree(path, ignore_errors=True)

    def keep_only(self, names: Container[str]) -> None:
        """Remove any other file from `output`, which may become the output's folder as it is."""
        for path in self.output.iterdir():
            if path.name not in names:
                path.unlink()

    def has_other_work(self) -> bool:
        return any(any(path.glob("parts/*.json")) for path in self._others())

    def file(self, start: int, kind: str) -> Path:
        return self.path / "parts" / f"{start:09}.{kind}"

    def seal(self, file: Path) -> str:
        """Make a file outlast a power cut, and return its checksum. Any thread may call it."""
        make_durable(file)
        return self._checksums.of(file)

    def commit(self, part: Part, files: dict[Path, str]) -> None:
        """Declare a part finished. `files` has what `seal` gave for each."""
        part.files = {file.relative_to(self.path).as_posix(): sha for file, sha in files.items()}
        _save(self.file(part.start, "json"), vars(part))

    def part(self, start: int) -> Part | None:
        """The part that begins at this frame, if it is finished and all its files are sound."""
        saved = _load(self.file(start, "json"))
        if not saved or saved.get("start") != start:
            return None
        part = Part(**saved)
        wanted = {self.path / name: checksum for name, checksum in part.files.items()}
        for path in self._checksums.failures(wanted):
            # A job that was stopped while it moved its frames out has some of them there.
            if path.parent != self.output or not self._checksums.holds(
                self.folder / path.name, wanted[path]
            ):
                return None
        return part

    def next_start(self, frame: int) -> int | None:
        """Where the first saved part after this frame begins, whether it is sound or not."""
        starts = (path.stem for path in self.path.glob("parts/*.json"))
        return min((int(s) for s in starts if s.isdecimal() and int(s) > frame), default=None)

    def parts(self, start: int) -> Iterator[Part]:
        """The unbroken run of finished parts from this frame on."""
        while part := self.part(start):
            yield part
            start = part.stop

    def frame_files(self, part: Part) -> dict[str, tuple[Path, str]]:
        """Where each of a sound part's frames is now, and its checksum, by name."""
        found = {}
        for name, checksum in part.files.items():
            if (path := self.path / name).parent == self.output:
                saved = self._checksums.holds(path, checksum)
                found[path.name] = path if saved else self.folder / path.name, checksum
        return found

    def _remember(self, origin: Origin) -> None:
        _save(self.path / "source.json", {"signature": origin.signature, "sha256": origin.sha256})

    def _others(self) -> list[Path]:
        folders = [path for path in self.root.iterdir() if path.is_dir() and path != self.path]
        another_reel = re.compile(f"(?!{self._reel})[0-9a-f]{{8}}-")
        return [path for path in folders if not another_reel.match(path.name)]


def _save(path: Path, content: dict[str, Any]) -> None:
    """As JSON that holds its own checksum."""
    with replacing(path) as partial:
        partial.write_text(json.dumps({"sha256": fingerprint(json.dumps(content)), "is": content}))


def _load(path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        saved = json.loads(path.read_bytes())
        if saved["sha256"] == fingerprint(json.dumps(saved["is"])):
            return dict(saved["is"])
    return None
