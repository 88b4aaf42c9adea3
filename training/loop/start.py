"""The network that a run starts from."""

from __future__ import annotations

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ofr_sdk.engine import SHIPPED
from ofr_sdk.errors import CheckpointError, SettingError
from ofr_sdk.training import checkpoint
from ofr_sdk.training.data.inputs import Inputs
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig
from ofr_sdk.training.networks.stored.compact import Compact
from ofr_sdk.training.networks.stored.config import CompactConfig
from ofr_sdk.training.recipes.recipe import Recipe
from ofr_sdk.training.recipes.settings import Table, checked
from ofr_sdk.training.weights.authors import load_raft

log = logging.getLogger(__name__)
_FOLLOWS_THE_RESTORER = ("variant", "channels", "black", "white")


def start_file(recipe: Recipe, inputs: Inputs) -> Path | None:
    """The checkpoint given, or else the recipe's. Either may name shipped weights."""
    name = str(inputs.start or recipe.start)
    if name in (path.stem for path in SHIPPED.glob("*.safetensors")):
        return SHIPPED / f"{name}.safetensors"
    return Path(name) if name else None


def starting_network(recipe: Recipe, inputs: Inputs) -> Network:
    path = start_file(recipe, inputs)
    kind = CompactConfig if recipe.size == "compact" else PaperConfig
    changes = _own(kind, recipe.network, "network.", "model")
    of_anchor = _own(AnchorConfig, recipe.anchor.network, "anchor.network.", *_FOLLOWS_THE_RESTORER)
    if inputs.flow_checkpoint and recipe.size == "compact":
        raise SettingError("compact models use no RAFT; leave out --flow-checkpoint")
    if inputs.fusion and not path:
        raise SettingError("--fusion describes the file of --from; use --set network.fusion=...")
    old = checkpoint.load(path, inputs.flow_checkpoint, inputs.fusion) if path else None
    if old and old.size != recipe.size:
        raise SettingError(
            f"{path} is of the {old.size} size, and this recipe of the {recipe.size}"
        )
    if recipe.anchor.variant != "none":
        if old is None:
            raise SettingError("ANCHOR trains on a trained restorer: give one with --from")
        config = AnchorConfig(
            recipe.anchor.variant, old.traits.channels, *old.traits.value_range, **of_anchor
        )
        if getattr(old.corrector, "config", None) != config:
            old.corrector = Anchor(config)
        return old
    if isinstance(old, Compact) and _is_older_design(old.config, changes):
        log.info("%s has other layers than the recipe's network, and keeps its own design", path)
        changes = asdict(old.config)
    elif old and old.model == recipe.model:
        changes = asdict(old.config) | changes
    changes["model"] = recipe.model
    network: Network
    if recipe.size == "compact":
        network = Compact(CompactConfig(**changes))
    else:
        network = Paper(PaperConfig.of(**changes))
        if inputs.flow_checkpoint and not old:
            load_raft(network, inputs.flow_checkpoint)
        elif not old:
            raise SettingError(
                "RAFT is not trained here: give --flow-checkpoint (raft-sintel.pth, or a DART file)"
            )
    if old and path:
        _take_what_fits(network, old, path)
    return network


def _is_older_design(config: CompactConfig, changes: Table) -> bool:
    """Whether the recipe has replaced this design by one that none of its layers would serve."""
    three_frame = not (config.recurrent or config.median)
    other_layers = changes.get("separable") == (not config.separable)
    return other_layers or (three_frame and bool(changes.get("median")))


def _own(kind: Any, table: Table, prefix: str, *fixed: str) -> Table:
    for name in table.keys() & fixed:
        raise SettingError(f"{prefix}{name} follows from the rest of the recipe; leave it out")
    values = checked(kind, table, prefix)
    for name, value in values.items():
        if name.endswith("width") and value < 1:
            raise SettingError(f"{prefix}{name} is {value}; it must be at least 1")
    return values


def _take_what_fits(network: Network, old: Network, path: Path) -> None:
    own = network.state_dict()
    fits = {k: t for k, t in old.state_dict().items() if k in own and t.shape == own[k].shape}
    trained = [key for key in own if not key.startswith("raft.")]
    new = [key for key in trained if key not in fits]
    if len(new) == len(trained):
        raise CheckpointError(f"{path}: none of its tensors fits this recipe's network")
    network.load_state_dict(fits, strict=False)
    if new:
        parts = ", ".join(dict.fromkeys(".".join(key.split(".")[:2]) for key in new))
        log.info(
            "%d of %d tensors are not in %s and start anew: %s", len(new), len(trained), path, parts
        )
