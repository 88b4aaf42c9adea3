"""A small copy of a footage folder, which travels easily and which OpenCV reads without PyAV."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ofr_sdk.errors import SettingError
from ofr_sdk.training.data.clips import PACKED, Clip
from ofr_sdk.training.data.footage import pictures, reduced_size, to_bytes, training_clips

_WEBP = [cv2.IMWRITE_WEBP_QUALITY, 90]
_HEVC = {"crf": "19", "preset": "fast", "x265-params": "log-level=none:rc-lookahead=8"}
_BLOCK = 4096
"""Sizes are counted in whole blocks, as a disk does."""
_INDEX = 32  # bytes with which the container lists a frame, at most
_STILLS_SHARE = 0.3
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
            file = cv2.imencode(".webp", next(_excerpt(clip, short_side)), _WEBP)[1].tobytes()
            if left - _cost(file) < reserved:
                break
            left -= _write(folder / "stills" / f"{kept_stills:06}.webp", file)
            kept_stills += 1
        # The shortest first, so that the long ones get what those leave over.
        for index, clip in enumerate(sorted(clips, key=len)):
            file = _video(_excerpt(clip, short_side), left / (len(clips) - index) - _BLOCK)
            if _cost(file) <= left:
                left -= _write(folder / f"{kept_clips:04}{PACKED}", file)
                kept_clips += 1
        if not kept_clips + kept_stills:
            raise SettingError(f"no clip of {data} fits in {mebibytes:g} MiB")
        folder.rename(target)
    return kept_clips, kept_stills


def _excerpt(clip: Clip, short_side: int) -> Iterator[np.ndarray]:
    """8-bit BGR frames from a quarter of the way in, past any fade from black."""
    for picture in pictures(clip, max(0, len(clip) - 5 * _SHORTEST) // 4):
        size = reduced_size(clip, picture.size, short_side)
        planes = (cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in picture.rgb()[::-1])
        yield cv2.merge([to_bytes(plane) for plane in planes])


def _video(frames: Iterator[np.ndarray], budget: float) -> bytes:
    """An MP4 file of the first frames: as many as fit in `budget` bytes."""
    import av

    first, file = next(frames), io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        height, width = first.shape[:2]
        stream = container.add_stream("libx265", 24, _HEVC, width=width, height=height)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.pix_fmt = "yuv444p"  # or blocks of chroma would show in RGB's luma
        given = (av.VideoFrame.from_ndarray(frame, "bgr24") for frame in chain([first], frames))
        packets = chain.from_iterable(map(stream.encode, chain(given, [None])))
        container.mux(_fitting(packets, budget))
    return file.getvalue()


def _fitting(packets: Iterable[Any], budget: float) -> list[Any]:
    """The first packets, up to a place where no earlier frame is still to come."""
    seen: list[Any] = []
    whole = latest = 0
    for packet in packets:
        budget -= packet.size + _INDEX
        if budget < 0 and whole >= _SHORTEST:
            break
        seen.append(packet)
        latest = max(latest, packet.pts)
        whole = len(seen) if latest == len(seen) - 1 else whole
    return seen[:whole]


def _cost(file: bytes) -> int:
    return -(-len(file) // _BLOCK) * _BLOCK


def _write(path: Path, file: bytes) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(file)
    return _cost(file)
