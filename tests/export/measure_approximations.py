"""Print how far each approximation moves a paper-size network's output from the exact one.

    PYTHONPATH=tests python tests/export/measure_approximations.py [CHECKPOINT [RAFT FUSION]]

Without a checkpoint it takes DART and MgfrOFR with the goldens' seeded weights.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage.data
from support.reference import load_network

from ofr_sdk import Restorer
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.training import checkpoint
from ofr_sdk.training.networks.paper.network import Paper

OPTIONS = [{"flow_iterations": 12}, {"flow_iterations": 6}, {"flow_scale": 2}, {"tile": 256}]


def restore(network, **settings):
    changed = Paper(replace(network.config, **settings))
    changed.load_state_dict(network.state_dict())
    scene = skimage.data.astronaut().astype(np.float32) / 255
    frames = [scene[t : t + 256, 3 * t : 3 * t + 320] for t in range(2)]
    return np.stack(list(Restorer(TorchEngine(changed, False), as_published=True).process(frames)))


def measure(network):
    exact = restore(network)
    for settings in OPTIONS:
        decibels = -10 * np.log10(np.mean(np.square(restore(network, **settings) - exact)))
        print(f"{network.model} {settings}: {decibels:.1f} dB", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(checkpoint.load(*sys.argv[1:]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            for name in ("dart", "mgfrofr"):
                measure(load_network(name, Path(folder)))
