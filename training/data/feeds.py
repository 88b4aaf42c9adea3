"""Batches for a network. A batch depends only on the seed and the step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

import numpy as np

from ofr_sdk.engine.manifest import Traits
from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.errors import SettingError
from ofr_sdk.training.data.cases import Cases
from ofr_sdk.training.data.loader import Arrays, Loader
from ofr_sdk.training.data.pool import Pool, Source
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.recipes.recipe import Batch, Recipe


def batches(
    recipe: Recipe, traits: Traits, source: Source, seed: int, steps: range, loader: Loader
) -> Generator[Tensors, None, None]:
    """For each step, `frame`, `target`, `true_masks` and any host flow: (T, clips, C, H, W).

    Networks that find their own flow get new damage for every clip, and the others crops of a pool.
    """
    if traits.motion == "graphs":
        make = partial(_fresh, source, traits, seed, recipe.batch_at)
        with closing(loader.items(make, steps.start)) as items:
            for _, item in zip(steps, items, strict=False):
                yield {name: tensor.to(loader.device) for name, tensor in item.items()}
        return
    with closing(Pool(source, traits.flow, recipe.pool, seed, loader, steps.start)) as pool:
        for step in steps:
            batch = recipe.batch_at(step)
            yield pool.batch(step, batch.clips, batch.shape)


def cases(
    recipe: Recipe, network: Network, source: Source, seed: int, steps: range, loader: Loader
) -> Generator[Tensors, None, None]:
    """For each step, repairs for a judge to learn from. The restorer proposes them on the host."""
    restorer = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    with closing(Cases(source, restorer, recipe.pool, seed, loader)) as held:
        for step in steps:
            yield held.batch(step, recipe.anchor.repairs)


def _fresh(
    source: Source, traits: Traits, seed: int, batch_at: Callable[[int], Batch], step: int
) -> Arrays:
    rng, batch = np.random.default_rng([seed, step]), batch_at(step)
    drawn = [source(rng, batch.shape) for _ in range(batch.clips)]
    black, white = traits.value_range

    def shown(planes: list[np.ndarray]) -> np.ndarray:
        grey = black + (white - black) * np.stack(planes, 1)[:, :, None].clip(0, 1)
        return grey.repeat(traits.channels, 2)

    return {
        "frame": shown([clip.frames for clip in drawn]),
        "target": shown([clip.target for clip in drawn]),
        "true_masks": np.stack([clip.masks for clip in drawn], 1),
    }


def check_shapes(recipe: Recipe, traits: Traits) -> None:
    """Refuse batches that the network or the pool cannot take, before any work is done."""
    batches = {"batch": recipe.batch} | ({"finish": recipe.finish} if recipe.finish.share else {})
    if recipe.anchor.variant == "judge":  # which sees whole regions
        batches = {}
    shapes = {name: batch.shape for name, batch in batches.items()}
    pooled = traits.motion != "graphs"
    for name, shape in (shapes | ({"pool.region": recipe.pool.region} if pooled else {})).items():
        _, height, width = shape
        if traits.padded(height, width) != (height, width):
            raise SettingError(
                f"{name} is {width}x{height}; this network takes multiples of {traits.multiple} "
                f"from {traits.min_size} up"
            )
        if pooled and np.greater(shape, recipe.pool.region).any():
            raise SettingError(
                f"{name} is {list(shape)} frames by height by width, which does not fit in "
                f"pool.region, {list(recipe.pool.region)}"
            )
