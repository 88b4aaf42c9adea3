"""The compact MgfrOFR: the engine for viewing copies, which also undoes blur and compression."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.strengths import Strengths
from ofr_sdk.training.networks.compact import Compact
from ofr_sdk.training.networks.layers.cells import (
    LIGHT,
    PIXELS,
    Detail,
    Residual,
    conv,
    convolved_exactly,
    resized,
)
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.recurrent.backbones import ScanBlock
from ofr_sdk.training.networks.recurrent.dart import DartConfig
from ofr_sdk.training.networks.recurrent.encoder import Encoder
from ofr_sdk.training.networks.recurrent.head import Head, sized
from ofr_sdk.training.networks.recurrent.step import STATE, Step

_BANDS = 5  # the differences by which a picture's spectrum is measured
_RADIUS = 1.2  # of the unsharp mask, in pixels
_LOUD = 100  # a gain that keeps faint energies within the range of float16
_QUIET = 1e-7  # energy that is far below 8-bit rounding


@dataclass(frozen=True)
class MgfrofrConfig(DartConfig):
    """The sizes of a compact MgfrOFR. The defaults are those that ship."""

    sharpener_width: int = 48
    recalibrate: bool = True
    """Whether MGFE's description of the frame steers the sharpener. Off, it is the ablation."""


class Spectrum(nn.Module):
    """How fast the whole frame's detail falls off towards the finest: (N, 5, 1, 1) log ratios."""

    kernels: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Differences of the first to the third order, across and down each cell.
        orders = torch.tensor([[-1, 0, 0, 1], [1, -1, -1, 1], [-1, 3, -3, 1]]) / 4
        even = torch.full((4,), 0.25)
        kernels = torch.cat([orders[:, None] * even[:, None], orders[:, :, None] * even])
        self.register_buffer("kernels", _LOUD * kernels.reshape(6, PIXELS, 1, 1), persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        with torch.autocast(cells.device.type, enabled=False):
            responses = F.conv2d(cells, self.kernels)
            energy = (responses.square().mean((2, 3), keepdim=True) + _LOUD**2 * _QUIET).log()
        across, down = energy.chunk(2, 1)
        slopes = [3 * (side[:, 1:] - side[:, :-1]) for side in (across, down)]
        return torch.cat([*slopes, across[:, :1] / 3], 1)


class Sharpener(nn.Module):
    """Gives a repaired picture back its detail, by as much as the whole frame looks soft.

    Its output is filters of the picture times gains, so it can strengthen what is there, and can
    draw nothing where there is nothing. One filter is an unsharp mask, and the others are learnt.
    """

    unsharp: Tensor

    def __init__(self, features: int, width: int, recalibrate: bool) -> None:
        super().__init__()
        self.recalibrate = recalibrate
        self.detail = Detail(width)
        self.look = conv(2 * width, width, 1)
        self.features = conv(features, width, 1)
        self.measure = Spectrum()
        self.spectrum = conv(_BANDS, width, 1)
        self.mgfe = MGFE(width, depth=1)
        self.context = conv(width, width, 1)
        self.blocks = nn.Sequential(Residual(width, LIGHT), Residual(width, LIGHT))
        self.gains = conv(width, width, 1)
        self.amount = conv(width, PIXELS, 1, zero=True)
        self.register_buffer("unsharp", _unsharp(), persistent=False)
        self.synthesis = conv(width, PIXELS, 3, zero=True)

    def forward(self, features: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The sharpened cells, and MGFE's descriptors."""
        detail = self.detail(cells)
        x = (sized(self.look, detail) + self.features(features)).relu()
        coarse = resized(x, 1 / 2)
        steered, descriptors = self.mgfe(coarse + self.spectrum(self.measure(cells).to(x.dtype)))
        x = self.blocks(x + resized(self.context(steered if self.recalibrate else coarse), 2))
        sharper = 0.1 * self.synthesis(detail * self.gains(x).sigmoid())
        edges = convolved_exactly(F.pad(cells, (1, 1, 1, 1), mode="replicate"), self.unsharp)
        return cells + (sharper + self.amount(x) * edges).to(cells.dtype), descriptors


def _unsharp() -> Tensor:
    """The kernel that gives each pixel of a cell its difference from a Gaussian blur."""
    distance = torch.arange(3.0 * CELL) - torch.arange(CELL, 2.0 * CELL)[:, None]
    blur, point = (-0.5 * (distance / _RADIUS) ** 2).softmax(1), (distance == 0).float()
    kernels = torch.einsum("ay,bx->abyx", point, point) - torch.einsum("ay,bx->abyx", blur, blur)
    return F.pixel_unshuffle(kernels.reshape(PIXELS, 1, 3 * CELL, 3 * CELL), CELL)


class SharpeningHead(Head):
    """The recurrent head, followed by the sharpener."""

    def __init__(self, config: MgfrofrConfig) -> None:
        super().__init__(*config.head, LIGHT)
        self.sharpener = Sharpener(config.head_width, config.sharpener_width, config.recalibrate)

    def _result(self, x: Tensor, picture: Tensor) -> dict[str, Tensor]:
        sharp, descriptors = self.sharpener(x, picture)
        return super()._result(x, sharp) | {"descriptors": descriptors}


class Mgfrofr(Compact):
    """DART's frame of encoder, steps and head, with a selective scan in each step."""

    model = design = "mgfrofr"
    state = STATE

    def __init__(self, config: MgfrofrConfig) -> None:
        super().__init__()
        self.config, self.traits = config, replace(config.traits(Strengths()), sharpens=True)
        self.encoder = Encoder(config.width, LIGHT)
        self.forward_step, self.backward_step = (
            Step(config.width, LIGHT, ScanBlock(config.width, LIGHT, 1, MGFE(16, depth=1)))
            for _ in range(2)
        )
        self.head = SharpeningHead(config)
