"""Our own checkpoints: safetensors files that record how to build their network."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ofr_sdk.errors import CheckpointError
from ofr_sdk.files import replacing
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.compact import Compact, CompactConfig

FORMAT_VERSION = 1


def save(network: Network, path: Path, provenance: dict[str, Any]) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "size": network.size,
        "config": asdict(network.config),
        "provenance": provenance,
    }
    tensors = {name: t.detach().contiguous() for name, t in network.state_dict().items()}
    with replacing(path) as partial:
        save_file(tensors, partial, {"ofr": json.dumps(header)})


def load(path: Path) -> Network:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["ofr"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise CheckpointError(f"{path}: not a checkpoint of ours ({error})") from error
    network = Compact(CompactConfig(**header["config"]))
    network.load_state_dict(tensors)
    return network.eval()
