"""The tensors in a .safetensors, .pth or Lightning .ckpt file, read without running its code."""

from __future__ import annotations

import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from ofr_sdk.errors import CheckpointError
from ofr_sdk.training.weights import limits

# Where each trainer puts the network. Its running average comes first, as in their validation.
WRAPPERS = ("params_ema", "params", "netG", "state_dict")


def is_safetensors(path: Path) -> bool:
    if not path.is_file():
        raise CheckpointError(f"{path}: no such checkpoint file")
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"  # a length, then the JSON header


def read_tensors(path: Path) -> dict[str, Tensor]:
    """The network's tensors, without the prefixes that DataParallel and Lightning add."""
    read = load_file if is_safetensors(path) else _unpickle
    if read is _unpickle and not zipfile.is_zipfile(path):
        raise CheckpointError(
            f"{path}: damaged, not a checkpoint, or in the format of torch before 1.6, which "
            "cannot be read safely; if it is that and you trust it, load it and torch.save it again"
        )
    try:
        limits.check_size(path)
        content = read(path)
    except CheckpointError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        lines = [line for line in str(error).splitlines() if line.strip()] or [repr(error)]
        reason = next((line for line in lines if "GLOBAL" in line or "error:" in line), lines[0])
        raise CheckpointError(f"{path}: damaged, or not a checkpoint ({reason:.200})") from error
    if isinstance(content, dict):
        content = next((content[key] for key in WRAPPERS if key in content), content)
    if not isinstance(content, dict):
        raise CheckpointError(f"{path} holds no state dict; save the network's state_dict()")
    tensors = {
        str(key).removeprefix("module."): value
        for key, value in content.items()
        if isinstance(value, Tensor)
    }
    # A view with strides of zero is small in the file, and as large as it likes once it is used.
    limits.check_bytes(path, sum(t.numel() * t.element_size() for t in tensors.values()))
    # A Lightning module keeps its discriminator and its losses beside the network.
    inner = {key.removeprefix("net."): t for key, t in tensors.items() if key.startswith("net.")}
    return inner or tensors


def _unpickle(path: Path) -> Any:
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    containers = _foreign_containers(path) if foreign else {}
    placeholders: list[Any] = [(_placeholder(containers.get(name)), name) for name in foreign]
    with torch.serialization.safe_globals(placeholders), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True)


class _Inert:
    """Takes any arguments and any state, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _placeholder(container: Callable[[], Any] | None) -> type:
    """A class of its own for each name, since torch keeps the allowed ones in a set."""
    members = {"__new__": lambda *arguments: container()} if container else {}
    return type("Placeholder", (_Inert,), members)


def _foreign_containers(path: Path) -> dict[str, Callable[[], Any]]:
    """Which classes the file fills as dicts or lists: torch fills none but the plain ones.

    It walks the pickle with an inert class in place of every name, so nothing is imported or run.
    """
    found: dict[str, Callable[[], Any]] = {}

    class Walker(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type:
            def note(kind: Callable[[], Any]) -> Callable[..., None]:
                return lambda *arguments: found.update({f"{module}.{name}": kind})

            fillers = {"__setitem__": note(OrderedDict), "append": note(list)}
            return type("Seen", (_Inert,), fillers)

        def persistent_load(self, identifier: Any) -> None:
            return None

    with zipfile.ZipFile(path) as archive:
        member = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(member) as stream:
            Walker(io.BytesIO(stream.read(limits.MAX_PICKLE_BYTES))).load()
    return found
