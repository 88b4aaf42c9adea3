"""Where a job's files go, and putting them there only when they are whole."""

from __future__ import annotations

import logging
import os
import shutil
from pathlib import Path

from ofr_sdk.errors import MediaError, SettingError
from ofr_sdk.jobs.options import STILL_CODECS
from ofr_sdk.media.reading.sequences import IMAGE_CODECS, VIDEO_SUFFIXES, Pattern, is_image
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.writing.muxing import CONTAINERS, HOLDS

RECORD, MASKS, COMPARISON, REPORT = (
    ".ofr.json",
    ".ofr-masks.mkv",
    ".ofr-compare.mp4",
    ".ofr-report.html",
)
SIDECARS = (MASKS, COMPARISON, REPORT, RECORD)
WORK = ".ofr-work"
SUFFIXES = {"dpx": ".dpx", "tiff": ".tif", "exr": ".exr", "png": ".png"}

log = logging.getLogger(__name__)


def beside(output: Path, ending: str) -> Path:
    return output.with_name(output.name + ending)


class Destination:
    """A video file, a folder of frames, or a pattern of frames in a folder."""

    def __init__(self, output: Path, source: Source, codec: str | None) -> None:
        # A name such as "." has nothing to put sidecars beside until it is resolved.
        self.path = output.resolve() if output.name in ("", "..") else output
        self.container = CONTAINERS.get(self.path.suffix.lower())
        self.folder = self.path.parent
        self._source = source
        self._pattern: Pattern | None = None
        self._suffix: str | None = None
        self.codec = self._video_codec(codec) if self.container else self._still_codec(codec)
        if self.path == self.folder:
            self._share_folder()
        self.work = _work_for(self.path)

    def name(self, index: int) -> str:
        """The file in `folder` that frame `index` goes to."""
        sequence = self._source.sequence
        if sequence and self._suffix:
            file = sequence.files[index]
            return file.name if sequence.codec == self.codec else file.stem + self._suffix
        if self._pattern:
            return self._pattern.name(sequence.numbers[index] if sequence else index)
        return self.path.name

    def existing(self) -> list[Path]:
        """The files that are under the output's names already."""
        if not self._pattern:
            single = self.folder / self.name(0)
            return [single] if os.path.lexists(single) else []
        found = self.folder.iterdir() if self.folder.is_dir() else ()
        return sorted(path for path in found if self._pattern.matches(path.name))

    def check(self, overwrite: bool) -> None:
        taken = self.existing()
        doomed = [p for p in taken + [beside(self.path, s) for s in SIDECARS] if p.exists()]
        sources = set(map(_identity, self._source.files)) if doomed else set()
        for path in doomed:
            if _identity(path) in sources:
                raise MediaError(f"{path}: this is the source, which is never written to")
            if not path.is_file():
                raise MediaError(f"{path}: it exists, and is not a file that can be replaced")
        if self.folder.exists() and not self.folder.is_dir():
            raise MediaError(f"{self.folder}: it exists, and is not a folder")
        if taken and not overwrite:
            raise MediaError(f"{taken[0]}: it exists; --overwrite replaces it")

    def publish(self, staged: Path, names: list[str], sidecars: list[str]) -> None:
        """Move the finished files out of `staged`. After a kill, it can be run again."""
        outputs, kept = staged / "output", set(names)
        # What an older run left must not pass for part of this one.
        stale = [path for path in self.existing() if path.name not in kept]
        for path in stale + [
            beside(self.path, s) for s in SIDECARS if s not in sidecars or s == RECORD
        ]:
            path.unlink(missing_ok=True)
        if not self.folder.exists():
            outputs.rename(self.folder)
        moves = [(outputs / name, self.folder / name) for name in names]
        for old, new in moves + [(staged / s, beside(self.path, s)) for s in sidecars]:
            if old.exists():
                shutil.move(old, new)

    def _share_folder(self) -> None:
        """A folder's record is its first film's. A later film keeps its own beside its frames."""
        own = self.folder / (str(self._pattern) if self._pattern else self.name(0))
        taken = (
            beside(self.folder, RECORD).exists()
            and self.folder.is_dir()
            and not self.existing()
            and any(is_image(p) and not p.name.startswith(".") for p in self.folder.iterdir())
        )
        if taken or beside(own, RECORD).exists() or _work_for(own).exists():
            self.path = own
            log.info("%s holds other frames, so the record is %s", self.folder, beside(own, RECORD))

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
                f"{self.path}: {suffix} cannot be written; choose .mkv, .mov, .mp4, a folder, "
                "or a pattern such as frame_%06d.dpx (or .tif, .exr, .png)"
            )
        if codec not in (None, *STILL_CODECS) or (named and codec not in (None, named)):
            raise SettingError(f"{self.path}: this name does not suit the codec {codec}")
        if named:
            self._pattern = Pattern.parse(self.path.name)
            if not self._pattern and not (sequence and len(sequence.files) == 1):
                digits = sequence.pattern.digits if sequence and sequence.pattern else 7
                self._pattern = Pattern(f"{self.path.stem}_", digits, self.path.suffix)
            return named
        kept = sequence.codec if sequence and sequence.codec in STILL_CODECS else "tiff"
        codec = codec or (kept if self._source.reel.layout.bits else "exr")
        self.folder, self._suffix = self.path, SUFFIXES[codec]
        if not sequence:
            self._pattern = Pattern(f"{self._source.path.stem}_", 7, self._suffix)
        elif old := sequence.pattern:
            rest = (
                old.suffix
                if sequence.codec == codec
                else old.suffix.rpartition(".")[0] + self._suffix
            )
            self._pattern = Pattern(old.prefix, old.digits, rest)
        return codec


def _work_for(output: Path) -> Path:
    return output.with_name(f".{output.name}{WORK}")


def _identity(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino
