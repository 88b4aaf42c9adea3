"""Saving our own checkpoints, which record how to build their network, and loading anyone's."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from safetensors.torch import save as serialise

from ofr_sdk.errors import CheckpointError, SettingError
from ofr_sdk.files import replacing
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig
from ofr_sdk.training.networks.anchor.judge import Judge, JudgeConfig
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.designs import DESIGNS
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.paper.network import Paper
from ofr_sdk.training.networks.stored.compact import Stored
from ofr_sdk.training.weights import authors, limits
from ofr_sdk.training.weights.containers import is_safetensors, read_tensors

FORMAT_VERSION = 2
_DESIGN_OF_SIZE = {"compact": Stored.design, "paper": Paper.design}  # format 1 names no design


def save(network: Network, path: Path, provenance: dict[str, Any]) -> None:
    """Write the network, with any corrector and judge, whole or not at all."""
    header = {
        "format_version": FORMAT_VERSION,
        "design": network.design,
        "config": asdict(network.config),
        "provenance": provenance,
    }
    if isinstance(network.corrector, Anchor):
        header["corrector"] = asdict(network.corrector.config)
    if isinstance(network.judge, Judge):
        header["judge"] = asdict(network.judge.config)
    tensors = {name: t.detach().contiguous() for name, t in network.state_dict().items()}
    with replacing(path) as partial:
        # safetensors' own writer would leave the file readable by its owner alone.
        partial.write_bytes(serialise(tensors, {"ofr": json.dumps(header)}))


def load(
    path: str | Path, flow_checkpoint: str | Path | None = None, fusion: str | None = None
) -> Network:
    """The network in one of our checkpoints or the authors', in inference mode.

    Files from the MgfrOFR repository need `flow_checkpoint`, and `fusion` if they have MGFE.
    Raises CheckpointError if the file is missing or damaged, or if a key does not fit.
    """
    path = Path(path)
    header = _header(path)
    if header is None:
        flow = Path(flow_checkpoint) if flow_checkpoint else None
        return authors.from_tensors(read_tensors(path), path, flow, fusion)
    if flow_checkpoint:
        raise SettingError(f"{path} records its own motion; leave out --flow-checkpoint")
    try:
        build, config = DESIGNS[header.get("design") or _DESIGN_OF_SIZE[header["size"]]]
        with limits.within_reach_of(path):
            network: Network = build(config(**header["config"]))
            if "corrector" in header:
                network.corrector = anchor = Anchor(AnchorConfig(**header["corrector"]))
                limits.check_settings(anchor.config)
            if "judge" in header:
                network.judge = judge = Judge(JudgeConfig(**header["judge"]))
                limits.check_settings(judge.config)
        limits.check_settings(network.config, network.traits)
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise CheckpointError(f"{path}: its settings are damaged ({cause})") from error
    recorded = {part.fusion for part in network.modules() if isinstance(part, MGFE)}
    if fusion and recorded - {fusion}:
        raise SettingError(f"{path} was trained with {recorded.pop()} fusion; leave out --fusion")
    authors.fill(network.state_dict(), load_file(path), path, f"{network.size} {network.model}")
    return network.eval()


def provenance(path: str | Path) -> dict[str, Any]:
    """What `save` was told about the weights; nothing for the authors' files."""
    return dict((_header(Path(path)) or {}).get("provenance", {}))


def _header(path: Path) -> dict[str, Any] | None:
    if not is_safetensors(path):
        return None
    limits.check_bytes(path, path.stat().st_size)
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("ofr")
        if text is None:
            return None
        header: dict[str, Any] = json.loads(text)
        newer = header["format_version"] > FORMAT_VERSION
        header["provenance"] = dict(header.get("provenance", {}))
    except (SafetensorError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise CheckpointError(f"{path}: damaged, or not a checkpoint ({error})") from error
    if newer:
        raise CheckpointError(
            f"{path}: checkpoint format {header['format_version']} is newer than this release "
            f"reads ({FORMAT_VERSION}); upgrade ofr-sdk"
        )
    return header
