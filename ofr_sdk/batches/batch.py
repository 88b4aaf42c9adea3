"""Restoring a folder tree, on this machine's cores or GPUs or on a Ray cluster."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ofr_sdk.backends.footprint import free_on_host
from ofr_sdk.backends.requirements import require_gpu
from ofr_sdk.batches.decided import ENDING
from ofr_sdk.batches.tree import FORMAT_OF, Item, survey, why_ignored
from ofr_sdk.batches.workers import LocalPool, Pool, Result
from ofr_sdk.errors import BackendError, MediaError, OfrError, SettingError
from ofr_sdk.jobs.locking import owning
from ofr_sdk.jobs.options import FORMATS, Options
from ofr_sdk.jobs.sidecars import work_for
from ofr_sdk.media.reading.matte import ALPHA
from ofr_sdk.media.reading.sequences import refuse_raw
from ofr_sdk.media.reading.sound import is_sound
from ofr_sdk.restorer import usable_cores

SPAN_FRAMES = 2000
WORKER_BYTES = 6 * 2**30  # what a 4K 16-bit reel may take
_FOR_ONE_FILM = {
    "decisions": f"put NAME{ENDING} beside each",
    "matte": "only alpha fits all",
    "audio": "put each reel's WAV among its frames",
}


@dataclass(frozen=True)
class Outcome:
    """What a batch did with one film, or with one file that is not film."""

    source: Path
    """For an image sequence, its first frame."""
    output: Path | None
    status: Literal["restored", "skipped", "failed", "ignored"]
    frames: int = 0
    error: str | None = None
    note: str | None = None
    """Why it was ignored; or for a skipped one, that an earlier release's engine made it."""
    sound: tuple[Path, ...] = ()
    """The files of sound that were added to the output."""


def restore_folder(
    sources: str | os.PathLike[str],
    outputs: str | os.PathLike[str],
    *,
    format: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    split: int | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
    **settings: Any,
) -> list[Outcome]:
    """Mirror a tree of films, skipping finished ones and carrying on past bad ones.

    Workers are new processes, so a script must call this under `if __name__ == "__main__":`.

    Args:
        format: The outputs' extension. By default video gives "mkv", and frames keep their kind.
        workers: At most this many at once. By default one for each GPU, or else for each core.
        ray: A Ray cluster's address, "auto" for the one that is running, or "local" to start one.
        split: Share a reel between workers, in spans of at least this many frames.
            The default is 2000 on a cluster or several GPUs, and otherwise not to split.
        on_outcome: Called as each item ends.
        settings: The options of `Restorer` and of `Restorer.restore_file`.
    """
    names = {field.name for field in fields(Options)} & settings.keys()
    options = Options(**{name: settings.pop(name) for name in names})
    if format not in (None, *FORMATS):
        raise SettingError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    for name, value in {
        "workers": workers,
        "split": split,
        "threads": settings.get("threads"),
    }.items():
        if value is not None and value < 1:
            raise SettingError(f"{name} must be 1 or more, not {value}")
    suffix = f".{format}" if format else FORMAT_OF.get(options.codec or "")
    tree = survey(Path(sources), Path(outputs), suffix)
    if not (tree.items or tree.unreadable or tree.results):
        for path in tree.ignored:
            refuse_raw(path)
        raise MediaError(f"{sources}: the folder holds no video files or image sequences")
    _check_fits_all(settings | {"audio": options.sound_files or None}, len(tree.items))
    settings, options = _with_absolute_paths(settings, options)
    outcomes = []

    def add(outcome: Outcome) -> None:
        outcomes.append(outcome)
        if on_outcome:
            on_outcome(outcome)

    sound = {path for path in tree.ignored if is_sound(path)}  # which a job may yet use
    for path in tree.ignored:
        if path not in sound:
            add(Outcome(path, None, "ignored", note=why_ignored(path)))
    for path, source in tree.results.items():
        add(Outcome(path, None, "ignored", note=f"is a restoration of {source}"))
    for path, cause in tree.unreadable.items():
        add(Outcome(path, None, "failed", error=f"{path}: {cause}"))
    if tree.items:
        _restore_all(tree.items, settings, options, ray, workers, split, add)
    added = {path.resolve() for outcome in outcomes for path in outcome.sound}
    for path in sorted(path for path in sound if path.resolve() not in added):
        add(Outcome(path, None, "ignored", note="is sound that no output holds"))
    return sorted(outcomes, key=lambda outcome: outcome.source)


