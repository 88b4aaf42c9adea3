"""A small copy of a footage folder, as grey JPEG frames: it travels easily and needs no PyAV."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ofr_sdk.errors import SettingError
from ofr_sdk.training.data.clips import Clip
from ofr_sdk.training.data.footage import lumas, to_bytes, training_clips

_QUALITY = 93
_BLOCK = 4096
"""Sizes are counted in whole blocks, as a disk does, with one more for each folder."""
_STILLS_SHARE = 0.25
_SHORTEST = 12
"""Frames. Where the budget is short, whole clips are left out rather than cut below this."""


def pack(data: Path, target: Path, short_side: int, mebibytes: float) -> tuple[int, int]:
    """Write an even sample of `data` to the new folder `target`; return its clips and stills."""
    if target.exists():
        raise SettingError(f"{target} exists; name a new folder")
    found = training_clips(data)
    # In a fixed shuffle, so that what is left out is not the end of the alphabet.
    found = [found[index] for index in np.random.default_rng(0).permutation(len(found))]
    stills, clips = [c for c in found if len(c) == 1], [c for c in found if len(c) != 1]
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        folder = Path(scratch) / "pack"
        left = mebibytes * 2**20 - 2 * _BLOCK
        reserved = left * (1 - _STILLS_SHARE) if clips else 0
        kept_clips = kept_stills = 0
        for clip in stills:
            files = _excerpt(clip, short_side, 0)
            if left - _cost(files) < reserved:
                break
            left -= _write(folder / "stills", files, kept_stills)
            kept_stills += 1
        for index, clip in enumerate(clips):
            files = _excerpt(clip, short_side, left / (len(clips) - index) - _BLOCK)
            if _cost(files) + _BLOCK > left:
                break
            left -= _write(folder / f"clip{index:04}", files, 0) + _BLOCK
            kept_clips += 1
        if not kept_clips + kept_stills:
            raise SettingError(f"no clip of {data} fits in {mebibytes:g} MiB")
        folder.rename(target)
    return kept_clips, kept_stills


def _excerpt(clip: Clip, short_side: int, budget: float) -> list[bytes]:
    """Frames from a third of the way in, past any fade from black."""
    files: list[bytes] = []
    for plane in lumas(clip, short_side, max(0, len(clip) - _SHORTEST) // 3):
        file = cv2.imencode(".jpg", to_bytes(plane), [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[
            1
        ].tobytes()
        budget -= _cost([file])
        if budget < 0 and len(files) >= _SHORTEST:
            break
        files.append(file)
    return files


def _cost(files: Sequence[bytes]) -> int:
    return sum(-(-len(file) // _BLOCK) * _BLOCK for file in files)


def _write(folder: Path, files: Sequence[bytes], first: int) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(files, first):
        (folder / f"{number:06}.jpg").write_bytes(file)
    return _cost(files)
