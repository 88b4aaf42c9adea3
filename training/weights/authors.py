"""Reading the authors' checkpoints into `Paper` networks."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ofr_sdk.errors import CheckpointError, SettingError
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig
from ofr_sdk.training.weights import limits
from ofr_sdk.training.weights.containers import read_tensors

log = logging.getLogger(__name__)
Renames = list[tuple[str, str]]
# RAFT's place in MambaOFR and RTN files (despite the name), and in DART's.
RAFT_PREFIXES = ("spynet.", "optical_flow.flow_net.model.")
# Buffers that follow from the architecture, and norms that RAFT stores under two names.
DERIVED = re.compile(
    r"\.(attn_mask|relative_position_index|num_batches_tracked)$|\.0\.norm3\."
    r"|^optical_flow\.denormalizer\."
)

# From our names to theirs. The rules apply in order.
RAFT_NAMES: Renames = [
    (r"^flow_head\.0", "flow_head.conv1"),
    (r"^flow_head\.2", "flow_head.conv2"),
    (r"^(encoder|gru|flow_head|mask)\.", r"update_block.\1."),
]
SHARED_NAMES: Renames = [
    (r"^head\.0", "concate"),
    (r"^head\.2", "up1.up_conv"),
    (r"^head\.4", "up2.up_conv"),
    (r"^head\.6", "conv_hr"),
    (r"^head\.8", "conv_last"),
    (r"_pass\.backbone(\.body)?", "_resblocks"),
    (r"^forward_pass", "Forward_Aggregation"),
    (r"^backward_pass", "Backward_Aggregation"),
    (r"first_norm", "patch_embed.norm"),
    (r"\.blocks\.", ".residual_group.blocks."),
    (r"(\.blocks\.\d+\.mlp)\.0", r"\1.fc1"),
    (r"(\.blocks\.\d+\.mlp)\.2", r"\1.fc2"),
    (r"modulation", "adaLN_modulation.1"),
    (r"conv_before_upsample", "conv_before_upsample.0"),
]
_PROJECTION = (r"\.project\.", ".conv2d_projection_head.")
# By the repository that wrote the file.
GATE_NAMES: dict[str, Renames] = {
    "mgfrofr": [(r"\.project\.", ".proj."), (r"gate\.([02])", r"fusion.\1"), (r"gate\.4", "gate")],
    "mambaofr": [_PROJECTION, (r"gate\.([02])", r"conv2d_1.\1"), (r"gate\.4", "conv2d_2")],
    "rtn": [_PROJECTION, (r"gate\.0", "conv2d_1"), (r"gate\.2", "conv2d_2")],
    "dart": [
        _PROJECTION,
        (r"gate\.(stem|fuse)", r"gate.\1.0"),
        (r"gate\.head", "gate.fuse.2"),
        *((rf"gate\.branches\.{index}", f"gate.branch_d{index + 1}.0") for index in range(3)),
        (r"\.gate\.", ".masknet.net."),
    ],
}
# A part of a key that gives a repository away. No one key decides, since it may be the missing one.
TELL_TALES = {
    "dart": r"_Aggregation\.masknet\.",
    "mgfrofr": r"_Aggregation\.fusion\.",
    "mambaofr": r"_Aggregation\.conv2d_1\.\d\.",
    "rtn": r"_Aggregation\.conv2d_1\.(weight|bias)",
}


def from_tensors(
    tensors: dict[str, Tensor],
    path: Path,
    flow_checkpoint: Path | None = None,
    fusion: str | None = None,
) -> Paper:
    """The network that an authors' file holds, detected from its keys."""
    origin = max(TELL_TALES, key=lambda name: _count(tensors, TELL_TALES[name]))
    if not _count(tensors, TELL_TALES[origin]):
        flow_only = _count(tensors, r"^fnet\.")
        raise CheckpointError(
            f"{path}: not a checkpoint of MgfrOFR, MambaOFR, DART, RTN or ours"
            + ("; it holds RAFT alone, so give it as --flow-checkpoint" if flow_only else "")
        )
    config = _detect(origin, tensors, fusion)
    needs = []
    if origin == "mgfrofr" and flow_checkpoint is None:
        needs.append("no flow network: give --flow-checkpoint (raft-sintel.pth, or a DART file)")
    if config.mgfe and fusion is None:
        needs.append(
            "no record of its token fusion: give --fusion max (the default of the authors' code) "
            "or --fusion average (their paper's), whichever it was trained with"
        )
    if needs:
        raise SettingError(f"{path} holds {'; and '.join(needs)}")
    if origin != "mgfrofr" and flow_checkpoint is not None:
        log.warning("%s holds the RAFT that it was trained with, so that one is used", path)
        flow_checkpoint = None
    try:
        with limits.within_reach_of(path):
            network = Paper(config)
    except (RuntimeError, ValueError) as error:
        raise CheckpointError(f"{path}: its keys and shapes are damaged ({error})") from error
    own = {key: value for key, value in network.state_dict().items() if not key.startswith("raft.")}
    targets = _renamed(own, SHARED_NAMES + GATE_NAMES[origin])
    if flow_checkpoint is None:
        targets |= _renamed(network.raft.state_dict(), RAFT_NAMES, RAFT_PREFIXES[origin == "dart"])
    fill(targets, _stored(tensors), path, config.model)
    if flow_checkpoint is not None:
        load_raft(network, flow_checkpoint, shared_norms=True)
    return network.eval()