def _check_fits_all(given: dict[str, Any], films: int) -> None:
    """Decisions, a matte and sound belong to one film. Any other would be spoilt by them."""
    for name, way in _FOR_ONE_FILM.items():
        if films > 1 and given.get(name) is not None and (name, given[name]) != ("matte", ALPHA):
            raise SettingError(f"--{name} is for one film, and the batch has {films}; {way}")


def _with_absolute_paths(
    settings: dict[str, Any], options: Options
) -> tuple[dict[str, Any], Options]:
    """The workers of other nodes have other working folders."""
    paths = {
        name: Path(given).absolute()
        for name in ("engine", "decisions", "matte")
        if isinstance(given := settings.get(name), str | os.PathLike)
        and (name, given) != ("matte", ALPHA)
        and (name != "engine" or Path(given).is_file())
    }
    audio = [path.absolute() for path in options.sound_files]
    lut = options.lut and Path(options.lut).absolute()
    return settings | paths, replace(options, audio=audio, lut=lut)


def _restore_all(
    items: list[Item],
    settings: dict[str, Any],
    options: Options,
    ray: str | None,
    workers: int | None,
    split: int | None,
    add: Callable[[Outcome], None],
) -> None:
    """Start the workers, and pass each item's outcome to `add`. See `restore_folder`."""
    with ExitStack() as stack:
        if ray:
            from ofr_sdk.batches.cluster import RayPool, connected

            stack.enter_context(connected(ray))
            pool: Pool = RayPool(settings, options, workers)
            split = split or SPAN_FRAMES
        else:
            gpus = _gpu_count(settings.get("backend", "auto"))
            split = split or (SPAN_FRAMES if gpus > 1 else None)
            most = workers if split else min(workers or len(items), len(items))
            pool = LocalPool(_local_settings(settings, gpus, workers, most), options)
        drivers = ThreadPoolExecutor(pool.size)
        stack.callback(drivers.shutdown, cancel_futures=True)
        stack.callback(pool.close)  # first, so that after an interrupt no driver is left waiting
        pool.call("ready")  # a fault in the settings is not each item's fault
        length = split if pool.size > 1 else None
        for done in as_completed([drivers.submit(_see_to, i, pool, length) for i in items]):
            add(done.result())


def _see_to(item: Item, pool: Pool, length: int | None) -> Outcome:
    try:
        result = _shared(item, pool, length) if length else pool.call("complete", item, False)
    except Exception as error:  # whatever one item does, the rest go on
        cause = str(error) if isinstance(error, OfrError | OSError) else repr(error)
        named = str(item.source.parent) in cause
        message = cause if named else f"{item.source}: {cause}"
        return Outcome(item.source, item.output, "failed", error=message)
    status: Literal["skipped", "restored"] = "skipped" if result.frames is None else "restored"
    return Outcome(
        item.source, item.output, status, result.frames or 0, None, result.note, result.sound
    )


def _shared(item: Item, pool: Pool, length: int) -> Result:
    """Share a reel between workers. The batch is then its one writer, and holds its lock."""
    result: Result | None = pool.call("skip", item)
    if result:
        return result
    with owning(work_for(item.output)):
        spans = pool.call("divide", item, length)
        if len(spans) > 1:
            with ThreadPoolExecutor(pool.size) as helpers:
                list(helpers.map(partial(pool.call, "restore_span", item), spans))
        completed: Result = pool.call("complete", item, True)
    return completed


def _local_settings(
    settings: dict[str, Any], gpus: int, asked: int | None, most: int | None
) -> list[dict[str, Any]]:
    """Each worker's settings. Fewer workers than cores share the cores out as threads."""
    cores = usable_cores()
    room = min(cores // (settings.get("threads") or 1), free_on_host() // WORKER_BYTES)
    count = asked or gpus or room
    count = max(1, min(count, most or count))
    return [
        settings
        | {"threads": settings.get("threads") or max(1, (cores + slot) // count)}
        | ({"device": slot % gpus} if gpus and "device" not in settings else {})
        for slot in range(count)
    ]


def _gpu_count(backend: str) -> int:
    found = 0
    with suppress(BackendError):  # there are no more; the workers report a back end that is missing
        if backend != "cpu":
            require_gpu("a batch")
            from ofr_sdk.backends.cuda.context import find_gpu

            while find_gpu(found):
                found += 1
    return found
