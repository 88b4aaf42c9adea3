"""The record of a reel that a range of new frames has joined."""

from __future__ import annotations

from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from ofr_sdk.jobs import repairs
from ofr_sdk.jobs.checksums import Checksums
from ofr_sdk.jobs.holdings import Holding
from ofr_sdk.jobs.record import Record, Row, summary
from ofr_sdk.jobs.request import Request, is_engine_of
from ofr_sdk.jobs.sidecars import EVIDENCE, RECORD, REPAIRS, beside

_RUN = ("created", "versions", "source", "engine", "settings", "notes", "history")
"""The fields that say how frames were made."""
_MARKS = ("decisions", "decisions_file", "matte_signature")


def joined_record(new: Record, reel: Holding, kept: list[Row], request: Request) -> Record:
    """`new`, with the rows that the reel keeps.

    The run that made most of the frames heads the record, and `other_runs` lists the rest.
    """
    old = reel.record
    left = {row["index"] for row in kept}
    latest = _run(new), {row["index"] for row in new["frames"]}
    runs = [latest]
    # What the other runs do not claim is the first one's.
    for before in *old.get("other_runs", ()), old:
        ranges = before.get("ranges")
        frames = {i for i in left if not ranges or any(a <= i < b for a, b in ranges)}
        left -= frames
        run = _run(before) | {"format_version": old["format_version"]}
        if frames and request.origin.is_source_of(run):
            if is_engine_of(run, request.engine) and not request.other_settings(run):
                latest[1].update(frames)
                latest[0]["notes"] = list(dict.fromkeys(run["notes"] + latest[0]["notes"]))
                if run["format_version"] > 1 and not new["source"]["sha256"]:
                    latest[0] |= {key: run[key] for key in ("source", "history")}
                continue
            if run["format_version"] == 1:
                run["source"] = new["source"]
        elif run["format_version"] == 1 and run["source"]["files"] > 1:
            run["source"] = run["source"] | {"sha256": None, "joined": run["source"]["sha256"]}
        runs += [(_run(run), frames)] if frames else []
    (main, _), *others = sorted(runs, key=lambda pair: -len(pair[1]))
    (first, stop), (old_first, old_stop) = new["settings"]["frames"], old["settings"]["frames"]
    rows = sorted(kept + new["frames"], key=itemgetter("index"))
    extent = [min(first, old_first), stop and old_stop and max(stop, old_stop)]
    if old["frames"][-1]["index"] > rows[-1]["index"]:  # the reel's last frames were removed
        extent[1] = rows[-1]["index"] + 1
    return (
        new
        | main
        | {
            "settings": main["settings"] | {"frames": extent},
            "other_runs": [run | {"ranges": _ranges(frames)} for run, frames in others],
        }
        | summary(rows)
    )


def kept_evidence(reel: Holding, kept: list[Row]) -> dict[str, tuple[int, int]]:
    """The reel's evidence that still shows some of its frames: its ending, and what it spans."""
    rows, listed = reel.record["frames"], reel.record.get("sidecars", {})
    whole = rows[0]["index"], rows[-1]["index"] + 1
    spans = {
        ending: listed.get(ending, {}).get("frames", whole)
        for ending in reel.sidecars
        if ending.endswith(EVIDENCE) and beside(reel.label, ending).is_file()
    }
    return {
        ending: (first, stop)
        for ending, (first, stop) in spans.items()
        if any(first <= row["index"] < stop for row in kept)
    }


def kept_repairs(reel: Holding, checksums: Checksums) -> np.ndarray | None:
    """The reel's table of repairs; None if it fails its check."""
    if REPAIRS not in reel.sidecars:
        return np.empty(0, repairs.ROW)
    if any(checksums.holds(beside(reel.label, REPAIRS), one) for one in reel.repair_checksums):
        return repairs.load(beside(reel.label, RECORD))
    return None


def _run(made: Record) -> dict[str, Any]:
    return {key: made.get(key, []) for key in _RUN} | {key: made.get(key) for key in _MARKS}


def _ranges(frames: set[int]) -> list[list[int]]:
    runs = groupby(enumerate(sorted(frames)), lambda pair: pair[1] - pair[0])
    return [[run[0][1], run[-1][1] + 1] for run in (list(pairs) for _, pairs in runs)]
