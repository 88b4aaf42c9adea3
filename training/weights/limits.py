"""Bounds on what a checkpoint may cost, checked before the memory or the time is spent."""

from __future__ import annotations

import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
from torch import Tensor, nn

from ofr_sdk.engine.manifest import Traits
from ofr_sdk.errors import CheckpointError

MIB = 2**20
MAX_BYTES = 1024 * MIB
"""Of a file's tensors. A paper-size file with its optimiser's state is a few hundred MiB."""
MAX_PICKLE_BYTES = 8 * MIB
"""Of the pickle, which holds names and settings but no tensor data."""
SPARE_WEIGHTS, SPARE_LAYERS = 2**25, 5000
"""How far a network may outgrow its file while it is built, so that a misfit is named by key."""


def check_size(path: Path) -> None:
    """Raises CheckpointError if the file is, or says that it unpacks to, more than the limit."""
    size = path.stat().st_size
    if size <= MAX_BYTES and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        size = sum(member.file_size for member in members)
        for member in members:
            if member.filename.endswith(".pkl") and member.file_size > MAX_PICKLE_BYTES:
                raise CheckpointError(f"{path}: its pickle is over {MAX_PICKLE_BYTES // MIB} MiB")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise CheckpointError(f"{path}: it is packed by a method other than deflate")
    check_bytes(path, size)


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise CheckpointError(
            f"{path}: it holds {size // MIB} MiB, and a checkpoint may hold {MAX_BYTES // MIB}; "
            "save the network's state_dict() alone"
        )


def check_settings(*settings: Any) -> None:
    """Raises ValueError if a field of these dataclasses has the wrong type, or leaves its range."""
    for each in settings:
        try:
            msgspec.convert(asdict(each), type(each))
        except msgspec.ValidationError as error:
            kind = "traits: " if isinstance(each, Traits) else ""
            raise ValueError(f"{kind}{error}") from error


@contextmanager
def within_reach_of(path: Path) -> Iterator[None]:
    """Stop building a network, with ValueError, once it is far larger than this file could fill.

    A layer's weights are counted before they are initialised, which is when they take memory.
    """
    builder, layers = threading.get_ident(), SPARE_LAYERS
    weights = SPARE_WEIGHTS + path.stat().st_size

    def count(owner: nn.Module, name: str, part: nn.Module | Tensor | None) -> None:
        nonlocal layers, weights
        if threading.get_ident() == builder:
            layers -= 1
            weights -= part.numel() if isinstance(part, Tensor) else 0
            if min(layers, weights) < 0:
                raise ValueError("they describe a network far larger than its tensors")

    hooks = nn.modules.module
    with (
        hooks.register_module_parameter_registration_hook(count),
        hooks.register_module_module_registration_hook(count),
    ):
        yield
