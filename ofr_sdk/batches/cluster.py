"""Workers as actors on a Ray cluster. Every node must see the folders under the same paths."""

from __future__ import annotations

import logging
import os
import site
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ofr_sdk.batches.workers import Pool, Worker, WorkerDied
from ofr_sdk.errors import BackendError
from ofr_sdk.files import cache_folder
from ofr_sdk.jobs.options import Options

LOCAL = "local"


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join the cluster at `address`, or run a private one; unless Ray is connected already."""
    import ray

    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(_environment({"RAY_USAGE_STATS_ENABLED": "0"}))
        if address == LOCAL or address.startswith(("127.", "localhost")):
            stack.enter_context(_loopback_only())
        stack.callback(ray.shutdown)
        try:
            if address == LOCAL:
                _start_private()
            else:
                ray.init(address, logging_level=logging.ERROR)
        except Exception as error:  # Ray raises some of these as plain exceptions
            raise BackendError(f"the Ray cluster {address!r} is not available: {error}") from error
        yield


@contextmanager
def _loopback_only() -> Iterator[None]:
    """Otherwise Ray swaps 127.0.0.1 for an address that other machines can reach."""
    from ray._private import ray_constants

    # Ray's processes read the variable. This one did so when Ray was imported.
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with _environment({ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def _start_private() -> None:
    import ray

    # Even with usage statistics off, Ray asks cloud metadata servers where it is running, unless
    # its home folder holds a cluster configuration. So it is given a home that does.
    cache = cache_folder().absolute()
    home = cache / "ray-home"
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    unmoved = {"OFR_CACHE_DIR": str(cache), "PYTHONUSERBASE": site.getuserbase()}
    with _environment(unmoved | dict.fromkeys(("HOME", "USERPROFILE"), str(home))):
        # No pixels pass through the object store.
        ray.init(
            LOCAL, include_dashboard=False, logging_level=logging.ERROR, object_store_memory=2**27
        )


class RayPool(Pool):
    """An actor for each of the cluster's GPUs; or without any, for each `threads` of its cores."""

    def __init__(self, settings: dict[str, Any], options: Options, most: int | None) -> None:
        import ray

        resources = ray.cluster_resources()
        gpus = 0 if settings.get("backend") == "cpu" else int(resources.get("GPU", 0))
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        # An actor cannot span nodes, so each node must be able to seat all of its own.
        if gpus:
            nodes = [node for node in nodes if node.get("GPU", 0) >= 1]
            share = min(int(node.get("CPU", 0) // node["GPU"]) for node in nodes)
            threads = settings.get("threads") or max(share, 1)
            cores, seats = min(threads, share), gpus
        else:
            cores = threads = settings.get("threads") or 1
            seats = sum(int(node.get("CPU", 0) // cores) for node in nodes)
        if not seats:
            raise BackendError(f"no node of the Ray cluster has {cores} cores for a worker")
        self._actor = ray.remote(num_cpus=cores, num_gpus=int(gpus > 0))(Worker)
        self._arguments = settings | {"threads": threads}, options
        super().__init__(min(seats, most or seats))

    def _start(self, slot: int) -> Any:
        return self._actor.remote(*self._arguments)

    def _call(self, worker: Any, method: str, arguments: tuple[Any, ...]) -> Any:
        import ray

        try:
            return ray.get(getattr(worker, method).remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise WorkerDied from error

    def _stop(self, worker: Any) -> None:
        import ray

        ray.kill(worker)
