"""ANCHOR as a judge of whole repairs: is this one damage, or real picture?

As in the paper, it sees the frame beside the restorer's proposal, and its answer is the field M of
X + M (Y - X). Here M is one number for each repair, and the evidence is that of
`ofr_sdk.analysis.patches`: five frames, and far more of the picture than the repair covers.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import torch
from torch import Tensor, nn

from ofr_sdk.analysis.patches import FACTS, FAR, NEAR, SIDE

LIMIT = 3.0
"""Patches are clipped to this many times their repair's contrast."""
# Channels of the far patch, from two frames before to two after.
_NEW, _REMOVED, _OFF_LEVEL = [2, 4, 7, 10], [3, 5, 8, 11], [6, 9]
_TRACES = 14
_REACH = 60.0  # pixels, over which another repair's say falls away


@dataclass(frozen=True)
class JudgeConfig:
    """The size of a judge, and how cautious it is."""

    width: int = 24
    hidden: int = 96
    caution: float = 0.0
    """Added to the log-odds that a repair is real picture. Above 0, more are taken back."""


class Judge(nn.Module):
    """Reads each repair's two patches, and then lets the repairs of a frame hear each other.

    One streak may be rain or a hair. Many alike, of which some are found again, are rain.
    """

    item_shapes: ClassVar = {
        "near": (NEAR, SIDE, SIDE),
        "far": (FAR, SIDE, SIDE),
        "facts": (FACTS,),
        "place": (2,),
    }

    def __init__(self, config: JudgeConfig) -> None:
        super().__init__()
        self.config, width, hidden = config, config.width, config.hidden
        self.near = nn.Sequential(_halving(NEAR, width), _halving(width, 32))
        self.far = nn.Sequential(_halving(FAR, width), _halving(width, 32))
        cells = 32 * (SIDE // 4) ** 2
        self.gather = _layer(2 * cells + 2 * 32 + hidden, hidden)
        self.facts = _layer(FACTS, hidden)
        self.motion = nn.Sequential(_layer(_TRACES, hidden), nn.Linear(hidden, hidden))
        self.alone = _layer(hidden, hidden)
        self.likeness = nn.Linear(hidden, 16)
        self.consensus = _layer(3 * hidden, hidden)
        self.odds = nn.Linear(hidden, 1)

    def forward(self, near: Tensor, far: Tensor, facts: Tensor, place: Tensor) -> dict[str, Tensor]:
        """`odds` (K,), for the repairs of one frame. `place` is each one's x and y in pixels."""
        return {"odds": self.weigh(near, far, facts, place) + self.config.caution}

    def weigh(self, near: Tensor, far: Tensor, facts: Tensor, place: Tensor) -> Tensor:
        """The log-odds as they are trained. Repairs that lie far enough apart do not meet."""
        maps = self.near(near.clamp(-LIMIT, LIMIT)), self.far(far.clamp(-LIMIT, LIMIT))
        seen = [*(m.flatten(1) for m in maps), *(m.amax((2, 3)) for m in maps), self.facts(facts)]
        x = self.gather(torch.cat(seen, 1)) + self.motion(_even_motion(far))
        x = x + self.alone(x)
        look = self.likeness(x)
        across, down = ((axis - axis.T).abs() for axis in (place / _REACH).chunk(2, 1))
        nearness = -(across + down)
        unlike = look.square().sum(1) - 2 * look @ look.T  # less what a softmax ignores
        alike, around = ((nearness / 3 - unlike).softmax(1) @ x, nearness.softmax(1) @ x)
        return self.odds(x + self.consensus(torch.cat([x, alike, around], 1)))[:, 0]


def _even_motion(far: Tensor) -> Tensor:
    """How well the repair is found again, an equal step behind and ahead, in 2 frames and in 4.

    Each trace is the best over all steps of the worst over those frames. A sample counts by how
    new it is there, by how much of it the restorer would remove, or by its likeness in brightness.
    """
    channels = far.flatten(2).split(1, 1)
    new, removed, off_level = ([channels[n] for n in each] for each in (_NEW, _REMOVED, _OFF_LEVEL))
    changed = [c.abs().clamp(max=1) for c in new]  # on another ground, contrast may be reversed
    alike = [c * (1 - 2 * off.abs()).relu() for c, off in zip(changed[1:3], off_level, strict=True)]
    new_twice, alike_twice = torch.minimum(*new[1:3]), torch.minimum(*alike)
    kept_twice = torch.maximum(*removed[1:3])
    traces = [new_twice, -kept_twice, alike_twice, reduce(torch.minimum, new[::3], new_twice)]
    traces += [-reduce(torch.maximum, removed[::3], kept_twice)]
    traces += [reduce(torch.minimum, changed[::3], alike_twice)]
    traces += [torch.minimum(new_twice, torch.maximum(*new[::3]))]
    stacked = torch.cat(traces, 1).clamp(0, 1)
    return 4 * torch.cat([stacked.amax(2), 4 * stacked.mean(2)], 1)


def _halving(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.ReLU())


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())
