"""ANCHOR's learned parts: APRE, HPTO's observer, EPDC and RRD. All work on cells."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.training.networks.anchor.traces import COUNT

CALIBRATION_LIMIT = 0.1
_SLOPE = 0.1
_CHANGE_GAIN = 16.0
"""Discrepancies are a few levels; this brings them to the size of the pictures beside them."""
_SCORE_GAIN = 3.0
_START_SCORE = 3.4
"""K starts at 0.98: nearly the restorer's own picture, where the sigmoid still has a slope."""


def _block(before: int, after: int, kernel: int = 3, **options: int) -> nn.Sequential:
    options.setdefault("padding", options.get("dilation", 1) * (kernel // 2))
    conv = nn.Conv2d(before, after, kernel, **options)  # type: ignore[arg-type]
    nn.init.kaiming_normal_(conv.weight, _SLOPE)
    return nn.Sequential(conv, nn.LeakyReLU(_SLOPE))


class RelationEncoder(nn.Sequential):
    """APRE: R from C = [X, Y, Y - X, |Y - X|]."""

    def __init__(self, channels: int, width: int, scale: int) -> None:
        super().__init__(
            _block(4 * channels, width, scale, stride=scale, padding=0), _block(width, width)
        )

    @staticmethod
    def relate(anchor: Tensor, proposal: Tensor) -> Tensor:
        change = (proposal - anchor) * _CHANGE_GAIN
        return torch.cat([anchor, proposal, change, change.abs()], 1)


class Observer(nn.Module):
    """One family of HPTO: normalised traces to the complete traces Z and the summary F."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            _block(COUNT, width), _block(width, width), nn.Conv2d(width, COUNT, 1)
        )
        self.select_globally = nn.Sequential(
            nn.Linear(3 * COUNT, width), nn.LeakyReLU(_SLOPE), nn.Linear(width, COUNT)
        )
        self.select_locally = nn.Conv2d(COUNT, COUNT, 3, padding=1)
        self.summarise = nn.Sequential(
            _block(COUNT, width, 1), _block(width, width, groups=width), nn.Conv2d(width, width, 1)
        )

    def calibrate(self, traces: Tensor) -> Tensor:
        """Equation 4."""
        return (traces + CALIBRATION_LIMIT * torch.tanh(self.residual(traces))).clamp(0, 1)

    @staticmethod
    def statistics(complete: Tensor) -> Tensor:
        """Equation 5, in float32 because it sums over the whole frame."""
        wide = complete.float()
        mean = wide.mean((2, 3), keepdim=True)
        spread = ((wide - mean).square().mean((2, 3)) + 1e-8).sqrt()
        return torch.cat([mean.flatten(1), spread, wide.amax((2, 3))], 1).to(complete.dtype)

    def select(self, complete: Tensor) -> Tensor:
        """Equation 6."""
        prior = self.select_globally(self.statistics(complete))
        return torch.softmax(prior[:, :, None, None] + self.select_locally(complete), 1)

    def forward(self, traces: Tensor) -> tuple[Tensor, Tensor]:
        complete = self.calibrate(traces)
        return complete, self.summarise(self.select(complete) * complete)  # Equation 7.


def _evidence(families: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        _block(families * COUNT, width), _block(width, width), nn.Conv2d(width, width, 1)
    )


class Consensus(nn.Module):
    """EPDC: the summaries only route; the complete traces are the evidence."""

    def __init__(self, families: int, width: int, summary_width: int) -> None:
        super().__init__()
        self.relevance = nn.Conv2d(width, families, 3, padding=1)
        self.responses = nn.ModuleList(
            nn.Conv2d(summary_width, 1, 3, padding=1) for _ in range(families)
        )
        self.evidence = _evidence(families, width)
        self.gate = nn.Sequential(
            _block(2 * width, summary_width), nn.Conv2d(summary_width, width, 1), nn.Sigmoid()
        )
        self.gain = nn.Parameter(torch.ones(1))

    def route(self, relation: Tensor, summaries: Sequence[Tensor]) -> Tensor:
        """Equation 8."""
        responses = [score(s) for score, s in zip(self.responses, summaries, strict=True)]
        return torch.softmax(self.relevance(relation) + torch.cat(responses, 1), 1)

    def forward(
        self, relation: Tensor, traces: Sequence[Tensor], summaries: Sequence[Tensor]
    ) -> Tensor:
        routing = len(traces) * self.route(relation, summaries)
        routed = [routing[:, e : e + 1] * complete for e, complete in enumerate(traces)]
        evidence = self.evidence(torch.cat(routed, 1))  # Equation 9.
        gate = self.gate(torch.cat([relation, evidence], 1))  # Equation 11.
        return relation + self.gain * gate * evidence  # Equation 10.


class PlainConsensus(nn.Module):
    """The ablations of EPDC: the summaries are concatenated with R, or added to it."""

    def __init__(self, families: int, width: int, summary_width: int, add: bool) -> None:
        super().__init__()
        self.add = add
        self.project = nn.Conv2d(
            summary_width if add else width + families * summary_width, width, 1
        )

    def forward(
        self, relation: Tensor, traces: Sequence[Tensor], summaries: Sequence[Tensor]
    ) -> Tensor:
        if self.add:
            return relation + self.project(torch.stack(list(summaries)).sum(0))
        return self.project(torch.cat([relation, *summaries], 1))


class RiskDecoder(nn.Module):
    """RRD: a U-Net down to 1/8 of the frame, which gives the trust K of every pixel."""

    def __init__(self, width: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        widths = [width * (2 + level) // 2 for level in range((8 // scale).bit_length())]
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(_block(fine, coarse, stride=2) for fine, coarse in steps)
        self.bottom = nn.ModuleList(_block(widths[-1], widths[-1], dilation=d) for d in (1, 2))
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in reversed(steps))
        self.merge = nn.ModuleList(_block(fine, fine) for fine, _ in reversed(steps))
        self.out = nn.Conv2d(width, scale * scale, 1)
        nn.init.normal_(self.out.weight, std=0.01 / _SCORE_GAIN)
        assert self.out.bias is not None
        nn.init.constant_(self.out.bias, _START_SCORE)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(features)
            features = down(features)
        for block in self.bottom:
            features = features + block(features)
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(skips.pop() + F.interpolate(up(features), scale_factor=2.0))
        # A field that overshoots to all 0 or all 1 early in training must find its way back. So
        # the features have a fixed length, and the sigmoid's tails fall off only as a square.
        wide = features.float()
        unit = wide * (_SCORE_GAIN * (wide.square().mean(1, keepdim=True) + 1e-4).rsqrt())
        score = self.out(unit.to(features.dtype)).float()
        trust = 0.5 + 0.5 * score / (1 + score * score).sqrt()
        return F.pixel_shuffle(trust, self.scale)
