"""The films in a folder tree, and an output for each that no other film has."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from ofr_sdk.batches.decided import ENDING, beside_output, beside_source
from ofr_sdk.batches.naming import Film, Names, first_file
from ofr_sdk.batches.results import earlier_results
from ofr_sdk.errors import MediaError, SettingError
from ofr_sdk.jobs.destination import SUFFIXES
from ofr_sdk.jobs.sidecars import SIDECARS
from ofr_sdk.media.formats import DEVELOP
from ofr_sdk.media.reading.parts import is_later_part
from ofr_sdk.media.reading.sequences import (
    RAW_SUFFIXES,
    VIDEO_SUFFIXES,
    ImageSequence,
    sequences_in,
)
from ofr_sdk.media.writing.muxing import CONTAINERS

FORMAT_OF = {"prores": ".mov", "h264": ".mp4", "ffv1": ".mkv"} | SUFFIXES


@dataclass(frozen=True)
class Item:
    """One film of a batch, by its first file, and its output."""

    source: Path
    output: Path
    decisions: Path | None = None
    """The file of decisions that is this film's own."""


@dataclass
class Tree:
    """All that a folder tree holds, sorted by what a batch will do with it."""

    items: list[Item] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)
    """Files that are not film."""
    results: dict[Path, Path] = field(default_factory=dict)
    """Films that were restored from others in this same tree, and the source of each."""
    unreadable: dict[Path, str] = field(default_factory=dict)
    """What cannot be opened, and why."""


def survey(sources: Path, outputs: Path, suffix: str | None) -> Tree:
    """Mirror `sources` in `outputs`. With no `suffix`, video gives .mkv and frames give frames."""
    if not sources.is_dir():
        raise MediaError(f"{sources}: no such folder")
    sources, outputs = sources.resolve(), outputs.resolve()
    if sources == outputs:
        raise SettingError(f"{outputs}: the outputs need a folder other than the sources'")
    tree, names = Tree(), Names()
    wishes: list[tuple[Film, Iterator[Path]]] = []
    decided: dict[Path, Path | None] = {}
    for folder, has_folders, visible in _walk(sources, outputs, tree.unreadable):
        mirror = outputs / folder.relative_to(sources)
        if sources not in outputs.parents and mirror.is_relative_to(sources):
            raise SettingError(f"{mirror}: outputs would be written among the sources")
        names.take(mirror)
        videos = sorted(p for p in visible if p.suffix.lower() in VIDEO_SUFFIXES)
        videos = [path for path in videos if not path.name.endswith(SIDECARS)]
        found = [sequence for sequence in sequences_in(folder) if sequence.pattern]
        reels = [sequence for sequence in found if len(sequence.files) > 1] or found
        others = visible.difference(videos, *(reel.files for reel in reels))
        for path in sorted([*others, *videos]):
            if cause := _why_unreachable(path):
                tree.unreadable[path] = cause
        tree.ignored += sorted(others.difference(tree.unreadable))
        videos = [path for path in videos if not (path in tree.unreadable or is_later_part(path))]
        films: list[Film] = [*videos, *reels]
        names.protect(films)
        results = earlier_results(folder, films, sources)
        tree.results |= results
        videos = [path for path in videos if path not in results]
        reels = [reel for reel in reels if reel.files[0] not in results]
        fellows: list[Film] = [*videos, *reels]
        decided |= {first_file(film): beside_source(film, fellows, visible) for film in fellows}
        alone = len(reels) == 1 and not (videos or has_folders) and folder != sources
        wishes += [(video, _video_outputs(video, mirror, suffix or ".mkv")) for video in videos]
        wishes += [(reel, _reel_outputs(reel, mirror, suffix, alone)) for reel in reels]
    # A file that is already of the output's kind has first call on its own name.
    wishes.sort(key=lambda wish: first_file(wish[0]).suffix != (suffix or ".mkv"))
    items = [Item(first_file(film), names.first_free(film, choices)) for film, choices in wishes]
    items = [replace(i, decisions=decided[i.source] or beside_output(i.output)) for i in items]
    tree.items = sorted(items, key=lambda item: item.source)
    used = set(decided.values())
    tree.ignored = [path for path in tree.ignored if path not in used]
    return tree


def why_ignored(path: Path) -> str:
    """What to say of one of a tree's `ignored` files."""
    if path.name.endswith(ENDING):
        return "holds decisions, but is not the one file that is named after a film"
    if path.suffix.lower() in RAW_SUFFIXES:
        return f"is a camera raw file, which is not read; {DEVELOP}"
    return "is not a known kind of video, or part of a sequence"


def _why_unreachable(path: Path) -> str | None:
    try:
        path.stat()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.is_symlink():
            # Perhaps to a whole volume, which is not mounted.
            return f"it is a link to {path.readlink()}, which is not there"
        return error.strerror or "it cannot be read"
    return None


def _walk(
    sources: Path, outputs: Path, unreadable: dict[Path, str]
) -> Iterator[tuple[Path, bool, set[Path]]]:
    """Each folder once, by whatever links; whether it has subfolders; and its visible files."""

    def note(error: OSError) -> None:
        unreadable[Path(error.filename)] = error.strerror or "it cannot be read"

    seen = {outputs}
    for top, folders, files in os.walk(sources, onerror=note, followlinks=True):
        folder = Path(top)
        seen.add(folder.resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and (folder / name).resolve() not in seen
        )
        yield folder, bool(folders), {folder / name for name in files if not name.startswith(".")}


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
    other = ".dpx" if reel.codec == "cineon" else ".tif"
    suffix = suffix or (f".{extension}" if reel.codec in SUFFIXES else other)
    name = str(replace(reel.pattern, suffix=rest + suffix))
    yield mirror / name
    yield from (folder / name for folder in _numbered(extension, "", mirror))
