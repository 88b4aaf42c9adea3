"""The compact MgfrOFR's last stage, which gives a soft print its detail back."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.analysis.flow import CELL
from ofr_sdk.training.networks.layers.cells import (
    LIGHT,
    PIXELS,
    Detail,
    Residual,
    conv,
    convolved_exactly,
    evidence,
    mixed,
    resized,
    to_pixels,
)
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.recurrent.head import sized

_BANDS = 5  # the differences by which a picture's spectrum is measured
_VIEWS = 5  # of a frame: itself as given, the estimates from both directions, and both neighbours
_AVERAGER_WIDTH = 32
_RADIUS = 1.2  # of the unsharp mask, in pixels
_DIRT = 0.05  # what was removed is clipped to this, so that its spectrum is mostly the grain's
_PLAIN, _NOISE = 0.06, 0.02  # detail that is surely picture, and the most that it may lose
_LOUD = 100  # a gain that keeps faint energies within the range of float16
_QUIET = 1e-7  # energy that is far below 8-bit rounding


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


class Averager(nn.Module):
    """Blends a repaired frame with the other frames once more, for what sharpening needs.

    The repair keeps faint noise and the traces of compression, which sharpening would bring out.
    """

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.look = conv(features + _VIEWS * PIXELS, width, 1)
        self.spectrum = conv(2 * _BANDS, width, 1)
        self.block = Residual(width, LIGHT)
        self.weights = nn.ModuleList(conv(width, PIXELS, 1, zero=True) for _ in range(_VIEWS))

    def forward(
        self, features: Tensor, spectra: Tensor, views: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The change to the frame, and what was seen. Each of `views` is less that frame."""
        views = [evidence(view).to(features.dtype) for view in views]
        x = mixed(self.look, features, *(view.abs() for view in views)) + self.spectrum(spectra)
        x = self.block(x.relu())
        first, *rest = (layer(x) * view for layer, view in zip(self.weights, views, strict=True))
        return sum(rest, first) / 8, x


class Edges(nn.Module):
    """Steepens edges and clears ringing, in squares of 2x2 pixels, where cells are too coarse.

    No layer has a bias, so its change is in proportion to the contrast that is there.
    """

    def __init__(self, features: int, width: int) -> None:
        super().__init__()

        def layer(outputs: int = width) -> nn.Conv2d:
            return nn.Conv2d(width, outputs, 3, padding=1, bias=False)

        self.filters = nn.Parameter(torch.randn(width, 1, 6, 6) / 6)
        self.gains = nn.ModuleList(conv(features, width, 1, zero=True) for _ in range(2))
        self.blocks = nn.ModuleList(nn.Sequential(layer(), nn.ReLU(), layer()) for _ in range(2))
        self.synthesis = layer(4)
        nn.init.zeros_(self.synthesis.weight)

    def forward(self, features: Tensor, picture: Tensor) -> Tensor:
        """The change to a picture. `features` has a place for each of its cells."""
        filters = 6 * (self.filters - self.filters.mean((2, 3), keepdim=True))
        x = convolved_exactly(F.pad(picture, (2, 2, 2, 2), mode="replicate"), filters, stride=2)
        if torch.is_grad_enabled():  # as in `to_cells`
            x = x.contiguous(memory_format=torch.channels_last)
        for block, gain in zip(self.blocks, self.gains, strict=True):
            x = (x + block(x)) * resized(gain(features).sigmoid(), 2)
        return F.pixel_shuffle(0.3 * self.synthesis(x), 2)


class Sharpener(nn.Module):
    """Gives a repaired picture back its detail, by as much as the whole frame looks soft.

    `Averager` first calms the picture with the other frames. What is then added is filters of it
    times gains, so it can strengthen what is there, and can draw nothing where there is nothing.
    One filter is an unsharp mask, and the others are learnt. `Edges` then works on their result.
    """

    unsharp: Tensor

    def __init__(self, features: int, width: int, edges: int, recalibrate: bool) -> None:
        super().__init__()
        self.recalibrate = recalibrate
        self.averager = Averager(features, _AVERAGER_WIDTH)
        self.averaged = conv(_AVERAGER_WIDTH, width, 1, zero=True)
        self.detail = Detail(width)
        self.look = conv(2 * width, width, 1)
        self.features = conv(features, width, 1)
        self.measure = Spectrum()
        self.spectrum = conv(_BANDS, width, 1)
        self.grain = conv(_BANDS, width, 1, zero=True)
        self.mgfe = MGFE(width, depth=1)
        self.context = conv(width, width, 1)
        self.blocks = nn.Sequential(Residual(width, LIGHT), Residual(width, LIGHT))
        self.gains = conv(width, width, 1)
        self.amount = conv(width, PIXELS, 1, zero=True)
        self.register_buffer("unsharp", _unsharp(), persistent=False)
        self.synthesis = nn.Conv2d(width, PIXELS, 3, padding=1, bias=False)
        nn.init.zeros_(self.synthesis.weight)
        self.edges = Edges(width, edges)

    def forward(
        self, features: Tensor, cells: Tensor, removed: Tensor, *others: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The sharpened picture, in pixels, and MGFE's descriptors.

        `cells` is the repaired frame. `removed` and `others` are its other views, each less it.
        """
        # A soft scene has sharp grain, but a soft copy has not.
        scene, grain = (
            self.measure(p).to(features.dtype) for p in (cells, removed.clamp(-_DIRT, _DIRT))
        )
        change, seen = self.averager(features, torch.cat([scene, grain], 1), (removed, *others))
        calm = cells + change.to(cells.dtype)
        detail = self.detail(calm)
        x = (sized(self.look, detail) + self.features(features) + self.averaged(seen)).relu()
        coarse = resized(x, 1 / 2)
        steered, descriptors = self.mgfe(coarse + (self.spectrum(scene) + self.grain(grain)))
        x = self.blocks(x + resized(self.context(steered if self.recalibrate else coarse), 2))
        rims = convolved_exactly(F.pad(calm, (1, 1, 1, 1), mode="replicate"), self.unsharp)
        sharper = 0.1 * self.synthesis(detail * self.gains(x).sigmoid()) + self.amount(x) * rims
        given, coarsely = to_pixels(cells), to_pixels(change + sharper).to(cells.dtype)
        change = coarsely + self.edges(x, given + coarsely).to(cells.dtype)
        return given + _sparing(change, to_pixels(rims).to(cells.dtype)), descriptors


def _sparing(change: Tensor, detail: Tensor) -> Tensor:
    """The change, but no more of it against plain `detail` than noise could explain.

    Or a sharp, thin line would be smoothed away as a trace of a scratch, with no mask and no judge.
    """
    most, least = (_NOISE + 10 * (_PLAIN + side * detail).relu() for side in (1, -1))
    return torch.maximum(torch.minimum(change, most), -least)


def _unsharp() -> Tensor:
    """The kernel that gives each pixel of a cell its difference from a Gaussian blur."""
    distance = torch.arange(3.0 * CELL) - torch.arange(CELL, 2.0 * CELL)[:, None]
    blur, point = (-0.5 * (distance / _RADIUS) ** 2).softmax(1), (distance == 0).float()
    kernels = torch.einsum("ay,bx->abyx", point, point) - torch.einsum("ay,bx->abyx", blur, blur)
    return F.pixel_unshuffle(kernels.reshape(PIXELS, 1, 3 * CELL, 3 * CELL), CELL)
