"""What the searches for lingering damage report."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ofr_sdk.analysis.repairs import Repair


class Finding(NamedTuple):
    """One hair or stain in one frame, in the small luma's pixels."""

    repair: Repair
    mask: np.ndarray
    """uint8, as large as the repair's box: not 0 where the damage is, with its soft rim."""

    def pixels(self, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of its pixels, in a luma of this size."""
        (x, y, _, _), (rows, columns) = self.repair.box, self.mask.nonzero()
        return np.minimum(rows + y, size[0] - 1), np.minimum(columns + x, size[1] - 1)
