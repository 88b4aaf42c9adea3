"""The text of a decisions file: JSON whose mistakes are told by their line."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ofr_sdk.decisions.checks import TWICE, Mistake
from ofr_sdk.errors import SettingError

LARGEST_FILE = 64 * 2**20
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
# What people type that JSON forbids, by the text at which the parser stops.
_HINTS = {
    r"/[/*]|#": 'JSON has no comments; use a "note" key',
    r",\s*[\]}]": "the last item takes no comma after it",
    "['\u2018\u2019\u201c\u201d\u201e]": 'quotes must be plain double ones (")',
    r"\s*$": "the file ends before its brackets are closed",
    r"\.\d": "a number needs a digit before its point, as in 0.5",
    r"(?<=\d,)\d": "a number takes a point, not a comma, as in 0.5",
    r"(?<=0)\d": "a number takes no zeros in front",
    r"(?<=\d)[:-]\d": "frames are given as [first, stop], such as [120, 180]",
    "%": "a strength is a number from 0 to 1, such as 0.5",
    r"\\": "a backslash in text must be typed twice",
    r"\r?\n": "a text's closing quote is missing from its line",
    "\u00a0": "this is a no-break space; type a plain one",
    r'(?<!["\d])[A-Za-z]': "a word needs double quotes around it",
}


def read[T](path: Path, build: Callable[[Any], T]) -> T:
    """`build` of a file's JSON. Raises SettingError with the file, the line and the cause."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise SettingError(f"{path}: a decisions file may hold {LARGEST_FILE >> 20} MB at most")
        text = data.decode(json.detect_encoding(data))
        if not text.strip():
            raise SettingError(f'{path}: the file is empty; the least is {{"format_version": 1}}')
        return build(json.loads(text, object_pairs_hook=_table, parse_int=_integer))
    except OSError as error:
        raise SettingError(f"{path}: cannot read the decisions: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise SettingError(f"{path}, {place}: not valid JSON: {_cause(error)}") from None
    except RecursionError:
        raise SettingError(f"{path}: its brackets are nested too deeply") from None
    except Mistake as mistake:
        steps = mistake.place if mistake.key is None else (*mistake.place, mistake.key)
        raise SettingError(f"{path}, line {_line(text, steps)}: {mistake}") from None


def written(data: dict[str, Any]) -> str:
    """JSON with a line for each entry, so that it is easy to read, edit and compare."""

    def line(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    def block(value: Any) -> str:
        if not isinstance(value, list):
            return line(value)
        return "[\n" + ",\n".join(f"    {line(entry)}" for entry in value) + "\n  ]"

    return "{\n" + ",\n".join(f'  "{key}": {block(value)}' for key, value in data.items()) + "\n}\n"


def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object in which a key that was given twice is marked. JSON would drop the first."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key] = TWICE if key in found else value
    return found


def _integer(digits: str) -> int | float:
    """A whole number. One too long for Python's `int` is a float, and so merely out of range."""
    return int(digits) if len(digits) < 20 else float(digits)


def _cause(error: json.JSONDecodeError) -> str:
    """Why the parser stopped, in a typist's words where the slip is a known one."""
    text, at = error.doc, error.pos
    if (before := text[:at].rstrip()).endswith(",") and text.startswith(("]", "}"), at):
        at = len(before) - 1
    hints = (hint for pattern, hint in _HINTS.items() if re.compile(pattern).match(text, at))
    parsers = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    return next(hints, f"{parsers} at {text[at : at + 20]!r}")


def _line(text: str, place: Sequence[str | int]) -> int:
    """The line on which the value at `place` begins, in valid JSON."""
    decoder = json.JSONDecoder(parse_int=_integer)

    def onward(position: int) -> int:
        gap = _BETWEEN_VALUES.match(text, position)
        return gap.end() if gap else position

    def take(position: int) -> tuple[Any, int]:
        value, end = decoder.raw_decode(text, position)
        return value, onward(end)

    position = onward(0)
    for step in place:
        position = onward(position + 1)  # past the opening bracket
        if isinstance(step, int):
            for _ in range(step):
                position = take(position)[1]
        else:
            key, position = take(position)
            while key != step:
                key, position = take(take(position)[1])
    return text.count("\n", 0, position) + 1
