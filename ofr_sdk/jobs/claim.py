"""The rule on what a job may replace or delete.

It may replace the files that its own frames name, with `--overwrite`. It may delete only what the
record of the output that it replaces lists. It never touches a source.
"""

from __future__ import annotations

import os
from pathlib import Path

from ofr_sdk.errors import MediaError
from ofr_sdk.jobs.destination import Destination
from ofr_sdk.jobs.holdings import Holding, holdings_at
from ofr_sdk.jobs.record import Row
from ofr_sdk.jobs.request import Request
from ofr_sdk.jobs.sidecars import NAME_BYTES, RECORD, beside
from ofr_sdk.media.reading.sequences import is_image


class Claim:
    """What putting a job's files in place does to those that are there. Making one changes nothing.

    Raises MediaError if the rule does not allow it.

    Args:
        stop: The frame before which the job ends, if that is known.
        picture: What the record says of the new frames' size and format.
        work: The name of the job's workspace. The same job may finish what it had begun to move.
    """

    def __init__(
        self,
        destination: Destination,
        stop: int | None,
        request: Request,
        picture: dict[str, object],
        work: str,
        overwrite: bool,
    ) -> None:
        self._destination, self._request, self._picture = destination, request, picture
        self._folder, self._overwrite = destination.folder, overwrite
        holdings = holdings_at(destination, request.origin, request.checksums)
        listed = (name for holding in holdings for name in holding.files)
        self._names = destination.names(request.settings["frames"][0], stop, listed)
        self._mine = set(self._names)
        self._is_range = request.settings["frames"] != [0, None] and not destination.container
        self._sources: set[tuple[int, int]] = set()
        self.joined: Holding | None = None
        """The reel whose other frames stay around the new range."""
        self.kept: list[Row] = []
        """The rows of those frames."""
        self.leftovers: dict[str, str] = {}
        """The frames to delete, if they still have these checksums."""
        self.replaced = list(filter(self._is_met, holdings))
        """The outputs whose records give way to the new one."""
        self._check_names(holdings, work)
        for holding in self.replaced:
            self._settle_rest(holding)
        met = {holding.label for holding in self.replaced}
        others = [holding for holding in holdings if holding.label not in met]
        spared = self._mine.union(*(h.files for h in others), (row["file"] for row in self.kept))
        self.leftovers = {name: sha for name, sha in self.leftovers.items() if name not in spared}
        self.label = self.joined.label if self.joined else self._free_label(others)
        """The name that the new record and its sidecars are named after."""
        self.replaced += [holding for holding in others if holding.label == self.label]
        for path in (self._folder / name for name in self.leftovers):
            self._check_replaceable(path)
        for holding in self.replaced:
            for ending in *holding.sidecars, RECORD:
                self._check_replaceable(beside(holding.label, ending))

    def check_sidecars(self, endings: list[str]) -> None:
        """Raise unless the job may write these beside its label, and its record."""
        listed = {RECORD}.union(*(h.sidecars for h in self.replaced if h.label == self.label))
        for ending in *endings, RECORD:
            path = beside(self.label, ending)
            if len(os.fsencode(path.name)) > NAME_BYTES:
                raise MediaError(f"{self.label}: the name is too long to have {ending} added")
            if self._check_replaceable(path) and not (self._overwrite or ending in listed):
                raise _exists(path, "no record lists it")

    def _is_met(self, holding: Holding) -> bool:
        """Whether the job replaces some of this output's files, or adds a range to it."""
        if not self._mine.isdisjoint(holding.files):
            return True
        origin = self._request.origin
        return self._is_alike(holding) and (
            origin.has_place_of(holding.record) or origin.is_source_of(holding.record)
        )

    def _is_alike(self, holding: Holding) -> bool:
        """Whether the job names and writes its frames as this reel has them."""
        destination, made = self._destination, holding.record
        if destination.container or not holding.files:
            return False
        indices = [row["index"] for row in made["frames"] if destination.has_frame(row["index"])]
        shape = ("width", "height", "pixel_format")
        return list(holding.files) == list(map(destination.name, indices)) and all(
            made["output"].get(key) == self._picture[key] for key in shape
        )

    def _check_names(self, holdings: list[Holding], work: str) -> None:
        taken = [name for name in self._names if self._check_replaceable(self._folder / name)]
        if self._overwrite:
            return
        for name in taken:
            path = self._folder / name
            holding = next((one for one in self.replaced if name in one.files), None)
            if not holding:
                faults = (one.fault for one in holdings if one.fault)
                raise _exists(path, next(faults, "no record lists it"))
            if not holding.unfinished:
                raise _exists(path, self._request.difference(holding) or "this job has made it")
            if holding.record["unfinished"]["work"] != work:
                raise _exists(path, "another job left it unfinished")
            if not self._request.checksums.holds(path, holding.files[name]):
                raise _exists(path, "it is not the file that this job was putting there")

    def _settle_rest(self, holding: Holding) -> None:
        """Decide what becomes of a replaced output's frames that this job does not make."""
        made = holding.record
        self.leftovers |= dict(made["unfinished"]["leftovers"]) if holding.unfinished else {}
        rest = [name for name in holding.files if name not in self._mine]
        if not (holding.unfinished and self._is_range):
            rest = [name for name in rest if os.path.lexists(self._folder / name)]
        if not rest:
            return
        if self._is_range and self._is_alike(holding) and not self.joined:
            self._join(holding, rest)
        elif not self._is_range and self._is_successor_of(holding):
            sums = holding.sums(self._request.checksums)
            self.leftovers |= {name: sha for name in rest if (sha := sums[name])}
        else:
            raise MediaError(
                f"{self._folder}: the new frames would replace only part of the reel made from "
                f"{made['source']['path']}, and leave {len(rest)} of its frames; "
                "choose another folder, or remove that reel first"
            )

    def _is_successor_of(self, holding: Holding) -> bool:
        """Whether a whole film takes this reel's place, and does not merely overlap it."""
        inside = self._mine.issubset(holding.files)
        return self._names[:1] == list(holding.files)[:1] or (
            inside and self._request.origin.has_place_of(holding.record)
        )

    def _join(self, holding: Holding, rest: list[str]) -> None:
        checksums = self._request.checksums
        sums = holding.sums(checksums)
        wanted = {self._folder / name: sums[name] for name in rest}
        if not holding.is_untouched() and (bad := next(checksums.failures(wanted), None)):
            if holding.unfinished:
                cause = "a job left this reel unfinished; run that command again first"
            elif wanted[bad] is None:
                cause = "this reel is not as its record describes it; restore the whole of it"
            else:
                cause = "it is not as the reel's record describes it; remove it, or restore it too"
            raise MediaError(f"{bad}: {cause}")
        self.joined = holding
        self.kept = [
            row | {"file": name, "sha256": sums[name]}
            for row, name in zip(holding.record["frames"], sums, strict=True)
            if self._folder / name in wanted
        ]

    def _free_label(self, others: list[Holding]) -> Path:
        """The first label under which no other output that is still there has its record."""
        labels = self._destination.labels()
        if self._destination.container:
            return labels[0]
        if self._names:  # a range whose reel's first frame labels another's record
            labels.append(self._folder / self._names[0])
        taken = {holding.label for holding in others if self._is_alive(holding)}
        for label in labels:
            if label not in taken:
                return label
        raise MediaError(f"{beside(labels[0], RECORD)}: it is the record of other frames")

    def _is_alive(self, holding: Holding) -> bool:
        if holding.files:
            return holding.unfinished or any(map(os.path.lexists, holding.paths))
        # Its frames are not known, so any other picture may be one of them.
        pattern = self._destination.pattern if holding.label != self._folder else None
        present = self._folder.iterdir() if self._folder.is_dir() else ()
        return any(
            is_image(path)
            and path.name not in self._mine
            and not path.name.startswith(".")
            and (not pattern or pattern.matches(path.name))
            for path in present
        )

    def _check_replaceable(self, path: Path) -> bool:
        """Whether something has this name. Raises if it is a source, or not a plain file."""
        if not os.path.lexists(path):
            return False
        if path.exists():
            self._sources = self._sources or set(map(identity, self._request.inputs))
            if identity(path) in self._sources:
                raise MediaError(f"{path}: this is the source, which is never written to")
            if not path.is_file():
                raise MediaError(f"{path}: it exists, and is not a file that can be replaced")
        return True


def identity(path: Path) -> tuple[int, int]:
    """The same for all names of one file."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino


def _exists(path: Path, why: str) -> MediaError:
    return MediaError(f"{path}: it exists; --overwrite replaces it ({why})")
