"""Sound that comes in files of its own, as a scanner's does."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import av

from ofr_sdk.errors import MediaError
from ofr_sdk.media.reading.decoding import open_container
from ofr_sdk.media.reading.integrity import is_cut_short
from ofr_sdk.media.reading.sequences import ImageSequence, sequences_in
from ofr_sdk.media.reading.source import Source

_WAV_SUFFIXES = ".wav", ".bwf", ".w64"
_SUFFIXES = *_WAV_SUFFIXES, ".aif", ".aiff", ".flac", ".caf", ".mka", ".m4a", ".mp3", ".ac3"
_SLACK = 1.01
"""Frames by which sound may be longer or shorter than its picture, and still be as long."""


def is_sound(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def add_sound(source: Source, given: Sequence[Path]) -> None:
    """Give the source these files' sound; or with none, a sequence's only WAV if it fits."""
    source.sound_files = list(given)
    for path in given:
        if misfit := _misfit(path, source):
            source.notes.append(f"{misfit}; they start together")
    if source.sequence and not given:
        _add_own(source, source.sequence)


def _add_own(source: Source, sequence: ImageSequence) -> None:
    """Add the reel's WAV, and name the other sound that lies with it."""
    folder = sequence.folder.absolute()
    reel = sequence.pattern.prefix.strip("._- ") if sequence.pattern else ""
    found = _sound_in(folder)
    wavs = [path for path in found if path.suffix.lower() in _WAV_SUFFIXES]
    own = [wav for wav in wavs if wav.stem == reel]
    if not own and wavs and sum(len(other.names) > 1 for other in sequences_in(folder)) <= 1:
        own = wavs
    cause = "only a reel's one WAV, among its frames, is added unasked"
    if len(own) == 1:
        try:
            if not (cause := _misfit(own[0], source)):
                source.sound_files, cause = own, f"{own[0].name} is the reel's sound"
        except MediaError:
            cause = f"{own[0].name} cannot be read"
    left = [path.name for path in found if path not in source.sound_files]
    if not found:
        left = [f"../{p.name}" for p in _sound_in(folder.parent) if p.stem in (reel, folder.name)]
    if left:
        listed = f"{', '.join(left[:8])} {'are' if left[1:] else 'is'}"
        source.notes.append(f"{listed} left out: {cause}; --audio adds sound")


def _sound_in(folder: Path) -> list[Path]:
    names: list[str] = []
    with suppress(PermissionError):
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each frame would be slow)
    return sorted(folder / n for n in names if n.lower().endswith(_SUFFIXES) and n[0] != ".")


def _misfit(path: Path, source: Source) -> str:
    """How the length of a file's sound differs from the picture's; nothing if it does not."""
    if not path.is_file():
        raise MediaError(f"{path}: no such sound file")
    with open_container(path) as container:
        if not container.streams.audio:
            raise MediaError(f"{path}: it has no sound")
        if is_cut_short(path, container.format.name):
            raise MediaError(f"{path}: it ends early, and may be an unfinished copy")
        seconds = (container.duration or 0) / av.time_base
    rate, frames = source.reel.rate, source.expected
    if not (seconds and frames) or abs(seconds * rate - frames) <= _SLACK:
        return ""
    return f"{path.name} lasts {seconds:.2f} s, and the picture {float(frames / rate):.2f} s"
