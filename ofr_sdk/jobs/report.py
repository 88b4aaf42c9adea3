"""Making a job's report from its output, before that is put in place."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from ofr_sdk.evidence.film import Film
from ofr_sdk.evidence.ranking import Repairs
from ofr_sdk.evidence.report import write_report
from ofr_sdk.jobs import repairs
from ofr_sdk.jobs.record import Record
from ofr_sdk.jobs.sidecars import RECORD, REPAIRS, beside
from ofr_sdk.media.reading.source import Source


def stage_report(
    path: Path, made: Record, source: Source, files: list[Path], pieces: Iterable[np.ndarray]
) -> None:
    """Write the report at `path`. `files` are the output's, and `pieces` its table of repairs."""
    listed = None
    if source.files:  # a pipe cannot be read again for the crops
        repairs.save(beside(path, REPAIRS), pieces)
        listed = Repairs(repairs.load(beside(path, RECORD)), repairs.KINDS, made["cuts"])
    with closing(Film(made, listed, source, files.__getitem__)) as film:
        write_report(path, film)
