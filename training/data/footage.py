"""Clean scenes from a folder of footage."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ofr_sdk.errors import FrameError, MediaError
from ofr_sdk.files import cache_folder, replacing
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.samples import SamplePicture
from ofr_sdk.pictures.view import Size
from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.data.clips import Clip, find_clips
from ofr_sdk.training.data.scenes import Shape, Stored, draw_scene
from ofr_sdk.training.recipes.recipe import Data

log = logging.getLogger(__name__)
_CACHE_VERSION = 2
_GREY = 128 / 255


def training_clips(folder: Path) -> list[Clip]:
    """In a whole REDS download, the sharp training frames alone."""
    for reds in (folder / "train_sharp", folder / "train" / "train_sharp"):
        if reds.is_dir():
            log.info("%s is laid out as REDS: training on %s alone", folder, reds)
            return find_clips(reds)
    return find_clips(folder)


def pictures(clip: Clip, start: int = 0, stop: int | None = None) -> Iterable[SamplePicture]:
    """The clip's frames, which must all be of one size."""
    size = None
    for frame in clip.frames(start, stop):
        try:
            picture = picture_of(frame)
        except FrameError as error:
            raise MediaError(f"{clip.path}: {error}") from error
        if picture.size != (size := size or picture.size):
            raise MediaError(
                f"{clip.path}: its frames differ in size; photographs belong in a folder `stills`"
            )
        yield picture
    if size is None:
        raise MediaError(f"{clip.path}: has no frame {start}")


def reduced_size(clip: Clip, size: Size, short_side: int) -> tuple[int, int]:
    """Width and height within `short_side`. A photograph keeps twice that, to be panned over."""
    scale = min(1, short_side * (2 if len(clip) == 1 else 1) / min(size)) if short_side else 1
    return round(size[1] * scale), round(size[0] * scale)


def planes(
    clip: Clip, short_side: int, start: int = 0, stop: int | None = None, colour: bool = False
) -> Iterable[list[np.ndarray]]:
    """Each frame's reduced float32 luma, and with `colour` Cb and Cr at half size, about 0.5."""
    size = None
    for picture in pictures(clip, start, stop):
        width, height = size = size or reduced_size(clip, picture.size, short_side)
        found = [_resized(picture.luma(), width, height)]
        if colour:
            chroma = picture.chroma()
            for plane in np.zeros((2, 1, 1), np.float32) if chroma is None else chroma:
                found.append(_resized(plane, -(-width // 2), -(-height // 2)) + np.float32(_GREY))
        yield found


def lumas(
    clip: Clip, short_side: int, start: int = 0, stop: int | None = None
) -> Iterable[np.ndarray]:
    """The luma of `planes`."""
    return (found[0] for found in planes(clip, short_side, start, stop))


def _resized(plane: np.ndarray, width: int, height: int) -> np.ndarray:
    return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)


def to_bytes(plane: np.ndarray) -> np.ndarray:
    return np.clip(plane * 255 + 0.5, 0, 255).astype(np.uint8)


def crop(rng: Rng, clips: Sequence[Clip], short_side: int, shape: Shape) -> np.ndarray:
    """The same random window of each clip, flipped at random: (clips, T, H, W).

    Footage that is too short or too small is mirrored.
    """
    start = int(rng.integers(max(1, len(clips[0]) - shape[0] + 1)))
    place = rng.random(2)

    def window(clip: Clip) -> np.ndarray:
        planes = []
        for plane in lumas(clip, short_side, start, start + shape[0]):
            top, left = (place * (np.maximum(np.subtract(plane.shape, shape[1:]), 0) + 1)).astype(
                int
            )
            planes.append(plane[top : top + shape[1], left : left + shape[2]].clip(0, 1))
        missing = np.subtract(shape, np.shape(planes))
        return np.pad(planes, [(0, count) for count in missing], "reflect")

    flips = tuple(axis for axis in (2, 3) if rng.random() < 0.5)
    return np.ascontiguousarray(np.flip([window(clip) for clip in clips], flips))


class Footage:
    """Draws clean scenes: float32 (T, 1, H, W) luma in 0..1, or (T, 3, H, W) with Cb and Cr."""

    def __init__(self, clips: Sequence[Clip], settings: Data) -> None:
        self._settings = settings
        self._clips = [clip for clip in clips if len(clip) != 1]
        # Varied scenes are drawn too often to decode each time.
        kept = self._clips if settings.scenes == "varied" else []
        self._moving = _Cache(kept, settings.short_side)
        self._stills = _Cache([clip for clip in clips if len(clip) == 1], settings.short_side)

    def __call__(self, rng: Rng, shape: Shape, colour: bool = False) -> np.ndarray:
        if self._settings.scenes == "plain":
            index = rng.integers(len(self._clips) + len(self._stills))
            if index < len(self._clips):
                scene = crop(rng, [self._clips[index]], self._settings.short_side, shape)[0]
                turn = shape[1] == shape[2] and rng.random() < 0.5
                scene = (scene.transpose(0, 2, 1) if turn else scene)[:, None]
                return np.pad(scene, [(0, 0), (0, 2 * colour), (0, 0), (0, 0)])
        chances = self._settings.lookalikes, self._settings.lively
        return draw_scene(rng, self._moving, self._stills, shape, 1 + 2 * colour, *chances)


class _Cache(Sequence[Stored]):
    """Clips or photographs, decoded once to 8-bit files that runs share."""

    def __init__(self, clips: Sequence[Clip], short_side: int) -> None:
        self._files = [_cache_file(clip, short_side) for clip in clips]
        missing = [pair for pair in zip(clips, self._files, strict=True) if not pair[1].exists()]
        if missing:
            log.info("Decoding %d clips or photographs to %s", len(missing), self._files[0].parent)
        for clip, path in missing:
            if path.exists():  # another process was quicker
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial, partial.open("wb") as file:
                for index, found in enumerate(planes(clip, short_side, colour=True)):
                    if not index:
                        file.write(np.array(found[0].shape, "<u4").tobytes())
                    file.writelines(to_bytes(plane).tobytes() for plane in found)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: Any) -> Any:
        # Mapped on each use, since every open map holds a file descriptor.
        data = np.memmap(self._files[index], np.uint8, "r").view(np.ndarray)
        height, width = data[:8].view("<u4").tolist()
        half = -(-height // 2), -(-width // 2)
        frames = data[8:].view([("luma", "u1", (height, width)), ("chroma", "u1", (2, *half))])
        return Stored(frames["luma"], frames["chroma"])


def _cache_file(clip: Clip, short_side: int) -> Path:
    stamps = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in clip.images or [clip.path]]
    key = ascii((_CACHE_VERSION, str(clip.path.resolve()), stamps, short_side))
    return cache_folder() / "footage" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.ycc"
