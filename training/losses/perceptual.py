"""L1 distance between VGG features."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.errors import SettingError

WEIGHTS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1.0)
"""Of relu1_1 to relu5_1."""


class Perceptual(nn.Module):
    """Takes (N, 1 or 3, H, W) in [-1, 1]. As in the authors' code, it is not normalised."""

    def __init__(self, features: nn.Sequential) -> None:
        super().__init__()
        layers = list(features)
        starts = [0] + [i + 1 for i, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        # Each stage opens with a convolution and its ReLU.
        taps = [0] + [start + 2 for start in starts[: len(WEIGHTS)]]
        self.slices = nn.ModuleList(nn.Sequential(*layers[a:b]) for a, b in pairwise(taps))
        self.requires_grad_(False).eval()

    @classmethod
    def from_timm(cls, name: str, weights: Path | None = None) -> Perceptual:
        """A timm VGG with its published weights, or with those in the file `weights`."""
        import timm

        # The classifier is 500 MB that is never used, so it is never allocated.
        with torch.device("meta"):
            model: Any = timm.create_model(name)
        features = model.features.to_empty(device="cpu")
        _load(features, str(weights or _download(model.pretrained_cfg["hf_hub_id"])))
        return cls(features)

    def forward(self, picture: Tensor, truth: Tensor) -> Tensor:
        picture, truth = picture.expand(-1, 3, -1, -1), truth.detach().expand(-1, 3, -1, -1)
        total = picture.new_zeros((), dtype=torch.float32)
        for weight, layers in zip(WEIGHTS, self.slices, strict=True):
            picture, truth = layers(picture), layers(truth)
            total = total + weight * F.l1_loss(picture.float(), truth.float())
        return total


def _download(name: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(name, "model.safetensors")
    except Exception as error:
        raise SettingError(
            f"cannot fetch the weights of {name} ({str(error).splitlines()[0]}); "
            "name a file of them with --vgg-weights"
        ) from error


def _load(features: nn.Sequential, path: str) -> None:
    from timm.models import load_state_dict

    try:
        stored = load_state_dict(path, weights_only=True)
        features.load_state_dict({key: stored[f"features.{key}"] for key in features.state_dict()})
    except Exception as error:
        raise SettingError(f"{path}: not the weights of this VGG: {error!r}") from error
