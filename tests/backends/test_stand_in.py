"""The stand-in has to catch the mistakes that it is there for."""

import numpy as np
import pytest
from cuda.bindings import driver as cu
from support.stand_in_libraries import RuntimeConfig

from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.memory import DeviceMemory
from ofr_sdk.backends.requirements import has_driver
from ofr_sdk.plugins.driver import CudaError, call


@pytest.mark.parametrize("omitted", ["cuStreamWaitEvent", "cuEventSynchronize"])
def test_a_missing_wait_gives_a_wrong_result(driver, omitted):
    context = Context(0)
    setattr(driver, omitted, lambda *arguments: None)
    with context.current():
        memory = DeviceMemory(context)
        assert np.isnan(memory.download(memory.upload(np.ones(4, np.float32)))).all()


def test_a_call_needs_a_context(driver):
    with pytest.raises(CudaError, match="cuMemAlloc failed with CUDA_ERROR_INVALID_CONTEXT"):
        call("cuMemAlloc", 4)


if not has_driver():

    def test_the_real_binding_rejects_a_wrong_argument(driver):
        with pytest.raises(TypeError):
            cu.cuMemAlloc("four")


def test_an_attribute_that_tensorrt_lacks_cannot_be_set():
    with pytest.raises(AssertionError, match="graph_strategy"):
        RuntimeConfig().graph_strategy = None
