"""Estimating what a paper-size engine needs before it starts, and refusing what will not fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.tiles import TiledRunner
from ofr_sdk.engine.manifest import Manifest, TensorSpec, Traits
from ofr_sdk.errors import SettingError

CGROUP = Path("/sys/fs/cgroup")
GIB = 2**30
TILES_ON_OFFER = (2048, 1536, 1024, 768, 512, 384, 256)
_HOST_BYTES = 40  # for each pixel of a frame in flight: the caller's copy, planes and flows
_FREE_AT_FIRST: WeakKeyDictionary[Runner, int] = WeakKeyDictionary()


def estimate(
    manifest: Manifest,
    size: tuple[int, int],
    frames: int,
    gpu: bool = False,
    traits: Traits | None = None,
) -> int:
    """Bytes, for frames of this size with `frames` of them in the recurrence at once.

    `traits` asks what the same network would need with another flow scale or tile.
    """
    stages, traits = manifest.stages, traits or manifest.traits
    size, tile = traits.padded(*size), traits.stage_size(*size)
    tiles = math.prod(len(traits.tile_spans(side)) for side in size)
    reduced = [side * manifest.traits.flow_scale // traits.flow_scale for side in tile]

    def total(specs: Mapping[str, TensorSpec], at: Sequence[int] = tile) -> int:
        return sum(math.prod(s.shape_at(*at)) * np.dtype(s.dtype).itemsize for s in specs.values())

    # A frame keeps what `encode` reads (its neighbours are other frames) and gives, and two states.
    own = {
        name: s for name, s in stages["encode"].inputs.items() if name not in ("previous", "next")
    }
    held = total(own) + sum(total(stages[s].outputs) for s in ("encode", "forward", "backward"))
    needed = frames * (tiles * held + (0 if gpu else _HOST_BYTES * math.prod(size)))
    if traits.motion == "graphs":  # its volumes grow with the square of the area
        # On a GPU they are made in float16 and widened, and torch's runner keeps copies too.
        needed += (3 if gpu else 1) * total(stages["correlate"].outputs, reduced)
        needed += 3 * tiles * total(stages["describe"].outputs, reduced)
    # On a GPU the two passes share their scratch memory.
    return needed + traits.working_bytes * math.prod(tile) // (2 if gpu else 1)


def check(runner: Runner, size: tuple[int, int], frames: int) -> None:
    """Raises SettingError, with options that would fit, if the estimate exceeds what is free."""
    manifest = runner.engine.manifest
    if not manifest.traits.working_bytes:
        return
    free = runner.free_memory()
    gpu = free is not None
    where = "GPU memory" if gpu else "memory"
    if free is None:
        # As it was before the runner's first stream: what it has taken since, it will use again.
        inner = runner.inner if isinstance(runner, TiledRunner) else runner
        free = _FREE_AT_FIRST.setdefault(inner, free_on_host())
    needed = estimate(manifest, size, frames, gpu)
    if needed > free:
        raise SettingError(
            f"{runner.engine.name} needs about {needed / GIB:.1f} GiB of {where} for frames of "
            f"{size[1]}x{size[0]}, and {free / GIB:.1f} GiB is free; "
            + _advice(manifest, size, frames, gpu, free)
        )


def free_on_host() -> int:
    """What the system has available, within this container's limit."""
    import psutil

    free: int = psutil.virtual_memory().available
    limit = CGROUP / "memory.max"
    if limit.is_file() and (text := limit.read_text().strip()).isdigit():
        return min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def _advice(manifest: Manifest, size: tuple[int, int], frames: int, gpu: bool, free: int) -> str:
    """The mildest approximation that fits: coarser flow alone, or else the largest tiles."""
    own = manifest.traits
    for tile, scale in product((0, *TILES_ON_OFFER), (1, 2, 4)):
        least = own.min_size // own.flow_scale * scale
        traits = replace(own, flow_scale=scale, tile=tile, min_size=least)
        if not 0 < tile < 2 * least and estimate(manifest, size, frames, gpu, traits) <= free:
            options = f" --flow-scale {scale}" * (scale > 1) + f" --tile {tile}" * (tile > 0)
            return f"export it again with{options}, which approximates the network"
    return "tiles would not be enough, so reduce the frames, or use a compact engine such as dart"
