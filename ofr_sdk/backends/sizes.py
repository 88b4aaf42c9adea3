"""The sizes at which a GPU runs an engine's stages on a film, and in its self-check."""

from __future__ import annotations

from ofr_sdk.engine.manifest import Manifest, Traits
from ofr_sdk.pictures.view import Size, View, reduction

PAPER_PROBE_SIDE = 128


def probe_size(manifest: Manifest, size: Size) -> Size:
    """The size of the self-check: the film's own, unless a CPU would take minutes over it."""
    if manifest.size == "compact":
        return size
    return manifest.traits.padded(min(size[0], PAPER_PROBE_SIDE), min(size[1], PAPER_PROBE_SIDE))


def stage_sizes(traits: Traits, frame: Size) -> list[Size]:
    """Luma's size, and then chroma's if the engine restores colour too."""
    rows, columns = View.of(frame, reduction(frame) if traits.reduced else 1).padded_size
    halvings = (1, 2) if traits.masks else (1,)
    return list(
        dict.fromkeys(traits.stage_size(rows // each, columns // each) for each in halvings)
    )
