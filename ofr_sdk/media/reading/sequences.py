"""Finding the image sequences in a folder. No name is ever read as a pattern by FFmpeg."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ofr_sdk.errors import MediaError

IMAGE_CODECS = {
    ".dpx": "dpx",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".exr": "exr",
    ".png": "png",
    ".jp2": "jpeg2000",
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
_DIGITS = re.compile(r"([0-9]+)")
_PLACEHOLDER = re.compile(r"(.*)(?:%(0[0-9]{1,2})?d|(?<!#)(#+))(.*)", re.DOTALL)


@dataclass(frozen=True)
class Pattern:
    """How the frames of a sequence are named."""

    prefix: str
    digits: int
    suffix: str
    """All that follows the number, the extension too."""

    @classmethod
    def parse(cls, name: str) -> Pattern | None:
        """From a name whose last `%06d` or `######` stands for the number."""
        found = _PLACEHOLDER.fullmatch(name)
        return found and cls(found[1], len(found[3] or "") or int(found[2] or 1), found[4])

    def name(self, number: int) -> str:
        return f"{self.prefix}{number:0{self.digits}}{self.suffix}"

    def matches(self, name: str) -> bool:
        shape = f"{re.escape(self.prefix)}[0-9]+(?i:{re.escape(self.suffix)})"
        return bool(re.fullmatch(shape, name))

    def __str__(self) -> str:
        return f"{self.prefix}{'#' * self.digits}{self.suffix}"


@dataclass(frozen=True)
class ImageSequence:
    pattern: Pattern | None
    """None for a single picture with no number."""
    numbers: list[int]
    files: list[Path]

    @property
    def codec(self) -> str:
        return IMAGE_CODECS[self.files[0].suffix.lower()]

    @property
    def step(self) -> int:
        """The usual rise from one number to the next."""
        rises = [after - before for before, after in pairwise(self.numbers)]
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
    alike = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if is_image(path) and not path.name.startswith(".") and not path.is_dir():
            parts = _DIGITS.split(path.stem)
            alike[*parts[::2], path.suffix.lower()].append((parts, path))
    found = []
    for group in alike.values():
        places = range(1, len(group[0][0]), 2)
        if not places:
            found += [ImageSequence(None, [0], [path]) for _, path in group]
            continue
        # The frame number is the run of digits that takes most values; the others name the reel.
        place = max(places, key=lambda at: (len({parts[at] for parts, _ in group}), at))
        reels = defaultdict(list)
        for parts, path in group:
            around = "".join(parts[:place]), "".join(parts[place + 1 :])
            reels[around].append((int(parts[place]), len(parts[place]), path))
        for (prefix, rest), frames in reels.items():
            numbers, digits, files = zip(*sorted(frames), strict=True)
            pattern = Pattern(prefix, min(digits), rest + files[0].suffix)
            found.append(ImageSequence(pattern, list(numbers), list(files)))
    return found


def find_sequence(path: Path) -> tuple[ImageSequence, list[Path]]:
    """The sequence meant by a folder, one of its frames or a pattern; and pictures passed over."""
    if not path.is_dir():
        pattern = None if path.exists() else Pattern.parse(path.name)
        for sequence in sequences_in(path.parent) if path.parent.is_dir() else []:
            if pattern.matches(sequence.files[0].name) if pattern else path in sequence.files:
                return sequence, []
        raise MediaError(f"{path}: no such frame or sequence")
    found = sequences_in(path)
    reels = [sequence for sequence in found if len(sequence.files) > 1] or found
    if not reels:
        raise MediaError(
            f"{path}: the folder holds no frames ({' '.join(IMAGE_CODECS)}); "
            "for video files or subfolders, use ofr batch"
        )
    if len(reels) > 1:
        listed = ", ".join(
            f"{s.pattern or s.files[0].name} ({len(s.files)} frames)" for s in reels[:8]
        )
        raise MediaError(
            f"{path}: it holds {len(reels)} sequences: {listed}. Choose one by naming any of its "
            f"frames, such as {reels[0].files[0]}"
        )
    return reels[0], [sequence.files[0] for sequence in found if sequence is not reels[0]]
