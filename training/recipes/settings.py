"""Filling frozen dataclasses from TOML tables. Anything not understood is an error."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from difflib import get_close_matches
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from ofr_sdk.errors import SettingError

Table = dict[str, Any]
Count = Annotated[int, 1, math.inf]
Share = Annotated[float, 0, 1]
Positive = Annotated[float, 1e-12, math.inf]
"""A plain int or float is any finite number from 0 up."""

_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: "a table",
}


def checked(kind: Callable[..., Any], table: Mapping[str, Any], prefix: str = "") -> Table:
    """The table as keyword arguments of the dataclass `kind`."""
    hints = get_type_hints(kind, include_extras=True)
    for key in table.keys() - hints.keys():
        close = get_close_matches(key.lower(), hints, 1)
        advice = f"did you mean {prefix}{close[0]}?" if close else f"there are {', '.join(hints)}"
        raise SettingError(f"unknown setting {prefix}{key}; {advice}")
    return {key: _value(hints[key], value, prefix + key) for key, value in table.items()}


def merged(base: Table, changes: Table) -> Table:
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def assignment(text: str) -> Table:
    """`a.b=1` as {"a": {"b": 1}}. A value that is not TOML is text."""
    key, equals, written = text.partition("=")
    if not equals:
        raise SettingError(f"expected KEY=VALUE, found {text!r}")
    try:
        value = tomllib.loads(f"value = {written}")["value"]
    except tomllib.TOMLDecodeError:
        value = written.strip()
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return value


def flattened(table: Table, prefix: str = "") -> Table:
    flat: Table = {}
    for key, value in table.items():
        flat |= (
            flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flat


def _value(hint: Any, value: Any, name: str) -> Any:
    def refuse(expected: str) -> SettingError:
        return SettingError(f"{name} is {value!r}; it must be {expected}")

    low, high = 0, math.inf
    if get_origin(hint) is Annotated:
        hint, low, high = get_args(hint)
    if get_origin(hint) is Literal:
        if not any(value == each and type(value) is type(each) for each in get_args(hint)):
            raise refuse(f"one of {', '.join(map(str, get_args(hint)))}")
        return value
    if get_origin(hint) is tuple:
        parts = get_args(hint)
        if not isinstance(value, list) or (parts[-1] is not ... and len(value) != len(parts)):
            raise refuse("a list" if parts[-1] is ... else f"a list of {len(parts)}")
        return tuple(_value(parts[0], each, f"an item of {name}") for each in value)
    if isinstance(hint, type) and is_dataclass(hint):
        return hint(**checked(hint, _value(dict, value, name), f"{name}."))
    hint = get_origin(hint) or hint
    if hint is float and type(value) is int:
        value = float(value)
    if hint is int and type(value) is float and value.is_integer():  # such as 2e5
        value = int(value)
    if type(value) is not hint:
        raise refuse(_KINDS[hint])
    if hint in (int, float) and not (math.isfinite(value) and low <= value <= high):
        raise refuse(f"from {low:g} to {high:g}" if high < math.inf else f"at least {low:g}")
    return value
