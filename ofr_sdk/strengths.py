"""How much of each kind of damage to remove."""

from __future__ import annotations

from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from numbers import Real

from ofr_sdk.errors import SettingError


def strength(name: str, value: object) -> float:
    """A setting that runs from 0 to 1. Raises SettingError for anything else."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise SettingError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


@dataclass(frozen=True)
class Strengths:
    dirt: float = 1.0
    scratch: float = 1.0
    flicker: float = 1.0
    grain: float = 1.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            object.__setattr__(self, name, strength(name, value))

    @cached_property
    def all_equal(self) -> bool:
        return len(set(astuple(self))) == 1

    @cached_property
    def off(self) -> bool:
        return not any(astuple(self))
