"""The records of the jobs that made a source, which lead back to the scan."""

from __future__ import annotations

from ofr_sdk.errors import MediaError
from ofr_sdk.jobs.checksums import Checksums
from ofr_sdk.jobs.holdings import Holding, holdings_of_frames, holds_joined
from ofr_sdk.jobs.origin import Origin
from ofr_sdk.jobs.record import Record
from ofr_sdk.jobs.sidecars import RECORD, beside
from ofr_sdk.media.reading.source import Source


def records_beside(source: Source) -> list[Holding]:
    """The outputs of ours that the source may be. Raises MediaError if it is unfinished."""
    if not source.files:
        return []
    first, sequence = source.files[0], source.sequence
    if not sequence:
        # A video file is put in place whole, so only its record can be unfinished.
        places = dict.fromkeys([first, first.resolve()])
        return [h for path in places if (h := Holding.at(path, path.parent)) and h.record]
    prefix = sequence.pattern.prefix if sequence.pattern else first.name
    names = {path.name for path in source.files}
    found = [holding for holding in holdings_of_frames(first.parent, prefix) if holding.record]
    found = [holding for holding in found if not holding.files or names & holding.files.keys()]
    if any(holding.unfinished for holding in found):
        raise MediaError(f"{source.path}: it is unfinished; run the command that made it again")
    return found


def history_of(
    origin: Origin, holdings: list[Holding], checksums: Checksums
) -> tuple[list[Record], list[str]]:
    """The source's own record, without its frames, after those that it carries; and any notes."""
    for holding in holdings:
        if _describes(holding, origin, checksums):
            made = holding.record
            left_out = ("frames", "history", "unfinished")
            head = {key: value for key, value in made.items() if key not in left_out}
            return [*made.get("history", ()), head], []
    return [], [
        f"it is not as {beside(holding.label, RECORD).name} describes it, so has no history"
        for holding in holdings
        if holding.files and origin.sha256
    ]


def _describes(holding: Holding, origin: Origin, checksums: Checksums) -> bool:
    output, files = holding.record["output"], origin.source.files
    if (output["bytes"], output["files"]) != (origin.bytes, len(files)):
        return False
    if not origin.sha256:  # a preview of a large source, which is not read to its end
        return holding.is_untouched()
    if not holding.files and len(files) > 1:
        return holds_joined(holding.record, files, checksums)
    return bool(output["sha256"] == origin.sha256)
