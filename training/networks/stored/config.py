"""The settings of a compact network, which its checkpoint records."""

from __future__ import annotations

from dataclasses import dataclass

from ofr_sdk.analysis.flow import PRESETS
from ofr_sdk.errors import SettingError


@dataclass(frozen=True)
class CompactConfig:
    """The defaults are the largest design. The recipes choose lighter ones."""

    model: str = "dart"
    """"dart" or "mgfrofr": which backbone the steps have."""
    width: int = 32
    head_width: int = 48
    context_width: int = 64
    """Channels of the head's half-size level, which sees large damage."""
    head_blocks: int = 2
    extra_context_blocks: int = 0
    motion: str = "dis"
    recurrent: bool = True
    """Without the recurrence, a frame is restored from its two neighbours alone."""
    separable: bool = False
    """Residual blocks filter each channel alone, at a third of the cost."""
    memory_scale: int = 1
    """2 keeps the memory, the gate and the backbone at half the size of the cells."""
    second_look: bool = True
    """The head looks at its own blend, and filters it."""
    filters: int = 0
    """How many filters it has for that. 0: `width`."""

    median: bool = False
    """In place of the encoder and the head, one light stage steers the median of three frames."""

    def __post_init__(self) -> None:
        if self.model not in ("dart", "mgfrofr"):
            raise SettingError(f"{self.model} has no compact size; dart and mgfrofr do")
        if self.motion not in PRESETS:
            raise SettingError(f"motion is {self.motion!r}; choose from {', '.join(PRESETS)}")
        if self.median and self.recurrent:
            raise SettingError("a network with median cannot be recurrent; set one of them false")
        if self.memory_scale not in (1, 2):
            raise SettingError(f"memory_scale is {self.memory_scale}; it must be 1 or 2")
