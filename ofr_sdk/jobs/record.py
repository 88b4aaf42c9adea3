"""The JSON record that is kept beside each output. docs/jobs.md describes its fields."""

from __future__ import annotations

import json
import platform
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import accumulate, groupby, takewhile
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

import av
import msgspec

from ofr_sdk import __version__
from ofr_sdk.decisions import Decisions
from ofr_sdk.engine.file import shipped_names
from ofr_sdk.errors import MediaError
from ofr_sdk.jobs.options import Options
from ofr_sdk.jobs.restoring import Restoring
from ofr_sdk.jobs.sidecars import ENDING
from ofr_sdk.media.reel import Reel

FORMAT_VERSION = 2
Record = dict[str, Any]
Row = dict[str, Any]
"""One frame's line in a record."""

_LIBRARIES = ("av", "numpy", "cv2", "onnxruntime", "tensorrt", "tensorrt_rtx")
_ROWS_BEGIN = ' "frames": [\n'

# The shape of all that jobs act on. A record names files to replace, so no name may be a path.
_Count = Annotated[int, msgspec.Meta(ge=0)]
_Name = Annotated[str, msgspec.Meta(pattern=r"^[^/\x00]+\Z")]
_Ending = Annotated[str, msgspec.Meta(pattern=ENDING)]


class _Files(TypedDict):
    path: Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+\Z")]
    sha256: str | None
    bytes: _Count
    files: _Count


class _Checked(TypedDict):
    sha256: str


class _Source(_Files):
    signature: str
    sound: NotRequired[list[_Checked]]


class _Engine(_Checked):
    name: str


class _Settings(TypedDict):
    frames: tuple[_Count, _Count | None]


class _Run(TypedDict):
    created: str
    versions: dict[str, Any]
    source: _Source
    engine: _Engine
    settings: _Settings
    notes: list[str]


class _OtherRun(_Run):
    ranges: list[tuple[_Count, _Count]]


class _Sidecar(_Checked):
    frames: NotRequired[tuple[_Count, _Count]]


class _Unfinished(TypedDict):
    work: str
    leftovers: list[tuple[_Name, str]]
    repairs: list[str]


class _Head(_Run):
    output: _Files
    sidecars: NotRequired[dict[_Ending, _Sidecar]]
    other_runs: NotRequired[list[_OtherRun]]
    history: NotRequired[list[dict[str, Any]]]
    unfinished: NotRequired[_Unfinished]


class _Row(msgspec.Struct):
    index: _Count
    cut: bool
    file: _Name | None = None
    sha256: str | None = None


def read(path: Path) -> Record:
    """A record of format 1 or 2. Raises MediaError if it is missing, damaged or too new."""
    return _read(path, rows=True)


def head(path: Path) -> Record:
    """As `read`, but without `frames`, and in the same short time for a film of any length."""
    return _read(path, rows=False)


def write(path: Path, record: Record) -> None:
    """With `frames` last and a line for each, so that it can be read, and searched with grep."""
    opening = json.dumps({key: value for key, value in record.items() if key != "frames"}, indent=1)
    rows = ",\n  ".join(map(json.dumps, record["frames"]))
    path.write_text(f"{opening[:-2]},\n{_ROWS_BEGIN}  {rows}\n ]\n}}\n", newline="\n")


def heading() -> Record:
    versions = {"ofr-sdk": __version__, "python": platform.python_version()}
    versions |= {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {"ffmpeg": av.ffmpeg_version_info},
    }


def settings(restorer: Restoring, options: Options) -> dict[str, Any]:
    plain = restorer.settings() | options.settings()
    return dict(json.loads(json.dumps(plain)))  # as it is read back, to compare equal


def marks(restorer: Restoring) -> Record:
    """The fields that hold the decisions, and tell whether the matte is still the same."""
    decisions, matte = restorer.decisions, restorer.matte
    return {
        "decisions": decisions.to_dict() if decisions else None,
        "decisions_file": decisions.file and str(decisions.file),
        "matte_signature": matte and matte.signature,
    }


def engine(restorer: Restoring) -> dict[str, Any]:
    """The engine in the form that runs, which on a GPU may not be the one that was named."""
    runner = None if restorer.copies else restorer.runner
    name, used = restorer.engine.name, runner.engine if runner else restorer.engine
    is_file = name not in shipped_names() and Path(name).is_file()
    return {
        "name": name,
        "path": str(Path(name).absolute()) if is_file else None,
        "sha256": used.sha256,
        "model": used.manifest.model,
        "size": used.manifest.size,
        "precision": used.manifest.precision,
        "backend": runner and runner.name,
    }


def summary(rows: list[Row]) -> Record:
    """`frames`, and the fields that are drawn from it."""
    areas = []
    for _, same in groupby(_shots(rows), lambda pair: (pair[0], *_area(pair[1]))):
        first, *rest = (row for _, row in same)
        box, doubtful = _area(first)
        frames = [first["index"], (rest or [first])[-1]["index"] + 1]
        areas += [{"frames": frames, "box": box, "doubtful": doubtful}] if box else []
    return {"cuts": [row["index"] for row in rows if row["cut"]], "areas": areas, "frames": rows}


def files(path: Path, sha256: str | None, size: int, count: int) -> dict[str, Any]:
    return {"path": str(path.absolute()), "sha256": sha256, "bytes": size, "files": count}


def picture(reel: Reel) -> dict[str, Any]:
    return {
        "width": reel.width,
        "height": reel.height,
        "pixel_format": reel.format,
        "rate": str(reel.rate),
        "pixel_shape": reel.pixel_shape and str(reel.pixel_shape),
        "interlaced": reel.interlaced,
    }


def _shots(rows: list[Row]) -> Iterator[tuple[int, Row]]:
    """Each row, with the number of its shot."""
    return zip(accumulate(int(row["cut"]) for row in rows), rows, strict=True)


def _area(row: Row) -> tuple[list[int] | None, bool]:
    return row.get("area"), row.get("area_doubtful", False)


def _read(path: Path, rows: bool) -> Record:
    try:
        record = _parsed(path.read_bytes() if rows else _opening(path))
        version = record["format_version"]
        if version > FORMAT_VERSION:
            raise MediaError(f"{path}: record format {version} is newer than this release reads")
        msgspec.convert(record, _Head)
        if record.get("decisions"):
            Decisions.from_dict(record["decisions"])
        if rows:
            msgspec.convert(record["frames"], Annotated[list[_Row], msgspec.Meta(min_length=1)])
        else:
            record.pop("frames", None)
    except OSError as error:
        raise MediaError(f"{path}: {error.strerror}") from error
    except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError) as error:
        raise MediaError(f"{path}: the record is damaged") from error
    return dict(record)


def _parsed(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:  # it is the faster, but refuses names that are not Unicode
        return json.loads(text)


def _opening(path: Path) -> bytes:
    """The text before the rows, as a JSON object; all of it if another program laid it out."""
    with path.open("rb") as file:
        text = b"".join(takewhile(_ROWS_BEGIN.encode().__ne__, file)).rstrip()
    return text[:-1] + b"}" if text.endswith(b",") else text
