"""Joining a job's finished parts into its output, its evidence and its record."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np

from ofr_sdk.errors import MediaError
from ofr_sdk.jobs import record, repairs
from ofr_sdk.jobs.checksums import combined, listing, total_bytes
from ofr_sdk.jobs.claim import Claim
from ofr_sdk.jobs.joining import joined_record, kept_evidence, kept_repairs
from ofr_sdk.jobs.publishing import publish
from ofr_sdk.jobs.request import Request
from ofr_sdk.jobs.sidecars import (
    CHECKSUMS,
    COMPARISON,
    MASKS,
    RECORD,
    REPAIRS,
    REPORT,
    beside,
    names_folder,
)
from ofr_sdk.jobs.workspace import Part, Workspace
from ofr_sdk.jobs.writer import PICTURE, Products, writing
from ofr_sdk.media.timing import Timeline
from ofr_sdk.media.writing.muxing import Excerpt, Muxer
from ofr_sdk.media.writing.packets import read_packets

_NEW_BACK_END, _AREA_IN_DOUBT = "the back end changed to", "the picture area is in doubt"
UNUSED_DECISION = "a decision may go unused"

log = logging.getLogger(__name__)


class Assembly:
    """Makes the output and its sidecars in the workspace, and only then moves them out."""

    def __init__(
        self, work: Workspace, request: Request, products: Products, overwrite: bool
    ) -> None:
        self._work, self._request, self._products = work, request, products
        self._source, self._destination = request.origin.source, products.destination
        self._first, self._stop = request.settings["frames"]
        self._overwrite = overwrite
        containers = {PICTURE: self._destination.container, MASKS: "matroska", COMPARISON: "mp4"}
        self._muxers = {
            track: Muxer(container, encoding, self._source if track == PICTURE else None)
            for track, encoding in products.encodings.items()
            if (container := containers[track])
        }
        self.notes = [note for muxer in self._muxers.values() for note in muxer.notes]
        self._evidence = [track for track in self._muxers if track != PICTURE]
        self._evidence += [REPORT] if products.report else []
        written = products.encodings[PICTURE]
        self._picture = {"codec": written.codec} | record.picture(written.reel)
        self._picture |= {"crop": list(written.viewing.crop)} if written.viewing.crop else {}

    def check(self) -> None:
        """Raise now if the output could not be put in place."""
        ends = [end for end in (self._stop, self._source.expected) if end]
        claim = self._claim(min(ends, default=None))
        claim.check_sidecars([*self._endings(claim, min(ends, default=0)).values()])

    def finish(self, facts: record.Record) -> record.Record:
        """Put the output in place, and return its record. `facts` are the fields known already."""
        work, output = self._work, self._destination.path
        parts = list(work.parts(self._first))
        if not (parts and parts[-1].last):
            raise MediaError(
                f"{output}: its unfinished work was damaged or removed; run this again"
            )
        rows = [row for part in parts for row in part.frames]
        facts = facts | {"last_duration": rows[-1]["duration"]}
        timeline = self._timed(rows)
        late = [note for track in self._muxers for note in self._mux(track, parts, timeline)]
        late += _area_doubts(rows)
        for note in late:
            log.warning("%s: %s", self._source.path, note)
        notes = [*facts["notes"], *(note for part in parts for note in part.notes), *late]
        notes += [
            f"{_NEW_BACK_END} {after.engine['backend']} at frame {after.start}"
            for before, after in pairwise(parts)
            if before.engine["backend"] != after.engine["backend"]
        ]
        with writing(output, f"the record of frames {self._first}-{parts[-1].stop - 1}"):
            files = self._files(parts, rows)
            made = facts | {
                "output": self._described(dict(files.values())),
                "engine": parts[-1].engine,
                "notes": list(dict.fromkeys(notes)),
                "other_runs": [],
            }
            made |= record.summary(rows)
            if self._products.report:
                from ofr_sdk.jobs.report import stage_report

                paths = [path for path, _ in files.values()]
                stage_report(work.path / REPORT, made, self._source, paths, self._found(parts))
            work.hold_frames()
            claim = self._claim(parts[-1].stop)  # something may have taken a name meanwhile
            staged = {name: path for name, (path, _) in files.items()}
            made, sidecars = self._completed(made, parts, staged, claim)
            claim.check_sidecars(list(sidecars))
        try:
            publish(made, staged, sidecars, claim, work, self._request.checksums)
        except OSError as error:
            cause = f"it cannot be put in place: {error.strerror or error}"
            raise MediaError(f"{output}: {cause}; the same command will finish it") from error
        if claim.label != output:
            log.info("%s: its record is %s", output, beside(claim.label, RECORD))
        return made

    def _claim(self, stop: int | None) -> Claim:
        work = self._work.path.name
        return Claim(self._destination, stop, self._request, self._picture, work, self._overwrite)

    def _endings(self, claim: Claim, stop: int) -> dict[str, str]:
        """For each sidecar in the workspace, the ending of its name beside the output."""
        span = f".{self._first}-{stop}" if claim.joined else ""
        endings = {kind: span + kind for kind in self._evidence}
        return endings | ({} if self._destination.container else {CHECKSUMS: CHECKSUMS})

    def _timed(self, rows: list[record.Row]) -> Timeline:
        """Give each row its time."""
        reel, durations = self._source.reel, [row.pop("duration") for row in rows]
        stamps = [row["stamp"] for row in rows]
        timeline = Timeline.of(stamps, durations[-1], reel.time_base, reel.rate)
        for row, tick in zip(rows, timeline.ticks, strict=False):
            row["time"] = round(float(tick * timeline.time_base), 6)
        return timeline

    def _files(self, parts: list[Part], rows: list[record.Row]) -> dict[str, tuple[Path, str]]:
        """Where each new file is and its checksum, by name. A sequence's rows are told theirs."""
        if self._destination.container:
            path = self._work.output / self._destination.path.name
            return {path.name: (path, self._work.seal(path))}
        found = {name: file for p in parts for name, file in self._work.frame_files(p).items()}
        for row in rows:
            name = self._destination.name(row["index"])
            row |= {"file": name, "sha256": found[name][1]}
        return {row["file"]: found[row["file"]] for row in rows}

    def _described(self, files: dict[Path, str]) -> dict[str, Any]:
        """The record's `output`."""
        checksum = combined(list(files.values()))
        path = self._destination.path
        return record.files(path, checksum, total_bytes(files), len(files)) | self._picture

    def _completed(
        self, made: record.Record, parts: list[Part], staged: dict[str, Path], claim: Claim
    ) -> tuple[record.Record, dict[str, Path]]:
        """The record of all that will be at the output, and its new sidecars by their endings."""
        work, folder, label = self._work, self._destination.folder, claim.label
        span = [self._first, made["frames"][-1]["index"] + 1]
        listed: dict[str, dict[str, Any]] = {}
        if reel := claim.joined:
            made = joined_record(made, reel, claim.kept, self._request)
            rows = made["frames"]
            made["output"] = self._described(
                {staged.get(r["file"]) or folder / r["file"]: r["sha256"] for r in rows}
            )
            for ending, frames in kept_evidence(reel, claim.kept).items():
                known = reel.record.get("sidecars", {}).get(ending, {}).get("sha256")
                checksum = known or self._request.checksums.of(beside(label, ending))
                listed[ending] = {"sha256": checksum, "frames": list(frames)}
        if not self._destination.container:
            way = f"{label.name}/" if names_folder(label, folder) else ""
            sums = {way + row["file"]: row["sha256"] for row in made["frames"]}
            (work.path / CHECKSUMS).write_bytes(listing(sums))
        sidecars, endings = {}, self._endings(claim, span[1])
        if repairs.save(work.path / REPAIRS, self._repairs(parts, claim, made["notes"])):
            endings[REPAIRS] = REPAIRS
        for kind, ending in endings.items():
            sidecars[ending] = work.path / kind
            listed[ending] = {"sha256": work.seal(work.path / kind)}
            listed[ending] |= {"frames": span} if kind in self._evidence else {}
        return made | {"sidecars": listed}, sidecars

    def _repairs(self, parts: list[Part], claim: Claim, notes: list[str]) -> Iterator[np.ndarray]:
        """The pieces of the output's table of repairs."""
        old = kept_repairs(claim.joined, self._request.checksums) if claim.joined else None
        if claim.joined and old is None:
            notes.append("the list of the other frames' repairs was damaged, and is left out")
            log.warning("%s: %s", self._destination.path, notes[-1])
        old = np.empty(0, repairs.ROW) if old is None else old
        kept = [row["index"] for row in claim.kept]
        yield from repairs.of_frames(old, [index for index in kept if index < self._first])
        yield from self._found(parts)
        yield from repairs.of_frames(old, [index for index in kept if index > self._first])

    def _found(self, parts: list[Part]) -> Iterator[np.ndarray]:
        """The tables of this job's own repairs."""
        for part in parts:
            if any(row["repairs"] for row in part.frames):
                yield np.load(self._work.file(part.start, REPAIRS))

    def _mux(self, track: str, parts: list[Part], timeline: Timeline) -> list[str]:
        output = self._destination.path
        path = self._work.output / output.name if track == PICTURE else self._work.path / track
        reached = self._first

        def packets() -> Iterator[av.Packet]:
            nonlocal reached
            for packet in read_packets(self._work.file(part.start, track) for part in parts):
                reached = packet.pts or 0
                yield packet

        rows = (row for part in parts for row in part.frames) if track == PICTURE else ()
        dropped = frozenset(row["index"] for row in rows if row.get("dropped"))
        excerpt = Excerpt(self._first, self._stop is None or parts[-1].stop < self._stop, dropped)
        try:
            return self._muxers[track].write(path, packets(), timeline, excerpt)
        except BaseException:
            path.unlink(missing_ok=True)
            with writing(output, f"frame {reached}"):
                raise


def is_about_all_parts(note: str) -> bool:
    """Whether a record's note was drawn from all its parts together, and may not outlast one."""
    return note.startswith((_NEW_BACK_END, _AREA_IN_DOUBT, UNUSED_DECISION))


def _area_doubts(rows: list[record.Row]) -> list[str]:
    """One note for all the frames whose picture may still hold a border."""
    doubtful = [row["index"] for row in rows if row.get("area_doubtful")]
    if not doubtful:
        return []
    return [
        f"{_AREA_IN_DOUBT} in {len(doubtful)} frames, from frame {doubtful[0]}; "
        "--area X,Y,W,H states it"
    ]
