"""The trained weights that DART's authors publish under the MIT licence."""

from __future__ import annotations

import hashlib
import http.client
import logging
import shutil
import urllib.request
from pathlib import Path

from ofr_sdk.errors import CheckpointError
from ofr_sdk.files import replacing

DART_URL = (
    "https://github.com/TytanMikJas/DART-Degradation-Aware-Recurrent-Transformer"
    "/releases/download/v1.0.0/dart.safetensors"
)
DART_SHA256 = "d78a388c76ffb2d71cd0fee55f44e3dde695112a40c540a7b67cc0590cfa73d3"

log = logging.getLogger(__name__)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download_dart(folder: Path) -> Path:
    """The authors' file in `folder`, fetched unless a true copy is there already."""
    path = folder / "dart-v1.0.0.safetensors"
    if path.is_file() and sha256(path) == DART_SHA256:
        return path
    log.info("Downloading %s", DART_URL)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        try:
            with urllib.request.urlopen(DART_URL, timeout=60) as source, partial.open("wb") as file:
                shutil.copyfileobj(source, file)
        except (OSError, http.client.HTTPException) as error:
            raise CheckpointError(
                f"cannot download {DART_URL} ({error}); fetch it another way and give it "
                "as --checkpoint"
            ) from error
        if (found := sha256(partial)) != DART_SHA256:
            raise CheckpointError(
                f"{DART_URL} has SHA-256 {found}, not the published {DART_SHA256}; it was not kept"
            )
    return path
