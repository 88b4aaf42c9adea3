"""The names that a job's output takes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ofr_sdk.errors import MediaError, SettingError
from ofr_sdk.jobs.options import STILL_CODECS
from ofr_sdk.jobs.sidecars import work_for
from ofr_sdk.media.reading.sequences import IMAGE_CODECS, VIDEO_SUFFIXES, Pattern
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.writing.muxing import CONTAINERS, HOLDS
from ofr_sdk.media.writing.stills import usual_codec

SUFFIXES = {"dpx": ".dpx", "tiff": ".tif", "exr": ".exr", "png": ".png"}


class Destination:
    """A video file, a folder of frames, or a pattern of frames in a folder."""

    def __init__(self, output: Path, source: Source, codec: str | None) -> None:
        if output == Path("-"):
            raise SettingError("-: a pipe cannot be this job's output; name a file or a folder")
        # A name such as "." has nothing to put sidecars beside until it is resolved.
        self.path = output.resolve() if output.name in ("", "..") else output
        self.container = CONTAINERS.get(self.path.suffix.lower())
        self.folder = self.path.parent
        self.pattern: Pattern | None = None
        self._source = source
        self._suffix: str | None = None  # set if frames keep the source's names
        self.codec = self._video_codec(codec) if self.container else self._still_codec(codec)
        if not self.container and self.folder.name in ("", ".."):
            self.folder = self.folder.resolve()
            self.path = self.path if self.path.is_dir() else self.folder / self.path.name
        if os.path.lexists(self.folder) and not self.folder.is_dir():
            raise MediaError(f"{self.folder}: it exists, and is not a folder")
        if self._is_among_source():
            raise MediaError(f"{self.path}: this is the source, which is never written to")

    def name(self, index: int) -> str:
        """The file in `folder` that frame `index` goes to."""
        sequence = self._source.sequence
        if sequence and self._suffix:
            file = sequence.files[index]
            return file.name if sequence.codec == self.codec else file.stem + self._suffix
        if self.pattern:
            return self.pattern.name(sequence.numbers[index] if sequence else index)
        return self.path.name

    def has_frame(self, index: int) -> bool:
        """False if the source is known to end before this frame."""
        return not self._source.sequence or index < len(self._source.sequence.files)

    def names(self, first: int, stop: int | None, listed: Iterable[str]) -> list[str]:
        """The files for these frames.

        A video source may not say where it ends, so for one these are only the first, those that
        exist already, and those among `listed`.
        """
        if self.container:
            return [self.path.name]
        if sequence := self._source.sequence:
            count = len(sequence.files)
            return [self.name(index) for index in range(first, min(stop or count, count))]
        pattern = self.pattern
        assert pattern
        present = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208
        digits = slice(len(pattern.prefix), -len(pattern.suffix))
        numbers = {int(name[digits]) for name in (*present, *listed) if pattern.matches(name)}
        return [self.name(n) for n in sorted(numbers | {first}) if first <= n < (stop or n + 1)]

    def labels(self) -> list[Path]:
        """The names under which the record may be kept, the most natural first.

        The later ones are for a reel that shares its folder, or its pattern, with another.
        """
        if self.container:
            return [self.path]
        own = [str(self.pattern)] if self.pattern else []
        inside = [self.folder / name for name in (*own, self.name(0))]
        return list(dict.fromkeys([self.path, *inside]))

    def shared_work(self) -> Path | None:
        """The work folder of a job that names these same frames by their pattern, if another."""
        if self.container:
            return None
        work = work_for(self.folder / str(self.pattern or self.name(0)))
        return None if work == work_for(self.path) else work

    def _is_among_source(self) -> bool:
        """Whether the frames would be taken for the source's own, if only by another padding."""
        sequence = self._source.sequence
        if not (sequence and sequence.pattern and self.folder.is_dir()):
            return False
        in_its_folder = self.folder.samefile(sequence.files[0].parent)
        return in_its_folder and sequence.pattern.matches(self.name(0))

    def _video_codec(self, codec: str | None) -> str:
        held = HOLDS[self.container or ""]
        if codec and codec not in held:
            raise SettingError(f"{self.path}: it can hold {' or '.join(held)}, but not {codec}")
        return codec or held[0]

    def _still_codec(self, codec: str | None) -> str:
        suffix, sequence = self.path.suffix.lower(), self._source.sequence
        named = None if self.path.is_dir() else IMAGE_CODECS.get(suffix)
        if not self.path.is_dir() and (
            suffix in VIDEO_SUFFIXES or (suffix[1:].isalpha() and named not in STILL_CODECS)
        ):
            raise SettingError(
                f"{self.path}: {suffix} cannot be written; choose .mkv, .mov, .mp4, a pattern "
                "such as frame_%06d.dpx (or .tif, .exr, .png), or a folder (make it first if "
                "this is its name)"
            )
        if codec not in (None, *STILL_CODECS) or (named and codec not in (None, named)):
            raise SettingError(f"{self.path}: this name does not suit the codec {codec}")
        if named:
            self.pattern = Pattern.parse(self.path.name)
            if not self.pattern and not (sequence and len(sequence.files) == 1):
                digits = sequence.pattern.digits if sequence and sequence.pattern else 7
                self.pattern = Pattern(f"{self.path.stem}_", digits, self.path.suffix)
            if self.pattern and self.pattern == self._source_pattern(named):
                self._suffix = SUFFIXES[named]
            return named
        codec = codec or usual_codec(self._source.reel)
        self.folder, self._suffix = self.path, SUFFIXES[codec]
        self.pattern = self._source_pattern(codec)
        if not sequence:
            stem = self._source.path.stem if self._source.files else "frame"
            self.pattern = Pattern(f"{stem}_", 7, self._suffix)
        return codec

    def _source_pattern(self, codec: str) -> Pattern | None:
        """How the source's frames are named, with the extension of `codec`."""
        sequence = self._source.sequence
        if not (sequence and sequence.pattern):
            return None
        if sequence.codec == codec:
            return sequence.pattern
        rest = sequence.pattern.suffix.rpartition(".")[0]
        return replace(sequence.pattern, suffix=rest + SUFFIXES[codec])
