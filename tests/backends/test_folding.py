import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from ofr_sdk.export.live.folding import ConstantFolding


@pytest.fixture
def layer():
    return torch.nn.Linear(4, 4).requires_grad_(False)


def test_work_on_weights_runs_once_and_work_on_inputs_every_time(layer):
    def stage(x):
        return x @ (layer.weight.T @ layer.weight + torch.arange(4))

    folding, x, products = ConstantFolding(layer), torch.empty(4, 4), []
    for _ in range(3):
        x.normal_()
        with FlopCounterMode(display=False) as counter, folding:
            found = stage(x)
        assert torch.equal(found, stage(x))
        products.append(counter.get_total_flops() // (2 * 4**3))
    assert products == [2, 1, 1]


def test_views_of_one_weight_are_told_apart(layer):
    views = [layer.weight, layer.weight.T, layer.weight[:2], layer.weight[2:]]
    with ConstantFolding(layer):
        found = [-view for view in views]
    assert all(torch.equal(negated, -view) for negated, view in zip(found, views, strict=True))


def test_a_constant_cannot_be_overwritten(layer):
    x = torch.ones(4)
    with ConstantFolding(layer), pytest.raises(NotImplementedError, match="add_"):
        torch.zeros(4).add_(x)