def load_raft(network: Paper, path: str | Path, shared_norms: bool | None = None) -> None:
    """Fill `network.raft` from raft-sintel.pth, or from any authors' file that holds RAFT.

    With `shared_norms` (the default for MgfrOFR) it is loaded as MgfrOFR's code loads it: two
    blocks use one object for two norms there, so the tensors that come later in the file win.
    """
    tensors = read_tensors(Path(path))
    prefix = next((p for p in RAFT_PREFIXES if _count(tensors, f"^{re.escape(p)}")), "")
    found = {key: value for key, value in _stored(tensors).items() if key.startswith(prefix)}
    fill(_renamed(network.raft.state_dict(), RAFT_NAMES, prefix), found, Path(path), "RAFT")
    if network.model == "mgfrofr" if shared_norms is None else shared_norms:
        for layer in ("layer2", "layer3"):
            block: nn.Module = network.raft.cnet.get_submodule(f"{layer}.0")
            later = block.get_submodule("downsample.1").state_dict()
            block.get_submodule("norm1").load_state_dict(later)


def fill(targets: Mapping[str, Tensor], found: Mapping[str, Tensor], path: Path, what: str) -> None:
    """Copy `found` into `targets`, or raise an error that names the keys that do not fit."""
    shared = [key for key in targets if key in found]
    faults = {
        "missing": [key for key in targets if key not in found],
        "extra": [key for key in found if key not in targets],
        "misshapen": [
            f"{key} (found {list(found[key].shape)}, expected {list(targets[key].shape)})"
            for key in shared
            if found[key].shape != targets[key].shape
        ],
        "not finite": [key for key in shared if not found[key].isfinite().all()],
    }
    if listed := [f"{kind}: {_some(keys)}" for kind, keys in faults.items() if keys]:
        raise CheckpointError(f"{path} does not fit {what}; {'; '.join(listed)}")
    with torch.no_grad():
        for key, target in targets.items():
            target.copy_(found[key])


def _detect(origin: str, tensors: dict[str, Tensor], fusion: str | None) -> PaperConfig:
    """Read the ablations that change a file's keys. Other widths must be the paper's."""
    changes: dict[str, Any] = {}

    def size(key: str, axis: int, default: int) -> int:
        return tensors[key].shape[axis] if key in tensors and tensors[key].ndim > axis else default

    if origin == "mgfrofr":
        if not _count(tensors, r"^mgfe\."):
            return PaperConfig.of("mambaofr")
        branches = {key.split(".")[2] for key in tensors if key.startswith("mgfe.branch_blocks.")}
        changes["branches"] = next(n for n in count(1) if str(n) not in branches)
        changes["tokens"] = size("mgfe.restoration_tokens", 1, 12)
        changes["fusion"] = fusion or "average"
    if origin == "dart":
        changes["conditioning"] = _count(tensors, "adaLN|^condition_encoder") > _count(
            tensors, r"residual_group\.blocks\.\d\.norm"
        )
        first = "Forward_Aggregation.masknet.net.stem.0.weight"
        if _count(tensors, r"masknet\.net\.\d") > _count(tensors, r"masknet\.net\.\D"):
            first = first.replace("stem.", "")
            changes |= {"gate": "two-layer", "gate_hidden": size(first, 0, 8)}
        changes["mask_feedback"] = size(first, 1, 34) != 33
    return PaperConfig.of(origin, **changes)


def _renamed(tensors: Mapping[str, Tensor], rules: Renames, prefix: str = "") -> dict[str, Tensor]:
    renamed = {}
    for key, tensor in tensors.items():
        for ours, theirs in rules:
            key = re.sub(ours, theirs, key)
        renamed[prefix + key] = tensor
    return _stored(renamed)


def _stored(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key: value for key, value in tensors.items() if not DERIVED.search(key)}


def _count(keys: Iterable[str], pattern: str) -> int:
    return sum(re.search(pattern, key) is not None for key in keys)


def _some(keys: list[str], shown: int = 6) -> str:
    more = f" and {len(keys) - shown} more" if len(keys) > shown else ""
    return ", ".join(keys[:shown]) + more
