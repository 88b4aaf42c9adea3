"""The `auto` back end: the first that loads, builds, and passes its self-check."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence

from ofr_sdk.backends import requirements
from ofr_sdk.backends.base import Runner, Wrapper
from ofr_sdk.errors import BackendError

log = logging.getLogger(__name__)


Opener = Callable[[str], Runner]


def open_auto(backends: Sequence[str], open_one: Opener) -> Runner:
    """The first of these GPU back ends that loads, or else the CPU."""
    if not requirements.has_driver():
        log.info("back end: cpu")
        return open_one("cpu")
    return AutoRunner(*_first_that_loads(backends, open_one), open_one)


class AutoRunner(Wrapper):
    """Stands for one back end, and for the next as soon as that one cannot be prepared."""

    def __init__(self, runner: Runner, untried: Sequence[str], open_one: Opener) -> None:
        super().__init__(runner)
        self._untried, self._open = untried, open_one

    def another(self) -> Runner:
        return AutoRunner(self.inner.another(), self._untried, self._open)

    def prepare(self, height: int, width: int) -> None:
        while True:
            try:
                return super().prepare(height, width)
            except BackendError as error:  # which the CPU never raises
                log.warning("leaving the %s back end: %s", self.name, str(error))
            runner, self._untried = _first_that_loads(self._untried, self._open)
            self.wrap(runner)


def _first_that_loads(backends: Sequence[str], open_one: Opener) -> tuple[Runner, Sequence[str]]:
    """That back end, or the CPU, and the back ends that come after it."""
    refusal = "no GPU back end works; `ofr doctor` says more"
    for index, backend in enumerate(backends):
        try:
            runner = open_one(backend)
        except BackendError as error:
            refusal = str(error)  # the last is told, since that back end asks for the least
            log.info("not using the %s back end: %s", backend, refusal)
        else:
            log.info("back end: %s", backend)
            return runner, backends[index + 1 :]
    log.warning("restoring on the CPU although there is an NVIDIA driver: %s", refusal)
    log.info("back end: cpu")
    return open_one("cpu"), ()
