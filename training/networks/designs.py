"""Every design by name: the class that builds it, and the class of its settings."""

from __future__ import annotations

from typing import Any, NamedTuple

from ofr_sdk.training.networks.median.fast import Fast, FastConfig
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig
from ofr_sdk.training.networks.recurrent.dart import Dart, DartConfig
from ofr_sdk.training.networks.recurrent.mgfrofr import Mgfrofr, MgfrofrConfig
from ofr_sdk.training.networks.stored.compact import Stored, StoredConfig


class Design(NamedTuple):
    network: Any
    config: Any


COMPACT = {
    "dart": Design(Dart, DartConfig),
    "fast": Design(Fast, FastConfig),
    "mgfrofr": Design(Mgfrofr, MgfrofrConfig),
}
"""The designs that a compact recipe can train, by model."""
DESIGNS = {
    design.network.design: design
    for design in (*COMPACT.values(), Design(Paper, PaperConfig), Design(Stored, StoredConfig))
}
