"""The films in a folder tree, and an output for each that no other film has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from unicodedata import normalize

from ofr_sdk.errors import MediaError, SettingError
from ofr_sdk.jobs import record
from ofr_sdk.jobs.destination import RECORD, SIDECARS, SUFFIXES, beside
from ofr_sdk.media.reading.sequences import VIDEO_SUFFIXES, ImageSequence, is_image, sequences_in
from ofr_sdk.media.writing.muxing import CONTAINERS

FORMAT_OF = {"prores": ".mov", "h264": ".mp4", "ffv1": ".mkv"} | SUFFIXES


@dataclass(frozen=True)
class Item:
    source: Path
    output: Path


@dataclass
class Tree:
    items: list[Item] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)
    """Files that are not film."""
    unreadable: list[OSError] = field(default_factory=list)


def survey(sources: Path, outputs: Path, suffix: str | None) -> Tree:
    """Mirror `sources` in `outputs`. With no `suffix`, video gives .mkv and frames give frames."""
    if not sources.is_dir():
        raise MediaError(f"{sources}: no such folder")
    sources, outputs = sources.resolve(), outputs.resolve()
    if sources == outputs:
        raise SettingError(f"{outputs}: the outputs need a folder other than the sources'")
    tree, wishes, seen = Tree(), [], {outputs}
    names = _Names()
    for top, folders, files in os.walk(sources, onerror=tree.unreadable.append, followlinks=True):
        folder = Path(top)
        seen.add(folder.resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and (folder / name).resolve() not in seen
        )
        mirror = outputs / folder.relative_to(sources)
        if sources not in outputs.parents and mirror.is_relative_to(sources):
            raise SettingError(f"{mirror}: outputs would be written among the sources")
        names.take(mirror)
        visible = {folder / name for name in files if not name.startswith(".")}
        videos = sorted(p for p in visible if p.suffix.lower() in VIDEO_SUFFIXES)
        videos = [path for path in videos if not path.name.endswith(SIDECARS)]
        found = [sequence for sequence in sequences_in(folder) if sequence.pattern]
        reels = [sequence for sequence in found if len(sequence.files) > 1] or found
        alone = len(reels) == 1 and not (videos or folders) and folder != sources
        wishes += [(video, _video_outputs(video, mirror, suffix or ".mkv")) for video in videos]
        wishes += [(reel.files[0], _reel_outputs(reel, mirror, suffix, alone)) for reel in reels]
        tree.ignored += sorted(visible.difference(videos, *(reel.files for reel in reels)))
    # A file that is already of the output's kind has first call on its own name.
    wishes.sort(key=lambda wish: wish[0].suffix != (suffix or ".mkv"))
    items = [Item(source, names.first_free(source, choices)) for source, choices in wishes]
    tree.items = sorted(items, key=lambda item: item.source)
    return tree


class _Names:
    """Hands out each name once, even on a disk that ignores case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def take(self, path: Path) -> bool:
        # Patterns that differ only in their padding would claim each other's frames.
        key = re.sub("#+", "#", normalize("NFC", str(path)).casefold())
        fresh = key not in self._taken
        self._taken.add(key)
        return fresh

    def first_free(self, source: Path, choices: Iterator[Path]) -> Path:
        """A name that an earlier batch gave to another source stays that source's."""
        return next(c for c in choices if not _is_anothers(c, source) and self.take(c))


def _is_anothers(output: Path, source: Path) -> bool:
    old = record.read(beside(output, RECORD))
    if not old:
        return False
    # The tree may have moved since, and a sequence may have gained a new first frame.
    names = Path(old["source"]["path"]).name, source.name
    if is_image(source):
        return len({re.sub("[0-9]+", "#", name) for name in names}) > 1
    return names[0] != names[1]


def _numbered(stem: str, suffix: str, folder: Path) -> Iterator[Path]:
    return (folder / f"{stem}{f' ({n})' * (n > 1)}{suffix}" for n in count(1))


def _video_outputs(video: Path, mirror: Path, suffix: str) -> Iterator[Path]:
    if suffix not in CONTAINERS:  # a folder of frames for each film
        frames = f"frame_#######{suffix}"
        yield mirror / video.stem / frames
        yield from (folder / frames for folder in _numbered(video.name, "", mirror))
    yield mirror / (video.stem + suffix)
    yield from _numbered(video.name, suffix, mirror)


def _reel_outputs(
    reel: ImageSequence, mirror: Path, suffix: str | None, alone: bool
) -> Iterator[Path]:
    assert reel.pattern
    rest, _, extension = reel.pattern.suffix.rpartition(".")
    if suffix in CONTAINERS:
        if alone:
            yield mirror.with_name(mirror.name + suffix)
        stem = (reel.pattern.prefix + rest).strip("._- ") or reel.files[0].parent.name
        yield from _numbered(stem, suffix, mirror)
    suffix = suffix or (f".{extension}" if reel.codec in SUFFIXES else ".tif")
    name = str(replace(reel.pattern, suffix=rest + suffix))
    yield mirror / name
    yield from (folder / name for folder in _numbered(extension, "", mirror))
