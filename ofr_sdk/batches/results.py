"""Telling an earlier batch's results from the scans, where both lie in one tree."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ofr_sdk.batches.naming import Film, first_file
from ofr_sdk.errors import MediaError
from ofr_sdk.jobs import record
from ofr_sdk.jobs.holdings import Holding, holdings_of_frames
from ofr_sdk.jobs.sidecars import RECORD, beside, marker_for


def earlier_results(folder: Path, films: list[Film], tree: Path) -> dict[Path, Path]:
    """The source of each film in `folder` that was restored from another film of `tree`.

    One whose source lies elsewhere is a film like any other, as when masters give access copies.
    """
    reels = [film for film in films if not isinstance(film, Path)]
    holdings = holdings_of_frames(folder, "") if reels else []
    found = {}
    for film in films:
        for label, made in _records(film, holdings):
            if source := _source_within(tree, label, made):
                found[first_file(film)] = source
    return found


def _records(film: Film, holdings: list[Holding]) -> Iterator[tuple[Path, record.Record]]:
    """The records that have this film as their output, with their labels."""
    if isinstance(film, Path):
        for path in marker_for(film, film.parent), beside(film, RECORD):
            with suppress(MediaError, OSError):
                made = record.head(path)
                if "unfinished" in made or made["output"]["bytes"] == film.stat().st_size:
                    yield film, made
        return
    for holding in holdings:
        if holding.files:
            listed = film.files[0].name in holding.files
        else:  # format 1 names no frames
            named = holding.label in (holding.folder, holding.folder / str(film.pattern))
            count = holding.record.get("output", {}).get("files")
            listed = named and count == len(film.files)
        if listed:
            yield holding.label, holding.record


def _source_within(tree: Path, label: Path, made: record.Record) -> Path | None:
    source, then = (Path(made[side]["path"]) for side in ("source", "output"))
    # If the whole tree has moved, the two still lie the same way to each other.
    with suppress(ValueError):
        moved = Path(os.path.normpath(label.parent / os.path.relpath(source, then.parent)))
        if moved.is_relative_to(tree) and moved != label and os.path.lexists(moved):
            return moved
    # A source may have been cleared away once it was done. A master in its place is a film.
    cleared = source.is_relative_to(tree) and label.parent not in source.parents
    return source if cleared and then.is_relative_to(tree) else None
