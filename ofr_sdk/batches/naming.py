"""Handing out a batch's output names: each once, never a source's, and never another film's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from ofr_sdk.errors import MediaError
from ofr_sdk.jobs import record
from ofr_sdk.jobs.claim import identity
from ofr_sdk.jobs.sidecars import RECORD, SIDECARS, beside, marker_for
from ofr_sdk.media.reading.sequences import ImageSequence, Pattern, is_image

Film = Path | ImageSequence
"""A video file, or a reel of frames."""


def first_file(film: Film) -> Path:
    return film if isinstance(film, Path) else film.files[0]


class Names:
    """The names in use. They differ even on a disk that ignores case, or when reached by links."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._sources: set[tuple[int, int]] = set()

    def protect(self, films: Iterable[Film]) -> None:
        """No output will have a name that leads to a file of these films."""
        for film in films:
            for path in [film] if isinstance(film, Path) else film.files:
                with suppress(OSError):  # its own job will say what is wrong with it
                    self._sources.add(identity(path))

    def take(self, path: Path) -> bool:
        """Reserve a name. False if it was reserved already."""
        place = Path(os.path.realpath(path.parent), path.name)
        # Patterns that differ only in their padding would claim each other's frames.
        key = re.sub("#+", "#", normalize("NFC", str(place)).casefold())
        fresh = key not in self._taken
        self._taken.add(key)
        return fresh

    def first_free(self, film: Film, choices: Iterator[Path]) -> Path:
        """A name that an earlier batch gave to another film stays that film's."""
        return next(
            output
            for output in choices
            if not (self._is_a_source(output) or _is_anothers(output, film)) and self.take(output)
        )

    def _is_a_source(self, output: Path) -> bool:
        paths = [output, *(beside(output, ending) for ending in SIDECARS)]
        with suppress(OSError):
            if is_image(output) and (pattern := Pattern.parse(output.name)):
                paths += [path for path in output.parent.iterdir() if pattern.matches(path.name)]
        # Not Path.exists, which raises if a name is too long.
        return any(os.path.exists(p) and identity(p) in self._sources for p in paths)  # noqa: PTH110


def _is_anothers(output: Path, film: Film) -> bool:
    for path in marker_for(output, output.parent), beside(output, RECORD):
        with suppress(MediaError, OSError):
            return not _may_be(record.head(path)["source"], film)
    return False


def _may_be(old: record.Record, film: Film) -> bool:
    """Whether a record's source is this film, by name alone, for the tree may have moved since."""
    name = Path(old["path"]).name
    if isinstance(film, Path):
        return name == film.name
    if any(name == path.name for path in film.files):
        return True
    # The reel may have lost its first frames. Numbers that it never reaches are another reel's.
    pattern = film.pattern
    if not (pattern and pattern.matches(name)):
        return False
    number = re.match("[0-9]+", name.removeprefix(pattern.prefix))
    return bool(number and 0 < film.numbers[0] - int(number[0]) < old["files"] / 2)
