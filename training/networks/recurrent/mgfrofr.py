"""The compact MgfrOFR: the engine for viewing copies, which also undoes blur and compression."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ofr_sdk.strengths import Strengths
from ofr_sdk.training.networks.compact import Compact
from ofr_sdk.training.networks.layers.cells import LIGHT, PIXELS, Detail, Residual, conv, resized
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.recurrent.backbones import ScanBlock
from ofr_sdk.training.networks.recurrent.dart import DartConfig
from ofr_sdk.training.networks.recurrent.encoder import Encoder
from ofr_sdk.training.networks.recurrent.head import Head, sized
from ofr_sdk.training.networks.recurrent.step import STATE, Step

_BANDS = 5  # the differences by which a picture's spectrum is measured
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
            responses = nn.functional.conv2d(cells, self.kernels)
            energy = (responses.square().mean((2, 3), keepdim=True) + _LOUD**2 * _QUIET).log()
        across, down = energy.chunk(2, 1)
        slopes = [side[:, 1:] - side[:, :-1] + 1 for side in (across, down)]
        return torch.cat([*slopes, across[:, :1] / 3], 1)


class Sharpener(nn.Module):
    """Gives a repaired picture back its detail, by as much as the whole frame looks soft.

    Its output is filters of the picture times gains, so it can strengthen what is there, and can
    draw nothing where there is nothing.
    """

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
        self.synthesis = conv(width, PIXELS, 3, zero=True)

    def forward(self, features: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The sharpened cells, and MGFE's descriptors."""
        detail = self.detail(cells)
        x = (sized(self.look, detail) + self.features(features)).relu()
        coarse = resized(x, 1 / 2)
        steered, descriptors = self.mgfe(coarse + self.spectrum(self.measure(cells).to(x.dtype)))
        x = self.blocks(x + resized(self.context(steered if self.recalibrate else coarse), 2))
        sharper = self.synthesis(detail * (1 + self.gains(x)).relu())
        return cells + 0.1 * sharper.to(cells.dtype), descriptors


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
