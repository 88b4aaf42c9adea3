"""Batches for a network. A batch depends only on the seed and the step."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

import numpy as np

from ofr_sdk.errors import SettingError
from ofr_sdk.manifest import Traits
from ofr_sdk.training.pool import Pool, PoolSettings, Region, Source
from ofr_sdk.training.recipe import Recipe
from ofr_sdk.training.scenes import Shape


class Feed(Protocol):
    def batch(self, step: int, clips: int, shape: Shape) -> Region:
        """Arrays of (T, clips, C, H, W): `frame`, `target`, `true_masks`, and any host flow."""


class Fresh:
    """New damage for every clip, for networks that find their own flow."""

    def __init__(self, source: Source, traits: Traits, seed: int) -> None:
        self._source, self._traits, self._seed = source, traits, seed

    def batch(self, step: int, clips: int, shape: Shape) -> Region:
        rng = np.random.default_rng([self._seed, step])
        drawn = [self._source(rng, shape) for _ in range(clips)]
        black, white = self._traits.value_range

        def shown(planes: list[np.ndarray]) -> np.ndarray:
            grey = black + (white - black) * np.stack(planes, 1)[:, :, None].clip(0, 1)
            return grey.repeat(self._traits.channels, 2)

        return {
            "frame": shown([clip.frames for clip in drawn]),
            "target": shown([clip.target for clip in drawn]),
            "true_masks": np.stack([clip.masks for clip in drawn], 1),
        }


def feed_for(traits: Traits, source: Source, pool: PoolSettings, seed: int) -> Feed:
    if traits.motion == "graphs":
        return Fresh(source, traits, seed)
    return Pool(source, traits.motion, pool, seed)


def check_shapes(recipe: Recipe, traits: Traits) -> None:
    """Refuse batches that the network or the pool cannot take, before any work is done."""
    batches = {"batch": recipe.batch} | ({"finish": recipe.finish} if recipe.finish.share else {})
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


def ahead(
    make: Callable[[int], Region], steps: range, workers: int
) -> Generator[Region, None, None]:
    """`make` of each step, prepared in threads. OpenCV and PyAV release the interpreter's lock."""
    if not workers:
        yield from map(make, steps)
        return
    threads = ThreadPoolExecutor(workers)
    waiting: deque[Future[Region]] = deque()
    try:
        for step in steps:
            waiting.append(threads.submit(make, step))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
