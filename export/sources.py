"""Finding the weights that an export asks for, and recording where they came from."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ofr_sdk.engine import SHIPPED
from ofr_sdk.errors import CheckpointError, SettingError
from ofr_sdk.export import download as published
from ofr_sdk.files import cache_folder
from ofr_sdk.training import checkpoint as checkpoints
from ofr_sdk.training.networks.anchor import Anchor
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.paper.network import Paper

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    network: Network
    licence: str
    provenance: dict[str, Any]


def choose(
    model: str | None = None,
    checkpoint: Path | None = None,
    *,
    download: bool = False,
    flow_checkpoint: Path | None = None,
    fusion: str | None = None,
    anchor: str | None = None,
    anchor_checkpoint: Path | None = None,
    settings: dict[str, Any] | None = None,
) -> Source:
    """The network that `ofr-export`'s options name. `settings` are fields of `PaperConfig`."""
    if download:
        if model not in (None, "dart"):
            raise SettingError("--download is for --model dart; no other authors publish under MIT")
        checkpoint = published.download_dart(cache_folder())
    wrapped = _anchored(anchor_checkpoint, anchor) if anchor_checkpoint else None
    if checkpoint is None and wrapped and model in (None, wrapped.model):
        checkpoint = anchor_checkpoint
    checkpoint = checkpoint or _shipped(model, None if wrapped else anchor)
    network = checkpoints.load(checkpoint, flow_checkpoint, fusion)
    if model not in (None, network.model):
        raise SettingError(f"{checkpoint} holds {network.model}, not {model}; correct --model")
    if settings:
        network = _with_settings(network, settings)
    if wrapped:
        network.corrector = _corrector_for(network, wrapped)
    elif anchor not in (None, "none"):
        _check_variant(network, anchor, checkpoint)
    elif network.corrector:
        log.info("%s also holds ANCHOR, which --anchor would export with it", checkpoint)
        network.corrector = None

    files = {"checkpoint": checkpoint, "flow": flow_checkpoint, "anchor": anchor_checkpoint}
    provenance: dict[str, Any] = {
        role: {"file": path.name, "sha256": published.sha256(path)}
        for role, path in files.items()
        if path
    }
    provenance["training"] = checkpoints.provenance(checkpoint)
    provenance["settings"] = ({"fusion": fusion} if fusion else {}) | (settings or {})
    licences = {
        _licence(path, provenance[role]["sha256"])
        for role, path in files.items()
        if path and role != "flow"  # only files of unstated licence take their RAFT from another
    }
    return Source(network, licences.pop() if len(licences) == 1 else "unstated", provenance)


def _licence(path: Path, sha256: str) -> str:
    if sha256 == published.DART_SHA256:
        return "MIT"
    return "Apache-2.0" if path.parent.samefile(SHIPPED) else "unstated"


def _shipped(model: str | None, anchor: str | None) -> Path:
    if model is None:
        raise SettingError("say what to export: --model dart, --model mgfrofr or --checkpoint FILE")
    plain = SHIPPED / f"{model}.safetensors"
    if not plain.is_file():
        raise SettingError(f"no weights are shipped for {model}; give yours as --checkpoint")
    path = plain if anchor in (None, "none") else plain.with_stem(f"{model}-{anchor}")
    if not path.is_file():
        raise SettingError(f"no ANCHOR weights are shipped for {model}; give --anchor-checkpoint")
    return path


def _with_settings(network: Network, settings: dict[str, Any]) -> Paper:
    if not isinstance(network, Paper):
        raise SettingError(
            "--flow-iterations, --flow-scale, --tile and --no-mgfe are for paper-size checkpoints; "
            f"this {network.model} is compact"
        )
    changed = Paper(replace(network.config, **settings))
    changed.corrector = network.corrector
    changed.load_state_dict(network.state_dict())
    return changed.eval()


def _anchored(path: Path, variant: str | None) -> Network:
    network = checkpoints.load(path)
    _check_variant(network, variant, path)
    return network


def _check_variant(network: Network, variant: str | None, path: Path) -> None:
    if not isinstance(network.corrector, Anchor):
        raise CheckpointError(f"{path} holds no ANCHOR; train one and give --anchor-checkpoint")
    if variant not in (None, found := network.corrector.config.variant):
        raise SettingError(f"{path} holds ANCHOR's {found} variant, but --anchor is {variant}")


def _corrector_for(network: Network, wrapped: Network) -> Anchor:
    """The ANCHOR that was trained around `wrapped`, if it can serve `network`."""
    assert isinstance(wrapped.corrector, Anchor)
    config, traits = wrapped.corrector.config, network.traits
    if (config.channels, (config.black, config.white)) != (traits.channels, traits.value_range):
        raise SettingError(
            f"--anchor-checkpoint was trained around a {wrapped.size} {wrapped.model}, whose "
            f"frames differ in channels or range from this {network.size} {network.model}"
        )
    tuned = wrapped.state_dict()
    if config.variant == "guide" and not all(
        key in tuned and tuned[key].equal(value) for key, value in network.state_dict().items()
    ):
        raise SettingError(
            "ANCHOR-Guide belongs with the restorer that it fine-tuned, which is in "
            "--anchor-checkpoint too; leave out --checkpoint and --model"
        )
    return wrapped.corrector
