"""The sizes at which a GPU runs an engine's stages on a film."""

from __future__ import annotations

from ofr_sdk.engine.manifest import Traits
from ofr_sdk.pictures.view import Size, View, reduction


def stage_sizes(traits: Traits, frame: Size) -> list[Size]:
    """Luma's size, and then chroma's if the engine restores colour too."""
    rows, columns = View.of(frame, reduction(frame) if traits.reduced else 1).padded_size
    halvings = (1, 2) if traits.masks else (1,)
    return list(
        dict.fromkeys(traits.stage_size(rows // each, columns // each) for each in halvings)
    )
