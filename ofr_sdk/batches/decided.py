"""Where a batch finds each film's decisions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ofr_sdk.batches.naming import Film, first_file
from ofr_sdk.jobs.sidecars import DECISIONS, beside

ENDING = ".decisions.json"


def beside_source(film: Film, fellows: Sequence[Film], visible: set[Path]) -> Path | None:
    """The file that is named after this film, and after none of the `fellows` in its folder.

    `visible` is the folder's files. A sequence goes by its first frame, or by its folder.
    """
    first = first_file(film)
    names = [beside(first, ENDING)]
    if isinstance(film, Path):
        short = first.with_name(first.stem + ENDING)
        if short in visible and sum(first_file(other).stem == first.stem for other in fellows) == 1:
            names.append(short)
    elif len(fellows) == 1 and first.parent.name and beside(first.parent, ENDING).is_file():
        return names[0] if names[0] in visible else beside(first.parent, ENDING)
    return next((name for name in names if name in visible), None)


def beside_output(output: Path) -> Path | None:
    """The file that a review of this output began, if the film had none."""
    path = beside(output, DECISIONS)
    return path if path.is_file() else None
