"""One suite for every back end. The GPU ones run on the stand-in, and on a GPU if there is one."""

import pytest
from support.conformance import CHECKS
from support.seeded_networks import seeded
from support.stand_in_torch import stand_in_torch

from ofr_sdk.backends import GPU_BACKENDS, open_runner
from ofr_sdk.backends.requirements import has_driver
from ofr_sdk.errors import BackendError
from ofr_sdk.export.torch_runner import TorchEngine

pytestmark = pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)


@pytest.fixture(scope="module")
def torch_engine():
    return TorchEngine(seeded("mgfrofr", "compact"), fp16=False)


def test_cpu(engine, check):
    check(open_runner(engine, "cpu"))


def test_torch_on_the_cpu(torch_engine, check):
    check(open_runner(torch_engine, "cpu"))


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_on_the_stand_in(engine, libraries, backend, check):
    runner = open_runner(engine, backend)
    assert runner.name == backend
    check(runner)


def test_torch_on_the_stand_in(torch_engine, driver, check):
    with stand_in_torch(driver):
        check(open_runner(torch_engine, "cuda"))
    assert {name for _, name, _ in driver.launches} >= {"flow_warp", "scan_output"}


if has_driver():

    @pytest.mark.parametrize("backend", GPU_BACKENDS)
    def test_on_this_gpu(engine, backend, check):
        try:
            runner = open_runner(engine, backend)
        except BackendError as error:
            pytest.skip(str(error))
        check(runner)
