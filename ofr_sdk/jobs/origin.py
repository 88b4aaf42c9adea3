"""A job's source as bytes on a disk: its checksum, and whether it is still the same."""

from __future__ import annotations

import secrets
from pathlib import Path
from threading import Event
from typing import Any

from ofr_sdk.jobs import record
from ofr_sdk.jobs.checksums import Checksums, combined, fingerprint, signature
from ofr_sdk.media.reading.pipe import PipeSource
from ofr_sdk.media.reading.source import Source


class Origin:
    """The source as it was when the job began. Files are read only if dates cannot answer."""

    def __init__(self, source: Source, checksums: Checksums) -> None:
        self.source, self._checksums = source, checksums
        self.files = [*source.files, *source.sound_files]
        self.signature = self._signature()
        self._written = self._writings()
        pictures = self._written[: len(source.files)]
        self.bytes = sum(size for _, size, _ in pictures)
        self.outline = fingerprint([(name, size) for name, size, _ in pictures])
        """Of the names and sizes alone."""
        self.sha256: str | None = None

    def hash(self, stop: Event | None = None) -> str:
        """Take `sha256`, if that has not been done."""
        self.sha256 = self.sha256 or self._hash(stop)
        return self.sha256

    def was_written(self) -> bool:
        """Whether a file has been added, or has a new size or date."""
        return self._writings() != self._written

    def has_other_bytes(self) -> bool:
        """Whether the picture differs from the one hashed. A new mode or link is no change."""
        touched = self._signature() != self.signature
        return touched and self.sha256 is not None and self._hash(None) != self.sha256

    def resembles(self, made: record.Record) -> bool:
        """False if it is plain without reading that the record has another source."""
        old = made["source"]
        return (old["bytes"], old["files"]) == (self.bytes, len(self.source.files))

    def has_place_of(self, made: record.Record) -> bool:
        """Whether the record's source lay where this one does."""
        old, first = Path(made["source"]["path"]).resolve(), self.source.files[0]
        places = self.source.path, first, *([first.parent] if self.source.sequence else [])
        return any(old == place.resolve() for place in places)

    def is_source_of(self, made: record.Record) -> bool:
        """A source that was copied, moved or touched is still the same one."""
        old = made["source"]
        if old["signature"] == self.signature:
            return True
        if not self.resembles(made):
            return False
        if made["format_version"] == 1:
            return bool(old["sha256"] == self._checksums.joined(self.source.files))
        then, now = ([one["sha256"] for one in s] for s in (old.get("sound", []), self._sound()))
        return then == now and old["sha256"] == self.hash()

    def described(self) -> dict[str, Any]:
        """The record's `source`."""
        source = self.source
        return (
            record.files(source.path, self.sha256, self.bytes, len(source.files))
            | {"signature": self.signature, "tags": source.tags, "sound": self._sound()}
            | record.picture(source.reel)
        )

    def _sound(self) -> list[dict[str, str]]:
        return [
            {"path": str(path.absolute()), "sha256": self._checksums.of(path)}
            for path in self.source.sound_files
        ]

    def _hash(self, stop: Event | None) -> str:
        return combined(self._checksums.of_each(self.source.files, stop))

    def _signature(self) -> str:
        picture, sound = self.source.signature(), self.source.sound_files
        return fingerprint([picture, signature(sound)]) if sound else picture

    def _writings(self) -> list[tuple[str, int, int]]:
        stats = ((path.name, path.stat()) for path in self.files + self.source.newcomers())
        return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


class PipeOrigin(Origin):
    """Standard input, which is never the same source twice. Its checksum is of what was read."""

    def __init__(self, source: PipeSource, checksums: Checksums) -> None:
        super().__init__(source, checksums)
        self._input, self.outline = source.input, secrets.token_hex(16)

    def hash(self, stop: Event | None = None) -> str:
        return ""

    def has_place_of(self, made: record.Record) -> bool:
        return False

    def is_source_of(self, made: record.Record) -> bool:
        return False

    def described(self) -> dict[str, Any]:
        read = {"bytes": self._input.bytes, "sha256": self._input.sha256.hexdigest()}
        return super().described() | {"path": str(self.source.path)} | read


def origin_of(source: Source, checksums: Checksums) -> Origin:
    if isinstance(source, PipeSource):
        return PipeOrigin(source, checksums)
    return Origin(source, checksums)
