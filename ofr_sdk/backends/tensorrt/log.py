"""TensorRT reports a failure as None or False, and gives the reason only to its logger."""

from __future__ import annotations

import logging
from functools import cache
from typing import Any

log = logging.getLogger(__name__)


class TrtLog:
    """A logger for these bindings that remembers errors."""

    def __init__(self, trt: Any) -> None:
        errors: list[str] = []

        class Logger(trt.ILogger):
            def log(self, severity: Any, message: str) -> None:
                log.debug("%s", message)
                if int(severity) <= int(trt.ILogger.ERROR):
                    errors.append(message)

        self.errors, self.logger = errors, Logger()

    def first_error(self) -> str:
        """The first error since the last call, which is the cause of the others, on one line."""
        message = " ".join(self.errors[0].split()) if self.errors else "TensorRT gave no reason"
        self.errors.clear()
        return message


@cache
def shared_log(trt: Any) -> TrtLog:
    """TensorRT uses the first logger that it is given for the life of the process."""
    return TrtLog(trt)
