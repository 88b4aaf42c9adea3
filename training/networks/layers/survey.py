"""The two-level block with which every compact design ends."""

from __future__ import annotations

from torch import Tensor, nn

from ofr_sdk.training.networks.layers.cells import Layers, Residual, conv, resized


class Survey(nn.Module):
    """Looks at features at their own size and at half of it, where large damage fits in view."""

    def __init__(self, width: int, context: int, blocks: int, layers: Layers) -> None:
        super().__init__()
        self.act = layers.act
        self.down = nn.Conv2d(width, context, 2, 2)
        self.far = nn.Sequential(*(Residual(context, layers) for _ in range(blocks)))
        self.up = conv(context, width, 1)
        self.merge = Residual(width, layers)

    def _survey(self, x: Tensor, recalled: Tensor | None = None) -> Tensor:
        far = self.down(x) if recalled is None else self.down(x) + recalled
        return self.merge(x + resized(self.up(self.far(self.act(far))), 2))
