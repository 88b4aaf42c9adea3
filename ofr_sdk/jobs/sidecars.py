"""The names of the files that a job keeps beside its output.

They are named after a *label*: the output as it was typed, or for a reel that shares a folder, its
pattern or its first frame.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from ofr_sdk.jobs.checksums import fingerprint
from ofr_sdk.media.reading.sequences import Pattern, is_image

RECORD, CHECKSUMS, REPAIRS = ".ofr.json", ".ofr.sha256", ".ofr.npy"
MASKS, COMPARISON, REPORT = ".ofr-masks.mkv", ".ofr-compare.mp4", ".ofr-report.html"
EVIDENCE = (MASKS, COMPARISON, REPORT)
SIDECARS = (*EVIDENCE, RECORD, CHECKSUMS, REPAIRS)
ENDING = rf"^(\.[0-9]+-[0-9]+)?({'|'.join(map(re.escape, SIDECARS))})\Z"
"""The evidence of a range that joined a reel has the range in its name: `.2-4.ofr-masks.mkv`."""
DECISIONS = ".ofr-decisions.json"
"""Where a review keeps decisions if the job had no file of them. No job ever replaces it."""
UNFINISHED = ".ofr-unfinished"
NAME_BYTES = 255
"""The longest name that common file systems take."""


def beside(label: Path, ending: str) -> Path:
    return label.with_name(label.name + ending)


def names_folder(label: Path, folder: Path) -> bool:
    """Whether the label is the frames' folder, by whatever link, and not a name within it."""
    return label == folder or os.path.isdir(label)  # noqa: PTH112 (a name may be too long)


def marker_for(label: Path, folder: Path) -> Path:
    """The file that lies among an output's files for as long as they are not all in place."""
    return folder / _fitted("frames" if names_folder(label, folder) else label.name, UNFINISHED)


def work_for(output: Path) -> Path:
    """The hidden folder of unfinished work. Every spelling of a pattern has the same one."""
    pattern = Pattern.parse(output.name) if is_image(output) else None
    name = str(replace(pattern, digits=1)) if pattern else output.name
    return output.with_name(_fitted(f".{name}", ".ofr-work"))


def _fitted(name: str, ending: str) -> str:
    if len(os.fsencode(name + ending)) > NAME_BYTES:
        name = f"{name[:48]}~{fingerprint(name)[:16]}"
    return name + ending
