"""A luma at its own size and at each half of that. The analyses share it, so it is halved once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ofr_sdk.analysis.flow import reduce

_LEVELS = 4  # down to an eighth, which is the coarsest that most analyses ask for


@dataclass(frozen=True)
class Pyramid:
    """An odd last row or column is left out of the next level."""

    levels: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, luma: np.ndarray) -> Pyramid:
        levels = [luma]
        while len(levels) < _LEVELS and min(levels[-1].shape) > 1:
            levels.append(_halved(levels[-1]))
        return cls(tuple(levels))

    def by(self, factor: int) -> np.ndarray:
        """The means of blocks whose side is this power of two."""
        level = factor.bit_length() - 1
        return self.levels[level] if level < len(self.levels) else _halved(self.by(factor // 2))

    def factor_for(self, lines: int) -> int:
        """The least factor that brings the short side under `lines`."""
        return 1 << (min(self.levels[0].shape) // lines).bit_length()

    def cut(self, size: tuple[int, int]) -> Pyramid:
        """Its top left part of this height and width."""
        return Pyramid(tuple(p[: size[0] >> n, : size[1] >> n] for n, p in enumerate(self.levels)))


def _halved(plane: np.ndarray) -> np.ndarray:
    return reduce(plane[: len(plane) // 2 * 2, : plane.shape[1] // 2 * 2], 2)
