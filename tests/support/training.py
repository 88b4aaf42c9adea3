"""Small stand-ins for what a training run reads."""

import timm
import torch
from safetensors.torch import save_file


def random_vgg(path):
    """Save seeded VGG-19 features as timm stores them, and return the layers."""
    torch.manual_seed(0)
    with torch.device("meta"):
        features = timm.create_model("vgg19").features
    features.to_empty(device="cpu")
    for layer in features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_uniform_(layer.weight)
            torch.nn.init.zeros_(layer.bias)
    save_file({f"features.{key}": value for key, value in features.state_dict().items()}, path)
    return features
