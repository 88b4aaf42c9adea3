"""Moving a job's finished files to their names, so that a kill at any point can be made good.

Before anything moves, a marker that lists all that is to come is put among the files. It goes once
the record is in place. So an output is either described by its record, or marked as unfinished.
"""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from pathlib import Path

from ofr_sdk.files import make_durable, make_names_durable, move
from ofr_sdk.jobs import record
from ofr_sdk.jobs.checksums import Checksums, signature
from ofr_sdk.jobs.claim import Claim
from ofr_sdk.jobs.sidecars import RECORD, beside, marker_for
from ofr_sdk.jobs.workspace import Workspace

_WARNING = "These files are not all in place. Run the same command again to finish them."

log = logging.getLogger(__name__)


def publish(
    made: record.Record,
    files: dict[str, Path],
    sidecars: dict[str, Path],
    claim: Claim,
    work: Workspace,
    checksums: Checksums,
) -> None:
    """Move `files` (by name) and `sidecars` (by ending) out of the workspace, then write `made`."""
    folder, label = work.folder, claim.label
    marker = marker_for(label, folder)
    pending = {
        "warning": _WARNING,
        "work": work.path.name,
        "leftovers": list(claim.leftovers.items()),
        "repairs": claim.joined.repair_checksums if claim.joined else [],
    }
    is_new, was_marked = not folder.exists(), os.path.lexists(marker)
    work.keep_only(files)
    _write((work.output if is_new else folder) / marker.name, {"unfinished": pending} | made, work)
    moves = [(path, folder / name) for name, path in files.items() if path != folder / name]
    steps = iter(moves)
    aside: list[tuple[Path, Path]] = []
    try:
        for number, path in enumerate(_superseded(claim, set(made["sidecars"]))):
            aside.append((work.path / f"superseded-{number}", path))
            move(path, aside[-1][0])
        if is_new:
            work.output.rename(folder)
        elif first := next(steps, None):
            move(*first)
    except OSError:  # the old output is still whole, so it gets its record back
        _undo(aside, None if was_marked else marker)
        raise
    work.hold_frames()
    for old, new in () if is_new else steps:
        move(old, new)
    _remove_leftovers(claim.leftovers, folder, checksums)
    for ending, path in sidecars.items():
        move(path, beside(label, ending))
    make_names_durable(folder)
    names = [row["file"] for row in made["frames"] if "file" in row] or list(files)
    made["output"]["signature"] = signature(folder / name for name in names)
    _write(beside(label, RECORD), made, work)
    for place in dict.fromkeys([*(holding.label for holding in claim.replaced), label]):
        marker_for(place, folder).unlink(missing_ok=True)


def _write(path: Path, made: record.Record, work: Workspace) -> None:
    """By way of the workspace, so that a kill leaves nothing half written among the outputs."""
    record.write(work.path / RECORD, made)
    make_durable(work.path / RECORD)
    move(work.path / RECORD, path)
    make_names_durable(path.parent)


def _superseded(claim: Claim, endings: set[str]) -> list[Path]:
    """The old records, each after those of its sidecars that the new record does not list."""
    paths = [
        beside(holding.label, ending)
        for holding in claim.replaced
        for ending in (*holding.sidecars, RECORD)
        if holding.label != claim.label or ending not in endings
    ]
    return list(filter(os.path.lexists, paths))


def _undo(aside: list[tuple[Path, Path]], marker: Path | None) -> None:
    with suppress(OSError):
        for now, before in aside:
            if os.path.lexists(now):
                move(now, before)
        if marker:
            marker.unlink()


def _remove_leftovers(leftovers: dict[str, str], folder: Path, checksums: Checksums) -> None:
    wanted = {folder / name: checksum for name, checksum in leftovers.items()}
    changed = set(checksums.failures(wanted))
    for path in wanted:
        if path not in changed:
            path.unlink()
        elif os.path.lexists(path):
            log.warning(
                "%s: it is no part of the new reel, but has been altered, so it stays", path
            )
