import sys
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.scans import plain_scan, scan_inputs

from ofr_sdk.training.networks.layers import scan


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 2), st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 500, 2**18]))
def test_equals_the_plain_recurrence_however_it_is_chunked(batch, height, width, budget):
    inputs = scan_inputs(batch, height, width)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(scan.CHUNK_ELEMENTS, "cpu", budget)
        torch.testing.assert_close(scan.selective_scan(*inputs), plain_scan(*inputs))


def test_gradients_cross_chunks(monkeypatch):
    monkeypatch.setitem(scan.CHUNK_ELEMENTS, "cpu", 1)
    inputs = [tensor.requires_grad_() for tensor in scan_inputs(2, 5, 7, channels=2)]
    assert torch.autograd.gradcheck(scan.selective_scan, inputs, fast_mode=True)
    weights = torch.randn_like(inputs[0])
    found, expected = (
        torch.autograd.grad(function(*inputs), inputs, weights)
        for function in (scan.selective_scan, plain_scan)
    )
    torch.testing.assert_close(found, expected)


def test_decays_that_underflow_do_no_harm():
    inputs = scan_inputs(1, 8, 8)
    inputs[4] *= 1000
    found = scan.selective_scan(*(tensor.float() for tensor in inputs))
    torch.testing.assert_close(found.double(), plain_scan(*inputs), atol=1e-4, rtol=1e-4)


def test_training_never_stores_all_the_states():
    height, width, channels, states = 32, 32, 32, 16
    inputs = [t.requires_grad_() for t in scan_inputs(1, height, width, channels, states)]
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()), lambda _: None
    ):
        scan.selective_scan(*inputs)
    assert 0 < sum(sizes) < height * width * 4 * channels * states / 2


def test_state_stays_float32_under_autocast():
    u, projections, *weights = (tensor.float() for tensor in scan_inputs(1, 12, 12))
    u, projections = u.bfloat16(), projections.bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        found = scan.selective_scan(u, projections, *weights)
    assert found.equal(scan.selective_scan(u.float(), projections.float(), *weights).bfloat16())


def test_mamba_ssm_is_given_its_documented_layout(monkeypatch):
    """Against a stand-in for its CUDA kernel: u, Δ (N, D, L); A (D, S); B, C (N, groups, S, L)."""

    def selective_scan_fn(u, delta, a, b, c):
        b, c = (t.repeat_interleave(u.shape[1] // t.shape[1], 1) for t in (b, c))
        state, outputs = 0, []
        for t in range(u.shape[2]):
            step = delta[..., t, None]
            state = (step * a).exp() * state + step * u[..., t, None] * b[..., t]
            outputs.append((state * c[..., t]).sum(2))
        return torch.stack(outputs, 2)

    stand_in = SimpleNamespace(selective_scan_fn=selective_scan_fn)
    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", stand_in)
    monkeypatch.setattr(scan._ChunkedScan, "apply", scan._fused_scan)
    inputs = scan_inputs(2, 3, 5)
    torch.testing.assert_close(scan.selective_scan(*inputs), plain_scan(*inputs))
