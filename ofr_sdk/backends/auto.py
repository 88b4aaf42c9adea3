"""The `auto` back end: the first that loads, builds, and passes its self-check."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator

from ofr_sdk.backends import requirements
from ofr_sdk.backends.base import Runner, Wrapper
from ofr_sdk.errors import BackendError

log = logging.getLogger(__name__)


def open_auto(gpu_backends: Iterable[str], open_one: Callable[[str], Runner]) -> Runner:
    """The first of these back ends that loads, or else the CPU."""
    candidates = _candidates(gpu_backends if requirements.has_driver() else (), open_one)
    first = next(candidates)
    return first if first.name == "cpu" else AutoRunner(first, candidates)


class AutoRunner(Wrapper):
    """Stands for one back end, and for the next as soon as that one cannot be prepared."""

    def __init__(self, first: Runner, others: Iterator[Runner]) -> None:
        super().__init__(first)
        self._others = others

    def prepare(self, height: int, width: int) -> None:
        while True:
            try:
                return super().prepare(height, width)
            except BackendError as error:
                log.warning("leaving the %s back end: %s", self.name, error)
            self.wrap(next(self._others))


def _candidates(backends: Iterable[str], open_one: Callable[[str], Runner]) -> Iterator[Runner]:
    """Each back end that loads. The last is the CPU, which raises no BackendError."""
    refusal = None
    for backend in backends:
        try:
            loaded = [open_one(backend)]
        except BackendError as error:
            log.info("not using the %s back end: %s", backend, error)
            refusal = str(error)
        else:
            log.info("back end: %s", backend)
            refusal = "no GPU back end works; `ofr doctor` says why"
            yield loaded.pop()  # unnamed, so that its memory is freed once it is given up
    if refusal:  # the last back end's, which is the one that needs least
        log.warning("restoring on the CPU although there is an NVIDIA driver: %s", refusal)
    log.info("back end: cpu")
    yield open_one("cpu")
