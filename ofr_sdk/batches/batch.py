"""Restoring a folder tree, on this machine's cores or GPUs or on a Ray cluster."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ofr_sdk.backends.footprint import free_on_host
from ofr_sdk.backends.requirements import require_gpu
from ofr_sdk.batches.decided import ENDING
from ofr_sdk.batches.tree import FORMAT_OF, Item, survey
from ofr_sdk.batches.workers import LocalPool, Pool, Result
from ofr_sdk.errors import BackendError, MediaError, OfrError, SettingError
from ofr_sdk.jobs.locking import owning
from ofr_sdk.jobs.options import FORMATS, Options
from ofr_sdk.jobs.sidecars import work_for
from ofr_sdk.media.reading.matte import ALPHA
from ofr_sdk.restorer import usable_cores

SPAN_FRAMES = 2000
WORKER_BYTES = 6 * 2**30  # what a 4K 16-bit reel may take
_NOT_FILM = "is not a known kind of video, or part of a sequence"
_NO_FILM = "holds decisions, but is not the one file that is named after a film"


@dataclass(frozen=True)
class Outcome:
    source: Path
    """For an image sequence, its first frame."""
    output: Path | None
    status: Literal["restored", "skipped", "failed", "ignored"]
    frames: int = 0
    error: str | None = None
    note: str | None = None
    """Why it was ignored; or for a skipped one, that an earlier release's engine made it."""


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
        raise MediaError(f"{sources}: the folder holds no video files or image sequences")
    if isinstance(engine := settings.get("engine"), str | Path) and Path(engine).is_file():
        settings["engine"] = Path(engine).absolute()  # other nodes work in other folders
    _settle_marks(settings, len(tree.items))
    outcomes = []

    def add(outcome: Outcome) -> None:
        outcomes.append(outcome)
        if on_outcome:
            on_outcome(outcome)

    for path in tree.ignored:
        add(
            Outcome(
                path, None, "ignored", note=_NO_FILM if path.name.endswith(ENDING) else _NOT_FILM
            )
        )
    for path, source in tree.results.items():
        add(Outcome(path, None, "ignored", note=f"is a restoration of {source}"))
    for path, cause in tree.unreadable.items():
        add(Outcome(path, None, "failed", error=f"{path}: {cause}"))
    if not tree.items:
        return sorted(outcomes, key=lambda outcome: outcome.source)
    with ExitStack() as stack:
        if ray:
            from ofr_sdk.batches.cluster import RayPool, connected

            stack.enter_context(connected(ray))
            pool: Pool = RayPool(settings, options, workers)
            split = split or SPAN_FRAMES
        else:
            gpus = _gpu_count(settings.get("backend", "auto"))
            split = split or (SPAN_FRAMES if gpus > 1 else None)
            most = workers if split else min(workers or len(tree.items), len(tree.items))
            pool = LocalPool(_local_settings(settings, gpus, workers, most), options)
        drivers = ThreadPoolExecutor(pool.size)
        stack.callback(drivers.shutdown, cancel_futures=True)
        stack.callback(pool.close)  # first, so that after an interrupt no driver is left waiting
        pool.call("ready")  # a fault in the settings is not each item's fault
        length = split if pool.size > 1 else None
        for done in as_completed([drivers.submit(_see_to, i, pool, length) for i in tree.items]):
            add(done.result())
    return sorted(outcomes, key=lambda outcome: outcome.source)


def _settle_marks(settings: dict[str, Any], films: int) -> None:
    """Decisions and a matte describe one film. On any other they would erase picture."""
    for name in "decisions", "matte":
        given = settings.get(name)
        if given is None or (name, given) == ("matte", ALPHA):
            continue
        if films > 1:
            way = f"put NAME{ENDING} beside each" if name == "decisions" else "only alpha fits all"
            raise SettingError(f"--{name} is for one film, and the batch has {films}; {way}")
        if isinstance(given, str | os.PathLike):
            settings[name] = Path(given).absolute()  # other nodes work in other folders


def _see_to(item: Item, pool: Pool, length: int | None) -> Outcome:
    try:
        result = _shared(item, pool, length) if length else pool.call("complete", item, False)
    except Exception as error:  # whatever one item does, the rest go on
        cause = str(error) if isinstance(error, OfrError | OSError) else repr(error)
        named = str(item.source.parent) in cause
        message = cause if named else f"{item.source}: {cause}"
        return Outcome(item.source, item.output, "failed", error=message)
    status: Literal["skipped", "restored"] = "skipped" if result.frames is None else "restored"
    return Outcome(item.source, item.output, status, result.frames or 0, note=result.note)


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
