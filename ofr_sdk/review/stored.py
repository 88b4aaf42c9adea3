"""A finished job on disk: opening it to be looked at, and running it again."""

from __future__ import annotations

import inspect
from contextlib import closing
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av

from ofr_sdk import __version__
from ofr_sdk.decisions import Decisions
from ofr_sdk.errors import BackendError, MediaError
from ofr_sdk.evidence.film import Film
from ofr_sdk.evidence.ranking import Repairs
from ofr_sdk.jobs import repairs
from ofr_sdk.jobs.checksums import total_bytes
from ofr_sdk.jobs.holdings import holding_of
from ofr_sdk.jobs.opening import open_source
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.sidecars import DECISIONS, MASKS, RECORD, REPAIRS, beside
from ofr_sdk.media.reading.source import Source
from ofr_sdk.review.applying import Progress

if TYPE_CHECKING:
    from ofr_sdk.restorer import Restorer

_FILE_OPTIONS = frozenset(field.name for field in fields(Options))


class StoredJob:
    """The job that made `output`. `source` is where its source now is, if that has moved."""

    def __init__(self, output: Path, source: Path | None = None) -> None:
        if not output.exists() and not beside(output.absolute(), RECORD).exists():
            raise MediaError(f"{output}: no such file or folder")
        self._output = output.resolve() if output.name in ("", "..") else output.absolute()
        self._moved_source = source and source.absolute()
        self.record_path = beside(self._output, RECORD)
        self._previewing: tuple[Film, Restorer] | None = None  # kept, as an engine is slow to load

    def open(self) -> Film:
        """The job as it now is on the disk. Raises MediaError if it cannot be reviewed."""
        holding = holding_of(self._output)
        made, rows = holding.record, holding.record["frames"]
        if rows[-1]["index"] - rows[0]["index"] >= len(rows):
            raise MediaError(f"{self._output}: it has gaps; restore the frames between its ranges")
        listed = None
        if made["format_version"] > 1:
            has_any = REPAIRS in holding.sidecars
            table = repairs.load(self.record_path) if has_any else repairs.table_of(0, ())
            listed = Repairs(table, repairs.KINDS, made["cuts"])
        masks, names = beside(self._output, MASKS), list(holding.files)
        has_masks = MASKS in holding.sidecars and masks.exists()
        source = self._open_source(made)
        try:
            return Film(
                made,
                listed,
                source,
                lambda place: holding.folder / names[place],
                masks if has_masks else None,
            )
        except BaseException:
            source.close()
            raise

    def decisions_path(self, film: Film) -> Path:
        """The file that the job was run with if it is still there, or else one beside the output.

        A copy of an output never shares the file that lies beside the original.
        """
        given = film.record.get("decisions_file")
        if given and given != film.record["output"]["path"] + DECISIONS and Path(given).is_file():
            return Path(given)
        return beside(self._output, DECISIONS)

    def reason_to_redo(self, film: Film) -> str | None:
        """Why running it again would change every shot, and not only those that were decided on."""
        from ofr_sdk.jobs.request import is_engine_of

        made = film.record
        if (release := made["versions"].get("ofr-sdk")) != __version__:
            return f"It was restored by release {release}, and this is {__version__}."
        restorer, backend = _restorer(made, film.decisions), made["engine"]["backend"]
        if not is_engine_of(made, restorer.engine):
            return f"The engine {made['engine']['name']} is no longer the one that restored it."
        if backend and restorer.runner.name != backend:
            return f"It was restored on the {backend} back end, which cannot be used here."
        if made.get("matte_signature") != (restorer.matte and restorer.matte.signature):
            return "Its matte has changed since it was restored."
        if made["settings"].get("lut_sha256") != Options(**_options(made)).settings()["lut_sha256"]:
            return "Its LUT has changed since it was restored."
        if made.get("other_runs"):
            return "Some of its frames were restored with other settings than the rest."
        return None

    def run(self, film: Film, decisions: Decisions, progress: Progress) -> None:
        """Run the job again with these decisions. It renders only what they change."""
        made = film.record
        _restorer(made, decisions).restore_file(
            self._source_path(made),
            self._output,
            progress=progress,
            overwrite=True,
            **_options(made),
        )

    def restored(self, film: Film, decisions: Decisions, run: range, frame: int) -> av.VideoFrame:
        """One frame, restored from this run of frames alone. Call it from one thread at a time."""
        if not self._previewing or self._previewing[0] is not film:
            self._previewing = film, _restorer(film.record, decisions)
        restorer, wanted = self._previewing[1], (frame, frame + 1)
        restorer.decide(decisions)
        with (
            closing(self._open_source(film.record)) as source,
            closing(source.frames(run.start, film.stamp(run.start))) as frames,
        ):
            by_field = source.reel.interlaced if restorer.interlaced is None else None
            (result,) = restorer.process(
                islice(frames, len(run)), first=run.start, wanted=wanted, interlaced=by_field
            )
        return result

    def _source_path(self, made: dict[str, Any]) -> Path:
        return self._moved_source or Path(made["source"]["path"])

    def _open_source(self, made: dict[str, Any]) -> Source:
        path, known = self._source_path(made), made["source"]
        try:
            source = open_source(path, replace(Options(**_options(made)), audio=()), 1)
        except MediaError as error:
            hint = "" if path.exists() else "; if the source has moved, name it with --source"
            raise MediaError(f"{error}{hint}") from error
        # To measure each file of a long sequence would take too long, so they are only counted.
        if source.sequence:
            same = len(source.sequence.numbers) == known["files"]
        else:
            same = total_bytes(source.files) == known["bytes"]
        if not same or (source.reel.width, source.reel.height) != (known["width"], known["height"]):
            source.close()
            raise MediaError(f"{path}: this is not the source of {self._output.name}")
        return source


def _options(made: dict[str, Any]) -> dict[str, Any]:
    """The record's settings that are keywords of `restore_file`."""
    given = {name: value for name, value in made["settings"].items() if name in _FILE_OPTIONS}
    return given | {"frames": tuple(given["frames"])}


def _restorer(made: dict[str, Any], decisions: Decisions) -> Restorer:
    """A restorer like the record's, on the same back end if this machine has it."""
    from ofr_sdk.restorer import Restorer

    keywords = inspect.signature(Restorer).parameters
    given = {name: value for name, value in made["settings"].items() if name in keywords}
    given["decisions"] = decisions  # the settings hold only their checksum
    engine = made["engine"].get("path") or made["engine"]["name"]
    try:
        return Restorer(engine, backend=made["engine"].get("backend") or "auto", **given)
    except BackendError:
        return Restorer(engine, **given)
