"""ANCHOR as the `correct` stage of a network, and around any other torch restorer."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.errors import FrameError
from ofr_sdk.training.networks.anchor import traces
from ofr_sdk.training.networks.anchor.config import AnchorConfig
from ofr_sdk.training.networks.anchor.parts import (
    Consensus,
    Observer,
    PlainConsensus,
    RelationEncoder,
    RiskDecoder,
)

MULTIPLE = 8


class Anchor(nn.Module):
    """Frames are (N, C, H, W) from `config.black` to `config.white`, with sides multiples of 8."""

    def __init__(self, config: AnchorConfig) -> None:
        super().__init__()
        self.config = config
        width, narrow, families = config.width, config.width // 2, len(config.observers)
        self.relation = RelationEncoder(config.channels, width, config.scale)
        self.observers = nn.ModuleDict({name: Observer(narrow) for name in config.observers})
        self.consensus: nn.Module | None = None
        if families and config.consensus == "epdc":
            self.consensus = Consensus(families, width, narrow)
        elif families:
            self.consensus = PlainConsensus(families, width, narrow, config.consensus == "add")
        self.decoder = RiskDecoder(width, config.scale)
        self.strength = nn.Parameter(torch.ones(1))

    def forward(
        self, frame: Tensor, aligned_previous: Tensor, aligned_next: Tensor, picture: Tensor
    ) -> dict[str, Tensor]:
        trust = self.trust(frame, aligned_previous, aligned_next, picture).to(picture.dtype)
        return {"corrected": frame + trust * (picture - frame), "trust": trust}  # Equation 2.

    def trust(
        self, frame: Tensor, previous: Tensor, following: Tensor, picture: Tensor | None = None
    ) -> Tensor:
        """The field M (N, 1, H, W): 1 keeps the restorer's picture, 0 the frame.

        Guide never reads `picture`, so it can run before the restorer or beside it.
        """
        anchor, previous, following = map(self._unit, (frame, previous, following))
        if self.config.variant == "guide":
            proposal = traces.median(previous, anchor, following)
        elif picture is None:
            raise FrameError("ANCHOR-Correct needs the restorer's picture")
        else:
            proposal = self._unit(picture)
        dtype, scale = self.strength.dtype, self.config.scale
        features = self.relation(self.relation.relate(anchor, proposal).to(dtype))
        if self.consensus is not None:
            views = {
                "radiometric": lambda: traces.radiometric(anchor, scale),
                "structural": lambda: traces.structural(proposal - anchor, scale),
                "temporal": lambda: traces.temporal(previous, anchor, following, scale),
            }
            seen = [observer(views[name]().to(dtype)) for name, observer in self.observers.items()]
            features = self.consensus(features, *zip(*seen, strict=True))
        return (self.strength * self.decoder(features)).clamp(0, 1)  # Equation 12.

    def _unit(self, picture: Tensor) -> Tensor:
        black, white = self.config.black, self.config.white
        picture = picture.float()
        return picture if (black, white) == (0, 1) else (picture - black) / (white - black)


class Anchored(nn.Module):
    """Any restorer of clips (N, T, C, H, W), of any size, followed by ANCHOR.

    The restorer returns every frame, or only the centre one (N, C, H, W) as in the paper; so does
    this. Neighbours are compared where they lie, since a foreign restorer offers no flow.
    """

    def __init__(self, restorer: nn.Module, anchor: Anchor) -> None:
        super().__init__()
        self.restorer, self.anchor = restorer, anchor

    def forward(self, clip: Tensor) -> dict[str, Tensor]:
        """`corrected`, `trust`, and the restorer's own `proposal`."""
        if clip.ndim != 5 or clip.shape[1] < 2 or clip.shape[2] != self.anchor.config.channels:
            raise FrameError(
                f"expected clips (N, T, {self.anchor.config.channels}, H, W) of two frames or "
                f"more, got {tuple(clip.shape)}"
            )
        proposal = self.restorer(clip)
        # Each end mirrors its one neighbour, as in the recurrence.
        previous = torch.cat([clip[:, 1:2], clip[:, :-1]], 1)
        following = torch.cat([clip[:, 1:], clip[:, -2:-1]], 1)
        views = [clip, previous, following]
        if proposal.ndim == 4:
            views = [view[:, clip.shape[1] // 2] for view in views]
        height, width = clip.shape[-2:]
        margin = (0, -width % MULTIPLE, 0, -height % MULTIPLE)
        padded = [F.pad(v.flatten(0, -4), margin, mode="replicate") for v in (*views, proposal)]
        return {"proposal": proposal} | {
            name: value[..., :height, :width].unflatten(0, proposal.shape[:-3])
            for name, value in self.anchor(*padded).items()
        }
