"""Joining a job's finished parts into its output, its evidence and its record."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.files import make_durable, replacing
from ofr_sdk.jobs import record
from ofr_sdk.jobs.destination import COMPARISON, MASKS, RECORD, REPORT, beside
from ofr_sdk.jobs.workspace import Part, Workspace
from ofr_sdk.jobs.writer import PICTURE, Products, writing
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.timing import Timeline
from ofr_sdk.media.writing.muxing import Excerpt, Muxer
from ofr_sdk.media.writing.packets import read_packets

log = logging.getLogger(__name__)


class Assembly:
    """Everything is first staged in the workspace, the record last, and only then moved out."""

    def __init__(
        self, work: Workspace, source: Source, products: Products, frames: tuple[int, int | None]
    ) -> None:
        self._work, self._source, self._products = work, source, products
        self._destination = products.destination
        self._first, self._stop = frames
        containers = {PICTURE: self._destination.container, MASKS: "matroska", COMPARISON: "mp4"}
        video = source if isinstance(source, VideoSource) else None
        self._muxers = {
            track: Muxer(container, encoding, video if track == PICTURE else None)
            for track, encoding in products.encodings.items()
            if (container := containers[track])
        }
        self.notes = [note for muxer in self._muxers.values() for note in muxer.notes]
        self._sidecars = [track for track in self._muxers if track != PICTURE]
        self._sidecars += [REPORT, RECORD] if products.report else [RECORD]
        self._record: dict[str, Any] | None = None

    def is_staged(self) -> bool:
        self._record = self._record or record.read(self._work.path / RECORD)
        return self._record is not None

    def is_published(self, facts: dict[str, Any]) -> bool:
        old = record.read(beside(self._destination.path, RECORD))
        if not old or old["settings"] != facts["settings"]:
            return False
        outputs = self._destination.existing()
        return (
            old["engine"]["sha256"] == facts["engine"]["sha256"]
            and old["output"]["bytes"] == record.total_bytes(outputs)
            and all(beside(self._destination.path, ending).exists() for ending in self._sidecars)
            # A source that was copied or touched is still the same one.
            and (
                old["source"]["signature"] == facts["signature"]
                or old["source"]["sha256"] == record.checksum(self._source.files)
            )
        )

    def stage(
        self, facts: dict[str, Any], source_hash: str | None, notes: list[str], overwrite: bool
    ) -> None:
        source, destination, work = self._source, self._destination, self._work
        parts = list(work.parts(self._first))
        if not (parts and parts[-1].last):
            raise MediaError(f"{destination.path}: its unfinished work was removed; run this again")
        frames = [row for part in parts for row in part.frames]
        stamps = [row.pop("stamp") for row in frames]
        durations = [row.pop("duration") for row in frames]
        timeline = Timeline.of(stamps, durations[-1], source.reel.time_base, source.reel.rate)
        for row, tick in zip(frames, timeline.ticks, strict=False):
            row["time"] = round(float(tick * timeline.time_base), 6)
        late = [note for track in self._muxers for note in self._mux(track, parts, timeline)]
        for note in late:
            log.warning("%s: %s", source.path, note)
        notes = [*notes, *(note for part in parts for note in part.notes), *late]
        outputs = [work.path / "output" / name for name in self._names(len(frames))]
        written = self._products.encodings[PICTURE]
        made = record.heading() | {
            "source": _files(source.path, source.files, source_hash)
            | {"signature": facts["signature"], "tags": source.tags}
            | record.picture(source.reel),
            "output": _files(destination.path, outputs, record.checksum(outputs))
            | {"codec": written.codec}
            | record.picture(written.reel),
            "engine": facts["engine"],
            "settings": facts["settings"],
            "notes": list(dict.fromkeys(notes)),
            "cuts": [row["index"] for row in frames if row["cut"]],
            "frames": frames,
        }
        destination.check(overwrite)  # something may have taken the name meanwhile
        with writing(destination.path, f"the record of frames {self._first}-{parts[-1].stop - 1}"):
            if self._products.report:
                from ofr_sdk.jobs.report import write_report

                write_report(work.path / REPORT, made, work.path / "stills", source.reel)
            with replacing(work.path / RECORD) as partial:
                record.write(partial, made)
        self._record = made

    def publish(self) -> dict[str, Any]:
        assert self._record
        names = self._names(len(self._record["frames"]))
        self._destination.publish(self._work.path, names, self._sidecars)
        return self._record

    def _names(self, count: int) -> list[str]:
        count = 1 if self._destination.container else count
        return [self._destination.name(self._first + index) for index in range(count)]

    def _mux(self, track: str, parts: list[Part], timeline: Timeline) -> list[str]:
        output = self._destination.path
        path = self._work.path / (f"output/{output.name}" if track == PICTURE else track)
        reached = self._first

        def packets() -> Iterator[av.Packet]:
            nonlocal reached
            for packet in read_packets(self._work.file(part.start, track) for part in parts):
                reached = packet.pts or 0
                yield packet

        excerpt = Excerpt(self._first, to_end=self._stop is None or parts[-1].stop < self._stop)
        try:
            notes = self._muxers[track].write(path, packets(), timeline, excerpt)
            make_durable(path)
        except BaseException:
            path.unlink(missing_ok=True)
            with writing(output, f"frame {reached}"):
                raise
        return notes


def _files(path: Path, files: list[Path], sha256: str | None) -> dict[str, Any]:
    return {
        "path": str(path.absolute()),
        "sha256": sha256,
        "bytes": record.total_bytes(files),
        "files": len(files),
    }
