import pytest
import torch

from ofr_sdk.engine import recurrence
from ofr_sdk.errors import SettingError
from ofr_sdk.training.networks.layers.mgfe import MGFE
from ofr_sdk.training.networks.paper.network import Paper, PaperConfig


def restore(network, frames, flow):
    first, second = frames
    clip = [
        recurrence.neighbourhood(first, None, (second, flow)),
        recurrence.neighbourhood(second, (first, -flow), None),
    ]
    return recurrence.unroll(network, clip)[0][0]["picture"]


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("mgfrofr", {"tokens": 5, "branches": 4, "fusion": "max", "aggregation": "max"}),
        ("mgfrofr", {"recalibrate": False}),
        ("dart", {"conditioning": False, "mask_feedback": False}),
        ("dart", {"gate": "two-layer"}),
    ],
)
def test_clips_of_a_batch_do_not_mix(model, changes):
    torch.manual_seed(0)
    network = Paper(PaperConfig.of(model, width=8, groups=1, **changes)).eval()
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    frames, flow = torch.rand(2, 2, 3, 32, 16), torch.randn(2, 2, 32, 16)
    with torch.no_grad():
        together = restore(network, frames, flow)
        torch.testing.assert_close(together[1:], restore(network, frames[:, 1:], flow[1:]))


def test_raft_stays_frozen_in_training():
    network = Paper(PaperConfig.of("rtn")).train()
    assert not any(module.training for module in network.raft.modules())
    assert not any(parameter.requires_grad for parameter in network.raft.parameters())


def test_a_short_group_of_tokens_is_filled_with_the_last():
    mgfe = MGFE(1, tokens=3)
    mgfe.restoration_tokens.data = torch.tensor([1.0, 2.0, 6.0]).view(1, 3, 1)
    assert mgfe._fused(2, 2).flatten().tolist() == [1.5, 6.0]
    assert mgfe._fused(1, 4).item() == 3.75


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("dart", {"widht": 8}, "widht"),
        ("unet", {}, "model is 'unet'"),
        ("dart", {"tile": 200}, "multiple of 16 and at least 256"),
        ("dart", {"tile": 256, "flow_scale": 2}, "at least 512"),
        ("dart", {"flow_iterations": 0}, "at least 1"),
        ("mgfrofr", {"conditioning": True}, "Swin"),
        ("mgfrofr", {"fusion": "mean"}, "fusion is 'mean'"),
    ],
)
def test_bad_settings_are_named(model, changes, message):
    with pytest.raises(SettingError, match=message):
        Paper(PaperConfig.of(model, **changes))
