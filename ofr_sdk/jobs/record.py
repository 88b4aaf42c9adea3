"""The JSON record that is kept beside each output."""

from __future__ import annotations

import hashlib
import json
import platform
import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import av

from ofr_sdk import __version__
from ofr_sdk.jobs.options import Options
from ofr_sdk.media.reel import Reel

if TYPE_CHECKING:
    from ofr_sdk.restorer import Restorer

FORMAT_VERSION = 1
_LIBRARIES = ("av", "numpy", "cv2", "onnxruntime", "tensorrt", "tensorrt_rtx")


def checksum(files: Iterable[Path], stop: Event | None = None) -> str | None:
    """SHA-256 of the files' bytes, one file after another. None once `stop` is set."""
    digest, buffer = hashlib.sha256(), memoryview(bytearray(2**20))
    for path in files:
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                if stop and stop.is_set():
                    return None
                digest.update(buffer[:size])
    return digest.hexdigest()


def total_bytes(files: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in files)


def settings(restorer: Restorer, options: Options) -> dict[str, Any]:
    chosen = {"as_published": restorer.as_published, "interlaced": restorer.interlaced}
    return asdict(restorer.strengths) | chosen | options.settings()


def engine(restorer: Restorer) -> dict[str, Any]:
    manifest = restorer.engine.manifest
    return {
        "name": restorer.engine.name,
        "sha256": restorer.engine.sha256,
        "model": manifest.model,
        "size": manifest.size,
        "precision": manifest.precision,
        "backend": None if restorer.strengths.off else restorer.runner.name,
    }


def picture(reel: Reel) -> dict[str, Any]:
    return {
        "width": reel.width,
        "height": reel.height,
        "pixel_format": reel.format,
        "rate": str(reel.rate),
        "pixel_shape": reel.pixel_shape and str(reel.pixel_shape),
        "interlaced": reel.interlaced,
    }


def heading() -> dict[str, Any]:
    versions = {"ofr-sdk": __version__, "python": platform.python_version()}
    versions |= {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {"ffmpeg": av.ffmpeg_version_info},
    }


def write(path: Path, record: dict[str, Any]) -> None:
    """With a line for each frame, so that it can be read, and searched with grep."""
    head = json.dumps({key: value for key, value in record.items() if key != "frames"}, indent=1)
    frames = ",\n  ".join(map(json.dumps, record["frames"]))
    path.write_text(f'{head[:-2]},\n "frames": [\n  {frames}\n ]\n}}\n')


def read(path: Path) -> dict[str, Any] | None:
    """None unless there is a whole record, of the version that this release writes."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    known = isinstance(record, dict) and record.get("format_version") == FORMAT_VERSION
    return record if known else None
