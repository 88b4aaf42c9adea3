"""Finding the image sequences in a folder. No name is ever read as a pattern by FFmpeg."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from ofr_sdk.errors import MediaError
from ofr_sdk.media.formats import DEVELOP
from ofr_sdk.media.reading.names import Frame, Pattern, sequences_among, skeleton_of

IMAGE_CODECS = {
    ".dpx": "dpx",
    ".cin": "cineon",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".exr": "exr",
    ".png": "png",
    ".jp2": "jpeg2000",
    ".jpf": "jpeg2000",
    ".j2k": "jpeg2000",
    ".j2c": "jpeg2000",
    ".jpg": "mjpeg",
    ".jpeg": "mjpeg",
    ".bmp": "bmp",
    ".tga": "targa",
}
VIDEO_SUFFIXES = {
    *(".mkv", ".mov", ".mp4", ".m4v", ".mxf", ".avi", ".dv", ".dif", ".mj2", ".qt", ".gxf"),
    *(".mpg", ".mpeg", ".mpe", ".m1v", ".m2v", ".m2p", ".vob", ".mod", ".tod", ".lxf"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".webm", ".ogv", ".wmv", ".asf", ".flv", ".f4v"),
    *(".divx", ".nut", ".y4m", ".3gp", ".rm", ".rmvb"),
}
RAW_SUFFIXES = {".dng", ".cri", ".ari", ".arw", ".cr2", ".cr3", ".nef", ".orf", ".raf", ".rw2"}


@dataclass(frozen=True)
class ImageSequence:
    """The files of one film, in order."""

    pattern: Pattern | None
    """None for a single picture with no number. If names tell the time, it fits only the first."""
    numbers: list[int]
    folder: Path
    names: list[str]

    @classmethod
    def of(cls, pattern: Pattern | None, frames: list[Frame], folder: Path) -> ImageSequence:
        return cls(pattern, [frame[0] for frame in frames], folder, [frame[1] for frame in frames])

    @cached_property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.names]

    @property
    def codec(self) -> str:
        return IMAGE_CODECS[Path(self.names[0]).suffix.lower()]

    @cached_property
    def step(self) -> int:
        """The usual rise from one number to the next."""
        rises = {after - before for before, after in pairwise(self.numbers)}
        least = min(rises, default=1)
        return least if least and not any(rise % least for rise in rises) else 1

    def gaps(self) -> dict[int, str]:
        """For each frame that follows a gap, the numbers that are missing."""
        step = self.step
        return {
            index: f"{before + step}" + (f"-{after - step}" if after - before > 2 * step else "")
            for index, (before, after) in enumerate(pairwise(self.numbers), 1)
            if after - before > step
        }


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_CODECS


def sequences_in(folder: Path) -> list[ImageSequence]:
    """Every sequence among the folder's own pictures. Hidden files are not frames."""
    found = (ImageSequence.of(*named, folder) for named in sequences_among(_pictures_in(folder)))
    return sorted(found, key=lambda sequence: sequence.names[0])


def find_sequence(path: Path) -> tuple[ImageSequence, list[ImageSequence]]:
    """The sequence meant by a folder, one of its frames or a pattern; and pictures passed over."""
    if not path.is_dir():
        return _named(path), []
    found = sequences_in(path)
    reels = [sequence for sequence in found if len(sequence.names) > 1] or found
    if not reels:
        if raw := next((p for p in path.iterdir() if p.suffix.lower() in RAW_SUFFIXES), None):
            refuse_raw(raw)
        raise MediaError(
            f"{path}: the folder holds no frames ({' '.join(IMAGE_CODECS)}); "
            "for video files or subfolders, use ofr batch"
        )
    others = [sequence for sequence in found if sequence is not reels[0]]
    # So many pictures named like the reel's are not strays: the reel is only some of the film.
    kin = [s for s in others if skeleton_of(s.names[0]) == skeleton_of(reels[0].names[0])]
    if len(reels) == 1 and 2 * len(kin) > len(reels[0].names):
        reels += kin
    if len(reels) > 1:
        listed = ", ".join(f"{s.pattern or s.names[0]} ({len(s.names)} frames)" for s in reels[:8])
        raise MediaError(
            f"{path}: it holds {len(reels)} sequences: {listed}. Choose one by naming any of its "
            f"frames, such as {path / reels[0].names[0]}"
        )
    return reels[0], others


def refuse_raw(path: Path) -> None:
    """FFmpeg would show such a file's preview, or its mosaic."""
    if path.suffix.lower() in RAW_SUFFIXES:
        kind = path.suffix[1:].upper()
        raise MediaError(f"{path} is a camera raw file ({kind}), which is not read; {DEVELOP}")


def _named(path: Path) -> ImageSequence:
    """The sequence of a frame, or of a pattern. Its padding is obeyed if any frame has it."""
    folder = path.parent
    if path.exists():
        for sequence in sequences_in(folder):
            if path.name in sequence.names:
                return sequence
    elif folder.is_dir():
        names = _pictures_in(folder)
        for pattern in Pattern.readings(path.name):
            frames = pattern.frames_among(names)
            frames = [f for f in frames if len(f[1]) == len(pattern.name(f[0]))] or frames
            if frames:
                start, end = len(pattern.prefix), len(frames[0][1]) - len(pattern.suffix)
                pattern = replace(pattern, digits=end - start, suffix=frames[0][1][end:])
                return ImageSequence.of(pattern, frames, folder)
    raise MediaError(f"{path}: no such frame or sequence")


def _pictures_in(folder: Path) -> list[str]:
    suffixes = tuple(IMAGE_CODECS)
    with os.scandir(folder) as entries:
        named = (e for e in entries if e.name.lower().endswith(suffixes) and e.name[0] != ".")
        return [entry.name for entry in named if not _is_folder(entry)]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that cannot be followed is a frame that cannot be read
        return False
