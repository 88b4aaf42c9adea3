"""Stages that are not maps of the frame: host stages, and tensors of other ranks and types."""

import logging

import numpy as np
import torch
from torch import nn

from ofr_sdk import Engine
from ofr_sdk.backends import open_runner
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.export.exporter import export
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.training.networks.base import Network


class Judge(nn.Module):
    def __init__(self):
        super().__init__()
        self.item_shapes = {"patch": (2, 4, 4), "facts": (3,)}
        self.layer = nn.Linear(35, 1)

    def forward(self, patch, facts):
        return {"odds": self.layer(torch.cat([patch.flatten(1), facts], 1))[:, 0]}


class Odd(Network):
    model, design, size, config, traits = "dart", "odd", "compact", None, Traits(masks=False)

    def __init__(self):
        super().__init__()
        self.conv, self.judge, self.state = nn.Conv2d(1, 4, 1), Judge(), {}

    def own_stages(self):
        return {"encode": self.encode, "fuse": self.fuse}

    def host_stages(self):
        return {"judge": self.judge}

    def encode(self, frame):
        rows = self.conv(frame).mean((0, 3))
        return {"rows": rows.flatten(), "level": (frame.mean() * 4).to(torch.int32).view(1)}

    def fuse(self, frame, rows, level):
        return {"picture": frame + rows.view(4, -1, 1).mean(0) + level.float()}


def test_they_are_exported_stored_and_run_with_the_callers_logging_kept(tmp_path, caplog):
    torch.manual_seed(0)
    network = Odd()
    with caplog.at_level(logging.ERROR):
        logging.disable(logging.INFO)
        export(network, fp16=True).save(tmp_path / "odd.ofr")
        assert (logging.root.level, logging.root.manager.disable) == (logging.ERROR, logging.INFO)
    engine = Engine.load(tmp_path / "odd.ofr")
    outputs = engine.manifest.stages["encode"].outputs
    assert list(map(str, outputs.values())) == ["float32 (4*H)", "int32 (1)"]
    assert str(engine.manifest.host_stages["judge"].outputs["odds"]) == "float32 (K)"
    given = {"patch": np.ones((7, 2, 4, 4), np.float32), "facts": np.ones((7, 3), np.float32)}
    expected = network.judge(*map(torch.from_numpy, given.values()))["odds"].detach()
    for runner in (open_runner(each, "cpu") for each in (engine, TorchEngine(network))):
        np.testing.assert_allclose(runner.host_stage("judge")(given)["odds"], expected, atol=1e-6)
        assert runner.host_stage("another") is None
