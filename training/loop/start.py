"""The network that a run starts from."""

from __future__ import annotations

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from torch import nn

from ofr_sdk.engine import SHIPPED
from ofr_sdk.errors import CheckpointError, SettingError
from ofr_sdk.training import checkpoint
from ofr_sdk.training.data.inputs import Inputs
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig
from ofr_sdk.training.networks.anchor.judge import Judge, JudgeConfig
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.networks.designs import COMPACT, DESIGNS
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig
from ofr_sdk.training.networks.stored.compact import Stored
from ofr_sdk.training.recipes.recipe import AnchorTraining, Recipe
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
    """The recipe's network, with all that fits of the checkpoint that it starts from."""
    path = start_file(recipe, inputs)
    if recipe.size == "compact" and recipe.model not in COMPACT:
        raise SettingError(f"{recipe.model} has no compact size; {', '.join(COMPACT)} do")
    design = COMPACT[recipe.model] if recipe.size == "compact" else DESIGNS[Paper.design]
    changes = _own(design.config, recipe.network, "network.", "model")
    of_anchor = _anchor_settings(recipe.anchor)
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
        return _with_anchor(old, recipe.anchor.variant, of_anchor)
    if isinstance(old, design.network) and old.model == recipe.model:
        changes = asdict(old.config) | changes
    network: Network
    if recipe.size == "compact":
        network = design.network(design.config(**changes))
    else:
        network = Paper(PaperConfig.of(**changes | {"model": recipe.model}))
        if inputs.flow_checkpoint and not old:
            load_raft(network, inputs.flow_checkpoint)
        elif not old:
            raise SettingError(
                "RAFT is not trained here: give --flow-checkpoint (raft-sintel.pth, or a DART file)"
            )
    if old and path:
        old.corrector, network.judge = None, old.judge
        if _has_other_layers(old, network):
            log.info("%s has other layers than the recipe's, and keeps its own design", path)
            return old
        _take_what_fits(network, old, path)
    return network


def _anchor_settings(anchor: AnchorTraining) -> Table:
    kind = JudgeConfig if anchor.variant == "judge" else AnchorConfig
    return _own(kind, anchor.network, "anchor.network.", *_FOLLOWS_THE_RESTORER)


def _with_anchor(network: Network, variant: str, settings: Table) -> Network:
    """The network with the ANCHOR that is to be trained: its own if that has the same layers."""
    if variant != "judge":
        traits = network.traits
        config = AnchorConfig(cast(Any, variant), traits.channels, *traits.value_range, **settings)
        if getattr(network.corrector, "config", None) != config:
            network.corrector = Anchor(config)
        return network
    if not network.traits.masks:
        raise SettingError("a judge needs a compact restorer, whose masks mark its repairs")
    judge = Judge(JudgeConfig(**settings))
    if network.judge:
        judge.load_state_dict(_fitting(judge, network.judge), strict=False)
    network.judge = judge
    return network


def _has_other_layers(old: Network, network: Network) -> bool:
    """Whether a stored network is this same model, in layers that today's design cannot take."""
    if not isinstance(old, Stored):
        return False
    model = old.model if old.config.recurrent else "fast"
    return model == network.model and len(_fitting(network, old)) < len(old.state_dict())


def _fitting(network: nn.Module, old: nn.Module) -> Table:
    own = network.state_dict()
    return {k: t for k, t in old.state_dict().items() if k in own and t.shape == own[k].shape}


def _own(kind: Any, table: Table, prefix: str, *fixed: str) -> Table:
    for name in table.keys() & fixed:
        raise SettingError(f"{prefix}{name} follows from the rest of the recipe; leave it out")
    values = checked(kind, table, prefix)
    for name, value in values.items():
        if name.endswith("width") and value < 1:
            raise SettingError(f"{prefix}{name} is {value}; it must be at least 1")
    return values


def _take_what_fits(network: Network, old: Network, path: Path) -> None:
    fits = _fitting(network, old)
    trained = [key for key in network.state_dict() if not key.startswith(("raft.", "judge."))]
    new = [key for key in trained if key not in fits]
    if len(new) == len(trained):
        raise CheckpointError(f"{path}: none of its tensors fits this recipe's network")
    network.load_state_dict(fits, strict=False)
    if new:
        parts = ", ".join(dict.fromkeys(".".join(key.split(".")[:2]) for key in new))
        log.info(
            "%d of %d tensors are not in %s and start anew: %s", len(new), len(trained), path, parts
        )
