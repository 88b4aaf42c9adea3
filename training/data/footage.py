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
from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.data.clips import Clip, find_clips
from ofr_sdk.training.data.scenes import Shape, draw_scene
from ofr_sdk.training.recipes.recipe import Data

log = logging.getLogger(__name__)
_CACHE_VERSION = 1


def training_clips(folder: Path) -> list[Clip]:
    """In a whole REDS download, the sharp training frames alone."""
    for reds in (folder / "train_sharp", folder / "train" / "train_sharp"):
        if reds.is_dir():
            log.info("%s is laid out as REDS: training on %s alone", folder, reds)
            return find_clips(reds)
    return find_clips(folder)


def lumas(
    clip: Clip, short_side: int, start: int = 0, stop: int | None = None
) -> Iterable[np.ndarray]:
    """float32 frames, reduced to `short_side`. A photograph keeps twice that, to be panned over."""
    short_side *= 2 if len(clip) == 1 else 1
    size = None
    for frame in clip.frames(start, stop):
        try:
            plane = picture_of(frame).luma()
        except FrameError as error:
            raise MediaError(f"{clip.path}: {error}") from error
        if plane.shape != (size := size or plane.shape):
            raise MediaError(
                f"{clip.path}: its frames differ in size; photographs belong in a folder `stills`"
            )
        if 0 < short_side < min(size):
            reduced = [round(side * short_side / min(size)) for side in size[::-1]]
            plane = cv2.resize(plane, reduced, interpolation=cv2.INTER_AREA)
        yield plane
    if size is None:
        raise MediaError(f"{clip.path}: has no frame {start}")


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
    """Called with a generator and a shape, it draws a float32 (T, H, W) scene in 0..1."""

    def __init__(self, clips: Sequence[Clip], settings: Data) -> None:
        self._settings = settings
        self._clips = [clip for clip in clips if len(clip) != 1]
        # Varied scenes are drawn too often to decode each time.
        kept = self._clips if settings.scenes == "varied" else []
        self._moving = _Cache(kept, settings.short_side)
        self._stills = _Cache([clip for clip in clips if len(clip) == 1], settings.short_side)

    def __call__(self, rng: Rng, shape: Shape) -> np.ndarray:
        if self._settings.scenes == "plain":
            index = rng.integers(len(self._clips) + len(self._stills))
            if index < len(self._clips):
                scene = crop(rng, [self._clips[index]], self._settings.short_side, shape)[0]
                turn = shape[1] == shape[2] and rng.random() < 0.5
                return np.ascontiguousarray(scene.transpose(0, 2, 1)) if turn else scene
        return draw_scene(rng, self._moving, self._stills, shape)


class _Cache(Sequence[np.ndarray]):
    """Clips as uint8 (T, H, W), or stills as (H, W), decoded once to files that runs share."""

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
                for index, plane in enumerate(lumas(clip, short_side)):
                    if not index:
                        file.write(np.array(plane.shape, "<u4").tobytes())
                    file.write(to_bytes(plane).tobytes())
        self._still = bool(clips) and len(clips[0]) == 1

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: Any) -> Any:
        # Mapped on each use, since every open map holds a file descriptor.
        data = np.memmap(self._files[index], np.uint8, "r").view(np.ndarray)
        frames = data[8:].reshape(-1, *data[:8].view("<u4"))
        return frames[0] if self._still else frames


def _cache_file(clip: Clip, short_side: int) -> Path:
    stamps = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in clip.images or [clip.path]]
    key = ascii((_CACHE_VERSION, str(clip.path.resolve()), stamps, short_side))
    return cache_folder() / "footage" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.luma"
