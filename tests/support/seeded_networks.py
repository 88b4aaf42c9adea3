"""Networks with seeded random weights, for tests of speed and agreement. They restore nothing."""

import torch

from ofr_sdk.training.networks.designs import COMPACT
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig

TINY = {"width": 16, "groups": 1, "depth": 2, "flow_iterations": 2}


def seeded(model, size, **changes):
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        if size == "compact":
            design = COMPACT[model]
            network = design.network(design.config(**changes))
        else:
            network = Paper(PaperConfig.of(model, **changes))
        for parameter in network.parameters():
            if not parameter.any():  # a layer that starts at zero would hide all that feeds it
                parameter.normal_(std=0.03)
    return network.eval()


def with_coarse_flow(model, **changes):
    """At paper size, with flow at half size. All have one RAFT, so that its graphs are shared."""
    network = seeded(model, "paper", flow_scale=2, **changes)
    network.raft = seeded("rtn", "paper", flow_scale=2, **TINY).raft
    return network
