"""Small stand-ins for what a training run reads."""

from pathlib import Path

import av
import cv2
import numpy as np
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


def panning(count=6, height=72, width=80, seed=0):
    """A textured uint8 RGB clip that moves one pixel a frame."""
    rng = np.random.default_rng(seed)
    knots = rng.uniform(40, 215, (height // 8, (width + count) // 8, 3))
    scene = cv2.resize(knots, (width + count, height), interpolation=cv2.INTER_CUBIC)
    return np.stack([scene[:, t : t + width] for t in range(count)]).clip(0, 255).astype(np.uint8)


def write_frames(folder, frames, pattern="{:08d}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        stored = frame[..., ::-1] if frame.ndim == 3 else frame
        cv2.imencode(Path(pattern).suffix, stored)[1].tofile(folder / pattern.format(index))
    return folder


def write_video(path, frames, codec="ffv1", pixels="bgr0", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, options)
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], pixels
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path
