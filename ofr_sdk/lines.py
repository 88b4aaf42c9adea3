"""Messages as single lines, whatever the names in them hold."""

from __future__ import annotations

import logging
import re

# Control characters, line separators, and the bytes of a name that are not text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def one_line(message: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], message)


def log_in_lines() -> None:
    """Send this process's log to standard error, unless it goes somewhere already."""
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler])


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return one_line(record.message)
