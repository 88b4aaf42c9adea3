"""Finding the clips in a folder, and reading their frames. Only videos outside packs need PyAV."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ofr_sdk.errors import MediaError
from ofr_sdk.media.reading.sequences import IMAGE_CODECS, VIDEO_SUFFIXES

IMAGES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm"}
SCANS = IMAGE_CODECS.keys() - IMAGES
"""Images that are left to FFmpeg."""
PACKED = ".pack.mp4"
"""The ending of a clip in a pack, which OpenCV reads."""
_EVIDENCE = re.compile(r"\.ofr-\w+\.\w+$")  # the masks and comparisons beside a restoration
_LONG_RUN = 8


@dataclass(frozen=True)
class Clip:
    """A video, a folder of numbered frames, or one photograph."""

    name: str
    """Its path within the folder that was searched, without an extension."""
    path: Path
    images: tuple[Path, ...] = ()

    def __len__(self) -> int:
        if self.path.name.endswith(PACKED):
            return int(_opened(self.path).get(cv2.CAP_PROP_FRAME_COUNT))
        return len(self.images) or len(_times(self.path))

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Any]:
        """NumPy or PyAV frames, as `ofr_sdk.pictures.picture_of` and `Restorer` take them."""
        if self.images:
            return map(read_image, self.images[start:stop])
        if self.path.name.endswith(PACKED):
            return islice(_unpacked(self.path), start, stop)
        return islice(_decode(self.path, start), None if stop is None else stop - start)


def find_clips(root: Path) -> list[Clip]:
    """Every clip at or under `root`, in order of name. Hidden files are left out.

    Numbered images are a clip. Other images, and all in a folder called `stills`, are photographs.
    """
    if not root.exists():
        raise MediaError(f"{root}: no such file or folder")
    if root.is_file():
        return [Clip(root.stem, root, (root,) if _is_image(root) else ())]
    clips = sorted(_walk(root, root, frozenset()), key=lambda clip: clip.name)
    if not clips:
        raise MediaError(f"{root}: holds no videos and no images")
    return clips


def match(clips: Sequence[Clip], root: Path) -> list[Clip]:
    """Each clip's namesake under `root`. Two lone clips match whatever their names."""
    others = find_clips(root)
    if len(clips) == len(others) == 1:
        return others
    named: dict[str, list[Clip]] = {}
    for other in others:
        named.setdefault(other.name, []).append(other)
    for clip in clips:
        if (count := len(named.get(clip.name, []))) != 1:
            raise MediaError(f"{root}: expected one partner for {clip.path}, found {count}")
    return [named[clip.name][0] for clip in clips]


def read_image(path: Path) -> Any:
    if path.suffix.lower() in SCANS:
        return next(_decode(path, 0))
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if data.size else None
    if image is None:
        raise MediaError(f"{path}: not a readable image")
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _opened(path: Path) -> cv2.VideoCapture:
    video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    if not video.isOpened():
        raise MediaError(f"{path}: not a readable video; make the pack again")
    return video


def _unpacked(path: Path) -> Iterator[np.ndarray]:
    video = _opened(path)
    while (frame := video.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGES | SCANS


def _walk(root: Path, folder: Path, above: frozenset[Path]) -> Iterator[Clip]:
    def name(path: Path) -> str:
        return path.relative_to(root).with_suffix("").as_posix()

    if folder.resolve() in above:  # a link back up the tree
        return
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    images = [path for path in entries if _is_image(path) and path.is_file()]
    sequences = {} if folder.name.lower() == "stills" else _sequences(images)
    own = root.resolve().name if folder == root else folder.relative_to(root).as_posix()
    for stem, frames in sequences.items():
        frames.sort(key=lambda path: [int(n) for n in re.findall(r"\d+", path.stem)])
        yield Clip(own if len(sequences) == 1 else name(folder / stem), folder, tuple(frames))
    taken = {path for frames in sequences.values() for path in frames}
    yield from (Clip(name(path), path, (path,)) for path in images if path not in taken)
    for path in entries:
        if path.is_dir():
            yield from _walk(root, path, above | {folder.resolve()})
        elif path.suffix.lower() in VIDEO_SUFFIXES and not _EVIDENCE.search(path.name):
            yield Clip(name(path), path)


def _sequences(images: list[Path]) -> dict[str, list[Path]]:
    """Long runs that differ in their last number, whatever lies beside them; else all or none."""
    runs: dict[str, list[Path]] = {}
    for path in images:
        runs.setdefault(re.sub(r"\d+(?=\D*$)", "", path.stem) + path.suffix.lower(), []).append(
            path
        )
    if long := {stem: run for stem, run in runs.items() if len(run) >= _LONG_RUN}:
        return long
    alike = len({re.sub(r"\d+", "0", path.name.lower()) for path in images}) == 1
    return {"": images} if alike and len(images) > 1 else {}


def _times(path: Path) -> list[int | None]:
    """The time of each frame, in order, or None for each where the file does not say."""
    status = path.stat()
    return _indexed(path, status.st_ino, status.st_size, status.st_mtime_ns)


@cache
def _indexed(path: Path, *stamp: int) -> list[int | None]:
    import av

    try:
        with av.open(path.absolute()) as container:
            packets = container.demux(_stream(container, path))
            times = [p.pts for p in packets if p.size and not p.is_discard]
    except av.FFmpegError as error:
        raise MediaError(f"{path}: not a readable video: {error.strerror}") from error
    known: list[int | None] = [*sorted(t for t in times if t is not None)]
    return known if len(known) == len(times) else [None] * len(times)


def _stream(container: Any, path: Path) -> Any:
    if not container.streams.video:
        raise MediaError(f"{path}: holds no video")
    return container.streams.video[0]


def _decode(path: Path, start: int) -> Iterator[Any]:
    import av

    try:
        time = _times(path)[start] if start else None
        if time is not None:
            with av.open(path.absolute()) as container:
                stream = _stream(container, path)
                container.seek(time, stream=stream)
                frames = container.decode(stream)
                first = next((f for f in frames if f.pts is None or f.pts >= time), None)
                # Some containers seek past the frame that was asked for.
                if first is not None and first.pts == time:
                    yield first
                    yield from frames
                    return
        with av.open(path.absolute()) as container:
            yield from islice(container.decode(_stream(container, path)), start, None)
    except av.FFmpegError as error:
        raise MediaError(f"{path}: not a readable video: {error.strerror}") from error
