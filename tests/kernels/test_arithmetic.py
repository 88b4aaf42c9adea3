"""The host build of the CUDA sources. It says nothing of speed, or of a real launch."""

import mmap

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import kernel_checks as checks

from ofr_sdk.export.live import kernels as torch_kernels
from ofr_sdk.plugins import kernels
from ofr_sdk.training.networks.layers.scan import selective_scan

pytestmark = pytest.mark.usefixtures("driver")
seeded = settings(
    max_examples=20,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize("dtype", checks.DTYPES, ids=str)
@pytest.mark.parametrize("case", checks.SCAN_CASES, ids=str)
def test_scan_matches_float64(case, dtype):
    checks.check_scan("cpu", *case, dtype)


def test_scan_holds_over_three_million_positions():
    checks.check_scan("cpu", *checks.SCAN_AT_2K, torch.float16)


@seeded
@given(st.tuples(st.integers(1, 2), *[st.integers(1, 40)] * 3), st.integers(0, 99))
def test_scan_at_any_size(shape, seed):
    checks.check_scan("cpu", shape, 2, 4, torch.float32, seed)


def test_scan_follows_the_equations_position_by_position():
    height, width, rank, states = 9, 11, 2, 4
    inputs = checks.scan_inputs((1, height, width, 3), rank, states, torch.float32)
    u, projections, weight, bias, rate, skip = (tensor.double().numpy() for tensor in inputs)
    by_rows = [(y, x) for y in range(height) for x in range(width)]
    by_columns = [(y, x) for x in range(width) for y in range(height)]
    expected = np.zeros_like(u)
    for k, order in enumerate([by_rows, by_columns, by_rows[::-1], by_columns[::-1]]):
        h = 0
        for y, x in order:
            delta, b, c = np.split(projections[0, y, x].reshape(4, -1)[k], [rank, rank + states])
            step = np.logaddexp(0, weight[k] @ delta + bias[k])[:, None]
            h = np.exp(step * rate[k]) * h + step * u[0, y, x, :, None] * b
            expected[0, y, x] += h @ c + skip[k] * u[0, y, x]
    found = torch_kernels.selective_scan(*inputs)
    checks.assert_close(found, torch.from_numpy(expected), torch.float32)


@pytest.mark.parametrize("bias", [-200.0, 200.0])
def test_scan_survives_steps_that_underflow_or_overflow_an_exponential(bias):
    inputs = checks.scan_inputs((1, 12, 17, 3), 2, 4, torch.float32)
    inputs[3] += bias
    expected = selective_scan(*(tensor.double() for tensor in inputs))
    checks.assert_close(torch_kernels.selective_scan(*inputs), expected, torch.float32)


@pytest.mark.parametrize("case", checks.SCAN_CASES, ids=str)
def test_scan_writes_only_its_workspace_and_result(case):
    shape, rank, states = case
    inputs = checks.scan_inputs(*case, torch.float32)
    sizes = inputs[0].numel(), kernels.scan_workspace(shape, states) // 4
    y, workspace = (torch.full((size + 2048,), torch.nan) for size in sizes)
    addresses = [tensor.data_ptr() for tensor in (*inputs, y[1024:])]
    kernels.selective_scan(addresses, workspace[1024:].data_ptr(), shape, False, rank, states, 0)
    assert y[1024:-1024].isfinite().all()
    for buffer in (y, workspace):
        assert buffer[:1024].isnan().all() and buffer[-1024:].isnan().all()


@pytest.mark.parametrize("dtype", checks.DTYPES, ids=str)
@pytest.mark.parametrize(("mode", "padding"), checks.SAMPLINGS)
def test_warp_matches_float64(mode, padding, dtype):
    for shape in checks.WARP_SHAPES:
        checks.check_warp("cpu", shape, mode, padding, dtype)


@seeded
@given(
    st.tuples(st.integers(1, 2), st.integers(1, 6), st.integers(2, 70), st.integers(2, 70)),
    st.sampled_from(checks.SAMPLINGS),
    st.integers(0, 99),
)
def test_warp_at_any_size(shape, sampling, seed):
    checks.check_warp("cpu", shape, *sampling, torch.float32, seed)


def test_nearest_sends_ties_to_even():
    image = torch.arange(1.0, 7.0).view(1, 1, 1, 6)
    flow = torch.tensor([0.5, 0.0]).view(1, 2, 1, 1)
    warped = torch_kernels.flow_warp(image, flow, "nearest", "zeros")
    assert warped.flatten().tolist() == [1, 3, 3, 5, 5, 0]


@pytest.mark.parametrize(("mode", "padding"), checks.SAMPLINGS)
def test_wild_flow_stays_in_bounds_and_a_nan_shows(mode, padding):
    image = torch.tensor([[[[1.0, 2.0, 3.0, 4.0]]]])
    flow = torch.zeros(1, 2, 1, 4)
    flow[0, 0, 0] = torch.tensor([1e30, -1e30, torch.nan, torch.inf])
    warped = torch_kernels.flow_warp(image, flow, mode, padding).flatten()
    assert warped[:2].tolist() == ([4, 1] if padding == "border" else [0, 0])
    assert warped[2:].isnan().all()


def test_half_precision_keeps_fractions_of_a_pixel_at_4k():
    image = (torch.arange(4096) % 2).half().view(1, 1, 1, -1)
    flow = torch.tensor([0.25, 0.0]).view(1, 2, 1, 1)
    warped = torch_kernels.flow_warp(image, flow, "bilinear", "border")
    assert warped.flatten()[4000:4002].tolist() == [0.25, 0.75]


def test_strided_and_misaligned_tensors_are_accepted():
    inputs = checks.scan_inputs((1, 6, 7, 4), 4, 16, torch.float16)
    expected = torch_kernels.selective_scan(*inputs)
    inputs[0] = inputs[0].permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
    inputs[1] = torch.cat([inputs[1].new_zeros(1), inputs[1].flatten()])[1:].view_as(inputs[1])
    assert torch.equal(torch_kernels.selective_scan(*inputs), expected)


@pytest.mark.parametrize("dtype", checks.DTYPES, ids=str)
@pytest.mark.parametrize("case", checks.NORM_CASES, ids=str)
def test_layer_norm_matches_float64(case, dtype):
    checks.check_norm("cpu", *case, dtype)


class TestIndicesPast32Bits:
    """Only the last sample of a huge batch is computed, in memory that is otherwise untouched."""

    BATCH = 60_000

    @pytest.fixture(autouse=True)
    def last_sample_only(self, driver):
        driver.first_z = self.BATCH - 1

    def reserved(self, size, dtype):
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
        return torch.frombuffer(mmap.mmap(-1, size * dtype.itemsize, flags), dtype=dtype)

    def batch(self, sample):
        batch = self.reserved(self.BATCH * sample.numel(), sample.dtype).view(-1, *sample.shape[1:])
        batch[-1] = sample[0]
        return batch

    def test_warp(self):
        image, flow = checks.warp_inputs((1, 8, 100, 100), torch.float16)
        tensors = [self.batch(tensor) for tensor in (image, flow, torch.zeros_like(image))]
        assert tensors[0].numel() > 2**32
        kernels.flow_warp(
            [t.data_ptr() for t in tensors], tensors[0].shape, True, "linear", "zeros", 0
        )
        expected = checks.warp_reference(image, flow, "bilinear", "zeros")
        checks.assert_close(tensors[2][-1:], expected, torch.float16)

    def test_scan(self):
        inputs = checks.scan_inputs((1, 32, 32, 76), 4, 16, torch.float16)
        u, projections, y = (self.batch(t) for t in (*inputs[:2], torch.zeros_like(inputs[0])))
        assert u.numel() > 2**32
        workspace = self.reserved(kernels.scan_workspace(u.shape, 16), torch.uint8)
        addresses = [tensor.data_ptr() for tensor in (u, projections, *inputs[2:], y)]
        kernels.selective_scan(addresses, workspace.data_ptr(), u.shape, True, 4, 16, 0)
        expected = selective_scan(*(tensor.double() for tensor in inputs))
        checks.assert_close(y[-1:], expected, torch.float16)
