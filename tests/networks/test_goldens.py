"""The torch networks against the authors' own code, on seeded random weights."""

import numpy as np
import pytest
import torch
from support.reference import assert_golden, golden, golden_clip, load_network, write_checkpoint

from ofr_sdk.engine import graph_motion, recurrence
from ofr_sdk.export.timing.baseline import plain_flow
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig
from ofr_sdk.training.weights.authors import load_raft


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def close(found, expected):
    np.testing.assert_allclose(found.numpy().reshape(expected.shape), expected, atol=2e-4, rtol=0)


def test_raft_with_and_without_its_shortcuts(tmp_path):
    network, gold = Paper(PaperConfig.of("rtn")), golden("raft")
    load_raft(network, write_checkpoint("raft", tmp_path))
    target, source = golden_clip("rtn")[0, :2].split(1)
    described = [graph_motion.describe(network, frame) for frame in (source, target)]
    close(described[0]["matching"][0, ::16], gold["features"])
    close(graph_motion.flow(network, *described, 24), gold["flow"])
    close(plain_flow(network.raft, source, target, 24), gold["flow"])


@pytest.mark.parametrize("name", ["rtn", "dart", "mgfrofr"])
def test_model(name, tmp_path):
    network, gold = load_network(name, tmp_path), golden(name)
    clip = network.neighbourhoods(golden_clip(name))
    close(torch.cat([t["flow_previous"] for t in clip[1:]])[..., ::3, ::3], gold["flow_forward"])
    close(torch.cat([t["flow_next"] for t in clip[:-1]])[..., ::3, ::3], gold["flow_backward"])
    results, forward, backward = recurrence.unroll(network, clip)
    close(backward[3]["gate_logits"].sigmoid()[..., ::3, ::3], gold["step0_mask"])
    close(backward[2]["gate"][..., ::3, ::3], gold["step1_mask"])
    assert_golden(name, torch.cat([result["picture"] for result in results]))
    if name == "mgfrofr":
        passes = [torch.cat([state["descriptors"] for state in s]) for s in (forward, backward)]
        close(sum(passes) / 2, gold["descriptors"])


@pytest.mark.slow
def test_max_fusion(tmp_path):
    network = load_network("mgfrofr", tmp_path, "max")
    results, _, _ = recurrence.unroll(network, network.neighbourhoods(golden_clip("mgfrofr")))
    pictures = torch.cat([result["picture"] for result in results])
    assert_golden("mgfrofr", pictures[..., ::3, ::3], "output_max_fusion")
