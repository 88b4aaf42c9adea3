"""The outputs that lie in a folder already: each one's record, and the files that it lists."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ofr_sdk.errors import MediaError
from ofr_sdk.jobs import record
from ofr_sdk.jobs.checksums import Checksums, signature, total_bytes
from ofr_sdk.jobs.destination import Destination
from ofr_sdk.jobs.origin import Origin
from ofr_sdk.jobs.sidecars import (
    COMPARISON,
    MASKS,
    RECORD,
    REPAIRS,
    REPORT,
    UNFINISHED,
    beside,
    marker_for,
)
from ofr_sdk.media.reading.sequences import Pattern, is_image, sequences_in
from ofr_sdk.media.writing.muxing import CONTAINERS

_FLAGS = {"masks": MASKS, "side_by_side": COMPARISON, "report": REPORT}


@dataclass
class Holding:
    """An output on the disk, as its record describes it."""

    label: Path
    """The name that its record and other sidecars are named after."""
    folder: Path
    record: record.Record = field(default_factory=dict)
    """Empty if it cannot be read."""
    files: dict[str, str | None] = field(default_factory=dict)
    """The checksum of each file in `folder`, by name. Format 1 has only one for a whole reel."""
    fault: str | None = None
    """Why the record cannot be read."""

    @classmethod
    def at(cls, label: Path, folder: Path) -> Holding | None:
        """The output recorded under this label. A job's mark of unfinished work comes first."""
        paths = [
            p for p in (marker_for(label, folder), beside(label, RECORD)) if os.path.lexists(p)
        ]
        if not paths:
            return None
        try:
            made = record.read(paths[0])
        except MediaError as error:
            return cls(label, folder, fault=str(error))
        files = {row["file"]: row.get("sha256") for row in made["frames"] if row.get("file")}
        if label.suffix.lower() in CONTAINERS:
            files = {label.name: made["output"]["sha256"]}
        return cls(label, folder, made, files)

    @property
    def unfinished(self) -> bool:
        return "unfinished" in self.record

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.files]

    @property
    def sidecars(self) -> list[str]:
        """The endings of the files that the record lists beside itself."""
        if self.record.get("format_version") == 1:
            return [end for flag, end in _FLAGS.items() if self.record["settings"].get(flag)]
        return list(self.record.get("sidecars", ()))

    @property
    def repair_checksums(self) -> list[str]:
        """Those that its table of repairs may have: while a range joins it, the old one too."""
        listed = self.record.get("sidecars", {}).get(REPAIRS)
        earlier = self.record["unfinished"]["repairs"] if self.unfinished else []
        return [*earlier, *([listed["sha256"]] if listed else [])]

    def is_untouched(self) -> bool:
        """Whether the files' sizes and dates are still those that the job left."""
        with suppress(OSError):
            return bool(self.record["output"].get("signature") == signature(self.paths))
        return False

    def is_intact(self, checksums: Checksums) -> bool:
        """Whether every file is there, with the bytes that were recorded."""
        if self.is_untouched():
            return True
        if None in self.files.values():
            return holds_joined(self.record, self.paths, checksums)
        return not any(checksums.failures(dict(zip(self.paths, self.files.values(), strict=True))))

    def sums(self, checksums: Checksums) -> dict[str, str | None]:
        """`files`, with the checksums that format 1 lacks if the whole reel passes its own."""
        if None in self.files.values() and self.is_intact(checksums):
            self.files = dict(zip(self.files, checksums.of_each(self.paths), strict=True))
        return self.files


def holding_of(output: Path) -> Holding:
    """The finished output of this name: a video file, a folder of frames or their pattern."""
    output = output.resolve() if output.name in ("", "..") else output
    holding = Holding.at(output, output if output.is_dir() else output.parent)
    if not holding or holding.fault:
        raise MediaError(holding.fault if holding else f"{output}: no record lies beside it")
    if holding.unfinished:
        raise MediaError(f"{output}: it is unfinished; run the command that made it again")
    if not holding.files:
        pattern, count = Pattern.parse(output.name), holding.record["output"]["files"]
        for reel in sequences_in(holding.folder):
            named = output.is_dir() or not pattern or pattern.matches(reel.files[0].name)
            sized = total_bytes(reel.files) == holding.record["output"]["bytes"]
            if named and sized and len(reel.files) == count:
                holding.files = dict.fromkeys(path.name for path in reel.files)
                break
        else:
            raise MediaError(f"{output}: the frames that its record describes are not there")
    return holding


def holdings_of_frames(folder: Path, prefix: str, labels: Iterable[Path] = ()) -> list[Holding]:
    """The outputs that may hold frames in `folder` whose names begin with `prefix`."""
    found = list(labels)
    whole = folder.resolve() if folder.name in ("", "..") else folder
    # A label spells these characters in its own way, and may lack the prefix's last one.
    start = prefix.partition("#")[0].partition("%")[0].rstrip("_")
    for name in sorted(os.listdir(folder)) if folder.is_dir() else ():  # noqa: PTH208
        if name.endswith((RECORD, UNFINISHED)) and name.startswith(start):
            label = folder / name.removesuffix(RECORD).removesuffix(UNFINISHED)
            found += [label] if is_image(label) else []
    found += [whole] if whole.name else []
    if whole.is_symlink() and not marker_for(whole, folder).exists():
        found.append(whole.resolve())
    places = ((label, label if label == whole else folder) for label in dict.fromkeys(found))
    return [holding for place in places if (holding := Holding.at(*place))]


def holdings_at(destination: Destination, origin: Origin, checksums: Checksums) -> list[Holding]:
    """The outputs whose files or records a job could meet."""
    if destination.container:
        holding = Holding.at(destination.path, destination.folder)
        return [holding] if holding else []
    prefix = destination.pattern.prefix if destination.pattern else destination.name(0)
    holdings = holdings_of_frames(destination.folder, prefix, destination.labels())
    for holding in holdings:
        if holding.record and not holding.files:
            holding.files = dict.fromkeys(_unlisted(holding.record, destination, origin, checksums))
    return holdings


def holds_joined(made: record.Record, paths: list[Path], checksums: Checksums) -> bool:
    """Whether these files are the output of a record of format 1."""
    output = made["output"]
    with suppress(OSError):
        sized = (len(paths), total_bytes(paths)) == (output["files"], output["bytes"])
        return sized and checksums.joined(paths) == output["sha256"]
    return False


def _unlisted(
    made: record.Record, destination: Destination, origin: Origin, checksums: Checksums
) -> list[str]:
    """Format 1 names no frames. These are its frames if they are named as this job's, else none."""
    indices, folder = [row["index"] for row in made["frames"]], destination.folder
    names = [destination.name(index) for index in indices if destination.has_frame(index)]
    if not any(os.path.lexists(folder / name) for name in names):
        return []
    first, count = folder / names[0], made["output"]["files"]
    reels = [reel.files for reel in sequences_in(folder) if first in reel.files]
    # Its source may have been longer than this one.
    longer = [files[files.index(first) :][:count] for files in reels]
    for paths in [folder / name for name in names], *longer:
        if holds_joined(made, paths, checksums):
            return [path.name for path in paths]
    same = made["output"].get("codec") == destination.codec and origin.is_source_of(made)
    return names if same else []
