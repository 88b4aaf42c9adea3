"""L1 distance between VGG features."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path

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

        if name.partition(".")[0] not in ("vgg11", "vgg13", "vgg16", "vgg19"):
            raise SettingError(f"perceptual network {name!r} is not one of timm's plain VGGs")
        # The classifier is 500 MB that is never used, so it is never allocated.
        with torch.device("meta"):
            model = timm.create_model(name)
        features = model.get_submodule("features").to_empty(device="cpu")
        assert isinstance(features, nn.Sequential)
        _load(features, str(weights or _download(name)))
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
    from timm.models import get_pretrained_cfg

    try:
        published = get_pretrained_cfg(name)
        return hf_hub_download(published.hf_hub_id, "model.safetensors")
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
