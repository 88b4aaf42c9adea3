"""The files that a training run reads, and the data sources that they make."""

from __future__ import annotations

import hashlib
import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ofr_sdk.errors import SettingError
from ofr_sdk.training.damage.dirt import load_shapes
from ofr_sdk.training.damage.fields import Rng
from ofr_sdk.training.damage.film import Damaged
from ofr_sdk.training.damage.textures import Textures
from ofr_sdk.training.data.clips import Clip, find_clips, match
from ofr_sdk.training.data.footage import Footage, training_clips
from ofr_sdk.training.data.pool import Source
from ofr_sdk.training.data.scenes import Shape
from ofr_sdk.training.data.sources import Pairs, Simulated, steadied
from ofr_sdk.training.recipes.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    data: Path
    """Clean footage."""
    damaged: Path | None = None
    """The same clips with real damage. Without it, damage is simulated."""
    validation: Path | None = None
    validation_damaged: Path | None = None
    shapes: Path | None = None
    textures: Path | None = None
    start: Path | None = None
    flow_checkpoint: Path | None = None
    fusion: str | None = None
    """The token fusion of `start`, if that is an MgfrOFR file of the authors'."""
    vgg_weights: Path | None = None


class Sources:
    def __init__(self, recipe: Recipe, inputs: Inputs) -> None:
        if inputs.validation_damaged and not inputs.validation:
            raise SettingError("--validation-damaged needs the clean clips, as --validation")
        if inputs.textures and recipe.damage.preset == "film":
            raise SettingError("--textures needs damage.preset rtn or dart; film takes --shapes")
        if not (inputs.textures or inputs.damaged) and recipe.damage.preset != "film":
            log.info("No --textures: the shapes of damage are drawn by our own simulator")
        self._textures = Textures(
            inputs.textures, load_shapes(inputs.shapes) if inputs.shapes else ()
        )
        clips = training_clips(inputs.data)
        self.training = self._source(recipe, clips, inputs.damaged)
        self.validation: Source | None = None
        if inputs.validation:
            damaged_always = replace(recipe, damage=replace(recipe.damage, clean_share=0.0))
            held_out = find_clips(inputs.validation)
            self.validation = self._source(damaged_always, held_out, inputs.validation_damaged)
        listing = [(clip.name, len(clip)) for clip in clips]
        self.summary = {
            "clips": sum(length != 1 for _, length in listing),
            "stills": sum(length == 1 for _, length in listing),
            "listing": hashlib.sha256(ascii(listing).encode()).hexdigest()[:16],
            "pairs": bool(inputs.damaged),
            "shapes": bool(inputs.shapes),
            "textures": len(self._textures.spots + self._textures.lines),
        }
        """Enough to notice that a run is being resumed on other data."""

    def _source(self, recipe: Recipe, clips: list[Clip], damaged: Path | None) -> Source:
        source: Source
        if damaged:
            source = Pairs(match(clips, damaged), clips, recipe.damage.clean_share)
        else:
            source = Simulated(Footage(clips, recipe.data), recipe.damage, self._textures)
        # Our own simulator has a setting for the size of its flicker.
        if recipe.size == "compact" and (damaged or recipe.damage.preset != "film"):
            return partial(_steadied, source)
        return source


def _steadied(source: Source, rng: Rng, shape: Shape) -> Damaged:
    return steadied(source(rng, shape))
