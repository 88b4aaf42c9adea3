"""Taking over the parts of an old output that a change of decisions leaves as they were.

A part is encoded alone, and its frames depend only on its own shot, near to it. So a part that no
changed decision reaches is the very one that the new job would make.
"""

from __future__ import annotations

import logging
from bisect import bisect
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np

from ofr_sdk import __version__
from ofr_sdk.analysis import cuts
from ofr_sdk.decisions import END, Decisions, changed_frames
from ofr_sdk.decisions.spans import merged
from ofr_sdk.jobs import repairs
from ofr_sdk.jobs.assembly import is_about_all_parts
from ofr_sdk.jobs.holdings import Holding, holdings_at
from ofr_sdk.jobs.joining import kept_repairs
from ofr_sdk.jobs.record import Record, Row
from ofr_sdk.jobs.request import Request, decisions_of
from ofr_sdk.jobs.sidecars import REPAIRS, beside
from ofr_sdk.jobs.workspace import Part, Workspace
from ofr_sdk.jobs.writer import PICTURE, Products, writing
from ofr_sdk.media.writing.packets import PacketSource
from ofr_sdk.pipeline.scheduler import LEAD_IN, RESTART

_FROM_ASSEMBLY = ("time", "file", "sha256")  # the fields that a row gains once all parts are done
_LONGEST_DELAY = 200  # frames; more than any restorer reads ahead

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reuse:
    """Takes over what a job can keep of the output that it overwrites.

    `engine` is as the job's record will have it.
    """

    work: Workspace
    request: Request
    products: Products
    engine: dict[str, Any]

    def take_over(self) -> None:
        """Save each sound and unaffected part of the old output as this job's own work."""
        origin, checksums = self.request.origin, self.request.checksums
        holdings = holdings_at(self.products.destination, origin, checksums)
        for holding in holdings:
            self._warn_of_losses(holding)
        if not (old := next(filter(self._differs_only_in_decisions, holdings), None)):
            return
        table, videos = kept_repairs(old, checksums), self._videos(old)
        if table is None or videos is None:
            log.info("%s: it has changed since it was made, so none of it is reused", old.label)
            return
        if old.record["source"]["signature"] == origin.signature:
            origin.sha256 = origin.sha256 or old.record["source"]["sha256"]
        stale, taken = affected(old.record, self.request.decisions), 0
        with ExitStack() as stack, writing(old.label, "the frames that it keeps"):
            sources = {
                track: stack.enter_context(closing(PacketSource(path)))
                for track, path in videos.items()
            }
            for part, rows in self._parts(old.record):
                keep = not (
                    _meets(stale, range(part.start, part.stop)) or self.work.part(part.start)
                )
                files = self._copied(part, rows, sources, keep)
                if keep:
                    self.work.commit(part, files | self._repairs(part, table))
                    taken += len(rows)
        if taken:
            log.info(
                "%s: %d of its %d frames are kept", old.label, taken, len(old.record["frames"])
            )

    def _warn_of_losses(self, old: Holding) -> None:
        """Tell of a review's work that the new output drops, or that no longer holds for it."""
        if not old.record or not (before := decisions_of(old.record)):
            return
        now = self.request.decisions
        if not (now or now.file):
            log.warning("%s: it was made with decisions, and no --decisions is given", old.label)
            return
        all_new = self.request.other_settings(old.record, but="decisions")
        changes = [range(END)] if all_new else changed_frames(before, now)
        entries = {entry for span in changes for entry in now.shots_in(span) if entry.approved_by}
        if stale := [e for e in entries if before.approved_by(e.frames.start) == e.approved_by]:
            first = min(entry.frames.start for entry in stale)
            cause = f"shots have changed since they were approved, the first at frame {first}"
            log.warning("%s: %s; look at them again", now.origin, cause)

    def _differs_only_in_decisions(self, old: Holding) -> bool:
        """Whether this job would make the old output again, if it had the old decisions.

        It never would with no decisions on either side: then to overwrite is to make it all anew.
        """
        made, request = old.record, self.request
        if not made or old.unfinished or "last_duration" not in made:
            return False
        if not (request.decisions or made.get("decisions")) or not self.engine["backend"]:
            return False
        destination, rows = self.products.destination, made["frames"]
        written = self.products.encodings[PICTURE].codec
        return (
            (made["versions"].get("ofr-sdk"), made["versions"].get("av"))
            == (__version__, av.__version__)
            and all(made["engine"].get(key) == self.engine[key] for key in ("sha256", "backend"))
            and made["settings"]["frames"] == request.settings["frames"]
            and made["output"].get("codec") == written
            and len(rows) == rows[-1]["index"] + 1 - request.settings["frames"][0]
            and destination.name(rows[0]["index"]) in old.files
            and not request.other_settings(made, but="decisions")
            and request.origin.is_source_of(made)
        )

    def _videos(self, old: Holding) -> dict[str, Path] | None:
        """The old file of each track that is video. None if one fails its checksum.

        A sequence's frames are checked one by one, as the parts that hold them are used.
        """
        checksums, listed = self.request.checksums, old.record.get("sidecars", {})
        videos = {t: beside(old.label, t) for t in self.products.encodings if t != PICTURE}
        sound = all(checksums.holds(p, listed.get(t, {}).get("sha256")) for t, p in videos.items())
        if self.products.destination.container:
            videos[PICTURE], sound = old.paths[0], sound and old.is_intact(checksums)
        return videos if sound else None

    def _parts(self, made: Record) -> Iterator[tuple[Part, list[Row]]]:
        """The old job's parts as it saved them, each with the record's rows for it."""
        rows = made["frames"]
        starts = [
            n for n, row in enumerate(rows) if not n or row["cut"] or row["index"] % RESTART == 0
        ]
        notes = [note for note in made["notes"] if not is_about_all_parts(note)]
        stamps = [row["stamp"] for row in rows]
        can_seek = None not in stamps and all(a < b for a, b in pairwise(stamps))
        for first, stop in pairwise([*starts, len(rows)]):
            plain = [
                {key: value for key, value in row.items() if key not in _FROM_ASSEMBLY}
                | {"duration": made["last_duration"]}
                for row in rows[first:stop]
            ]
            part = Part(plain[0]["index"], plain, engine=self.engine, notes=notes)
            part.last = stop == len(rows)
            if not part.last:
                part.before_cut = rows[stop]["cut"]
                part.next_stamp = stamps[stop] if can_seek else None
            yield part, rows[first:stop]

    def _copied(
        self, part: Part, rows: list[Row], sources: dict[str, PacketSource], keep: bool
    ) -> dict[Path, str]:
        """Copy the part's packets to the workspace, or pass them by. Returns its checksums.

        A sequence's frames stay where they are, since the workspace looks there too.
        """
        files = {self.work.output / row["file"]: row["sha256"] for row in rows if "file" in row}
        for track, source in sources.items():
            numbers = [r["index"] for r in rows if track != PICTURE or not r.get("dropped")]
            if keep:
                path = self.work.file(part.start, track)
                source.copy(numbers, path)
                files[path] = self.work.seal(path)
            else:
                source.skip(len(numbers))
        return files

    def _repairs(self, part: Part, table: np.ndarray) -> dict[Path, str]:
        """Copy the part's rows of the old table of repairs to the workspace, as `_copied` does."""
        first, stop = (bisect(table["frame"], frame - 1) for frame in (part.start, part.stop))
        if first == stop:
            return {}
        path = self.work.file(part.start, REPAIRS)
        repairs.save(path, [table[first:stop]])
        return {path: self.work.seal(path)}


def affected(made: Record, decisions: Decisions) -> list[range]:
    """The frames of a record's output that may come out otherwise under these decisions."""
    before = decisions_of(made)
    changed = changed_frames(before, decisions)
    # The search for cuts starts afresh at an added one, which may sway it for the next few frames.
    changed += [range(cut, cut + cuts.PAST + 1) for cut in before.added_cuts ^ decisions.added_cuts]
    # A cut that goes, or may go, has a changed frame on each side, so all the old ones can serve.
    walls = [0, *made["cuts"], END]
    reached = [
        range(
            max(span.start - _LONGEST_DELAY, walls[bisect(walls, span.start) - 1]),
            min(span.stop + LEAD_IN, walls[bisect(walls, min(span.stop, END) - 1)]),
        )
        for span in changed
    ]
    joined = (range(*frames) for run in made.get("other_runs", ()) for frames in run["ranges"])
    return merged([*reached, *joined])


def _meets(spans: list[range], frames: range) -> bool:
    """Whether any of these rising ranges shares a frame with `frames`."""
    after = bisect(spans, frames.start, key=lambda span: span.stop)
    return after < len(spans) and spans[after].start < frames.stop
