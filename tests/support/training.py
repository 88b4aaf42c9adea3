"""Small stand-ins for what a training run reads."""

import json
from pathlib import Path

import av
import cv2
import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file

from ofr_sdk.cli import main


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
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames[0].shape[:2], pixels
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


TINY_NETWORKS = {
    "compact": "network.width=8 network.context_width=8 network.context_blocks=1",
    "paper": "network.features=4 network.width=32 network.groups=1 network.depth=1 "
    "network.states=2 network.flow_iterations=1",
}
TINY_BATCHES = {
    "compact": "batch.clips=2 batch.frames=3 batch.height=32 batch.width=32 finish.clips=1 "
    "finish.frames=4 finish.height=40 finish.width=32 pool.region=[4,48,48] pool.regions=3 "
    "pool.steps_per_region=2 optimiser.warm_up=0",
    "paper": "batch.frames=3 batch.height=128 batch.width=128 loss.discriminator=[4,4]",
}


def tiny(recipe, *changes):
    """Settings that shrink a shipped recipe to a few quick steps."""
    size = "paper" if recipe.endswith("paper") else "compact"
    usual = "steps=3 run.log_every=1 run.validation_clips=2 run.device=cpu"
    return [*f"{usual} {TINY_NETWORKS[size]} {TINY_BATCHES[size]}".split(), *changes]


def train_arguments(recipe, data, folder, *options, changes=()):
    paths = map(str, ["--data", data, "-o", folder, *options])
    return ["train", recipe, *paths, "--set", *tiny(recipe, *changes)]


def run_training(*arguments, **options):
    """Run `ofr train` on a shrunken recipe, and return the model's tensors."""
    assert main(train_arguments(*arguments, **options)) == 0
    return load_file(arguments[2] / "model.safetensors")


def logged(folder, name):
    rows = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return {row["step"]: row[name] for row in rows if name in row}


def differing(first, second):
    return {key for key in first if key not in second or not torch.equal(first[key], second[key])}
