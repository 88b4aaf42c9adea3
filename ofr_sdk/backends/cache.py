"""The folder of built plans, and of the self-checks that they have passed."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ofr_sdk.files import cache_folder, replacing

FORMAT_VERSION = 1
SEAL_BYTES = hashlib.sha256().digest_size

log = logging.getLogger(__name__)


class PlanCache:
    """Files are found by a key: JSON data that holds everything their content depends on.

    A plan file is the plan followed by a hash of the key and the plan. So a file that was cut
    short, altered, or copied from under another name is not believed.

    A folder that cannot be written costs time but stops no film, unless the cache is `required`.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | None = None, required: bool = False
    ) -> None:
        self.required = required
        self.folder = Path(folder or cache_folder())

    def path(self, label: str, key: Any) -> Path:
        return self.folder / f"{label}-{_digest(key)[:16]}.plan"

    def read(self, label: str, key: Any) -> bytes | None:
        """The plan, unless it is missing or not to be believed."""
        path = self.path(label, key)
        content = path.read_bytes() if path.is_file() else b""
        plan, seal = content[:-SEAL_BYTES], content[-SEAL_BYTES:]
        return plan if seal == _seal(key, plan) else None

    def write(self, label: str, key: Any, plan: bytes) -> None:
        self._store(self.path(label, key), plan + _seal(key, plan))

    def has_passed(self, key: Any) -> bool:
        return os.access(self._pass_mark(key), os.F_OK)

    def record_pass(self, key: Any) -> None:
        with suppress(OSError):  # then the check runs again next time
            self.folder.mkdir(parents=True, exist_ok=True)
            self._pass_mark(key).touch()

    def _store(self, path: Path, content: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                partial.write_bytes(content)
        except OSError as error:
            if self.required:
                raise
            log.warning("cannot cache in %s (%s); set OFR_CACHE_DIR", self.folder, error.strerror)

    def _pass_mark(self, key: Any) -> Path:
        return self.folder / f"{_digest(key)[:32]}.passed"


def _digest(key: Any) -> str:
    return hashlib.sha256(json.dumps([FORMAT_VERSION, key], sort_keys=True).encode()).hexdigest()


def _seal(key: Any, plan: bytes) -> bytes:
    return hashlib.sha256(_digest(key).encode() + plan).digest()
