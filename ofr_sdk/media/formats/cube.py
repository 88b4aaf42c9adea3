"""Colour look-up tables in the `.cube` format, as Adobe specifies it and as Resolve writes it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ofr_sdk.errors import MediaError

MOST_BYTES = 128 * 2**20
_SIZES = {"1D": 65536, "3D": 129}  # the most points that each kind of table may have a side


@dataclass(frozen=True, eq=False)
class Table:
    """Output colours at even steps of the input."""

    values: np.ndarray
    """float32: (n, 3) for curves, and (n, n, n, 3) by blue, green and red for a cube."""
    domain: np.ndarray
    """(2, 3): the inputs at the first point and at the last."""


@dataclass(frozen=True, eq=False)
class Lut:
    """A curve for each colour, then a cube. Either may be missing."""

    curves: Table | None
    cube: Table | None


def read(path: Path) -> Lut:
    if not path.is_file():
        raise MediaError(f"{path}: no such LUT file")
    if path.stat().st_size > MOST_BYTES:
        raise MediaError(f"{path}: a LUT may have at most {MOST_BYTES >> 20} MiB")
    data = path.read_bytes()
    keywords, rows = _lines(path, data.decode("utf-8-sig", "replace"))
    sizes = {kind: _size(path, keywords, kind) for kind in _SIZES}
    counts = {"1D": sizes["1D"], "3D": sizes["3D"] ** 3}
    if not any(counts.values()):
        raise MediaError(f"{path}: not a .cube file: it has no LUT_3D_SIZE or LUT_1D_SIZE")
    if len(rows) != (wanted := sum(counts.values())):
        raise MediaError(f"{path}: it has {len(rows)} colours, and its size calls for {wanted}")
    values, curves, cube = np.array(rows, np.float32), None, None
    if sizes["1D"]:
        curves = Table(values[: counts["1D"]], _domain(path, keywords, "1D"))
    if side := sizes["3D"]:
        if curves:  # the domain is theirs
            keywords = {key: found for key, found in keywords.items() if "DOMAIN" not in key}
        points = values[counts["1D"] :].reshape(side, side, side, 3)
        cube = Table(points, _domain(path, keywords, "3D"))
    return Lut(curves, cube)


def _lines(path: Path, text: str) -> tuple[dict[str, list[float]], list[list[float]]]:
    """The numbers of each keyword that shapes the table, and the rows of colours."""
    keywords, rows = {}, []
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        key = words[0].upper()
        if key in ("LUT_IN_VIDEO_RANGE", "LUT_OUT_VIDEO_RANGE"):
            raise MediaError(f"{path}, line {number}: {key} is not read; export it for full range")
        if key.startswith(("LUT_1D_", "LUT_3D_", "DOMAIN_")):
            keywords[key] = _numbers(path, number, words[1:])
        elif not key[0].isalpha() or key in ("NAN", "INF"):
            rows.append(_numbers(path, number, words))
            if len(words) != 3:
                raise MediaError(f"{path}, line {number}: a colour has 3 numbers, not {len(words)}")
    return keywords, rows


def _numbers(path: Path, line: int, words: list[str]) -> list[float]:
    try:
        numbers = [float(word) for word in words]
        if all(abs(number) < 1e30 for number in numbers):
            return numbers
    except ValueError:
        pass
    found = ascii(" ".join(words)[:40])
    raise MediaError(f"{path}, line {line}: expected numbers such as 0.25, found {found}")


def _size(path: Path, keywords: dict[str, list[float]], kind: str) -> int:
    match keywords.get(key := f"LUT_{kind}_SIZE"):
        case None:
            return 0
        case [size] if size.is_integer() and 2 <= size <= _SIZES[kind]:
            return int(size)
    raise MediaError(f"{path}: {key} must be a whole number from 2 to {_SIZES[kind]}")


def _domain(path: Path, keywords: dict[str, list[float]], kind: str) -> np.ndarray:
    low, high = keywords.get("DOMAIN_MIN", [0.0] * 3), keywords.get("DOMAIN_MAX", [1.0] * 3)
    if (limits := keywords.get(f"LUT_{kind}_INPUT_RANGE")) is not None:
        low, high = limits[:1] * 3, limits[1:] * 3
    if len(low) != 3 or len(high) != 3 or (np.subtract(high, low) < 1e-6).any():
        raise MediaError(f"{path}: its input range must rise, for each of three colours")
    return np.array([low, high], np.float32)
