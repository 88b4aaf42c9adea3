"""Buffers, streams and contexts, on the stand-in."""

import gc
import threading
from dataclasses import replace

import numpy as np
import pytest
from support.conformance import SIZE, film, restore
from support.stand_in_driver import PRIMARY

from ofr_sdk.backends import GPU_BACKENDS, open_runner
from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.memory import UPLOADS_IN_FLIGHT, DeviceMemory
from ofr_sdk.engine import Engine
from ofr_sdk.engine.manifest import TensorSpec
from ofr_sdk.errors import BackendError, EngineError
from ofr_sdk.plugins.driver import call

pytestmark = pytest.mark.usefixtures("libraries")
CALLERS_CONTEXT = 0x9000


@pytest.fixture
def memory():
    context = Context(0)
    with context.current():
        yield DeviceMemory(context)


@pytest.fixture
def runner(engine):
    runner = open_runner(engine, "tensorrt")
    runner.prepare(*SIZE)
    return runner


def warp_inputs(runner):
    image, flow = np.ones((1, 1, *SIZE)), np.zeros((1, 2, SIZE[0] // 4, SIZE[1] // 4))
    return {"image": runner.upload(np.float32(image)), "flow": runner.upload(np.float32(flow))}


@pytest.mark.parametrize("eager", [False, True], ids=["late transfers", "early transfers"])
def test_any_order_that_the_streams_allow_gives_the_cpus_film(engine, driver, runner, eager):
    driver.eager_transfers = eager
    frames = film(23, *SIZE)
    expected = restore(open_runner(engine, "cpu"), frames)
    # The CPU warps with OpenCV; all else is the same arithmetic.
    np.testing.assert_allclose(restore(runner, frames, threads=2), expected, atol=2e-3)


def test_memory_is_flat_and_the_host_waits_for_no_whole_stream(driver, runner):
    restore(runner, film(70, *SIZE))
    held = sum(map(len, driver.device_memory.values()))
    driver.calls.clear()
    restore(runner, film(90, *SIZE))
    assert sum(map(len, driver.device_memory.values())) < 1.05 * held
    assert driver.calls["cuMemHostAlloc"] <= UPLOADS_IN_FLIGHT
    assert driver.calls["cuStreamSynchronize"] == driver.calls["cuCtxSynchronize"] == 0


def test_a_buffer_is_reused_only_once_it_is_dropped(memory):
    first = memory.zeros((4, 4), np.float32)
    address = first.address
    assert memory.zeros((4, 4), np.float32).address != address
    del first
    assert memory.zeros((4, 8), np.float16).address == address


def test_uploads_do_not_wait_for_compute_and_take_bounded_pinned_memory(driver, memory):
    ran = []
    driver.enqueue(memory.stream, lambda: ran.append("compute"))
    array = np.zeros(8, np.float32)
    tensors = []
    for index in range(3 * UPLOADS_IN_FLIGHT):
        array[:] = index  # the caller may reuse its array at once
        tensors.append(memory.upload(array))
    assert not ran and len(driver.pinned_memory) == UPLOADS_IN_FLIGHT
    assert [memory.download(tensor)[0] for tensor in tensors] == list(range(len(tensors)))


def test_an_upload_never_lands_on_what_queued_work_has_yet_to_read(driver, memory):
    driver.eager_transfers = True
    copies = []
    for index in range(3 * UPLOADS_IN_FLIGHT):
        given = memory.upload(np.full(8, index, np.float32))
        with memory.queueing():
            copies.append(memory.empty(given.shape, given.dtype))
            call("cuMemcpyDtoDAsync", copies[-1].address, given.address, 32, memory.stream)
    assert len(driver.device_memory) < 2 * len(copies), "buffers were used again"
    assert [memory.download(copy)[0] for copy in copies] == list(range(len(copies)))


def test_tensors_of_many_sizes_share_few_buffers(driver, memory):
    for length in range(1000, 2000, 7):
        memory.zeros((length,), np.float32)
    assert len(driver.device_memory) <= 17


def test_a_download_does_not_wait_for_later_compute(driver, memory):
    tensor = memory.upload(np.arange(3, dtype=np.float32))
    ran = []
    driver.enqueue(memory.stream, lambda: ran.append("compute"))
    assert memory.download(tensor).tolist() == [0, 1, 2]
    assert not ran


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_the_scan_is_our_kernel_and_nothing_is_copied_around_it(scanning, driver, backend):
    """On `tensorrt` it is a plugin inside the plan, which the stand-in does not open."""
    runner, frames = open_runner(scanning, backend), film(3, *SIZE)
    found = restore(runner, frames)
    np.testing.assert_allclose(found, restore(open_runner(scanning, "cpu"), frames), atol=5e-3)
    assert any(name == "scan_output" for _, name, _ in driver.launches) == (backend != "tensorrt")
    assert driver.calls["cuMemcpyDtoDAsync"] == 0


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_the_callers_context_is_used_and_left_as_it_was(engine, driver, backend):
    driver.contexts.append(CALLERS_CONTEXT)
    runner = open_runner(engine, backend)
    restore(runner, film(3, *SIZE), threads=2)
    assert driver.contexts == [CALLERS_CONTEXT]
    used = {stream.context for stream in driver.streams.values()}
    assert used == {PRIMARY if backend == "cuda" else CALLERS_CONTEXT}


def test_a_thread_without_a_context_is_left_without_one(driver, runner):
    seen = []

    def work():
        seen.append(runner.download(runner.run("warp", warp_inputs(runner))["warped"]).shape)
        seen.append(list(driver.contexts))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [(1, 1, *SIZE), []]


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_a_dropped_runner_frees_everything(engine, driver, backend):
    restore(open_runner(engine, backend), film(3, *SIZE))
    gc.collect()
    assert not (driver.device_memory or driver.pinned_memory or driver.streams or driver.objects)


def test_a_smaller_size_frees_the_larger_buffers(driver, runner):
    restore(runner, film(3, *SIZE))
    restore(runner, film(3, 16, 16))
    plane = 4 * SIZE[0] * SIZE[1]
    assert not [
        block for block in driver.device_memory.values() if plane <= len(block) < 1.1 * plane
    ]


def test_running_out_of_memory_is_one_clear_error_and_can_be_retried(engine, driver):
    runner = open_runner(engine, "tensorrt")
    driver.memory_limit = 1000
    with pytest.raises(BackendError, match="OUT_OF_MEMORY; free some GPU memory"):
        runner.prepare(*SIZE)
    driver.memory_limit = 2**40
    assert restore(runner, film(2, *SIZE)).shape == (2, *SIZE)


def test_a_tensor_of_the_wrong_shape_is_refused(runner):
    tensors = warp_inputs(runner)
    with pytest.raises(EngineError, match=r"stage warp takes flow as float32 \(1, 2, 10, 14\)"):
        runner.run("warp", tensors | {"flow": tensors["image"]})


def test_a_manifest_that_understates_an_output_is_refused(engine):
    stages = dict(engine.manifest.stages)
    stages["warp"] = replace(stages["warp"], outputs={"warped": TensorSpec((1, 1, "H/2", "W"))})
    lying = Engine(replace(engine.manifest, stages=stages), engine.graphs)
    with pytest.raises(
        BackendError, match=r"stage warp .*it has warped as float32 \(1, 1, 40, 56\)"
    ):
        open_runner(lying, "tensorrt-rtx").prepare(*SIZE)


def test_plugins_are_registered_for_tensorrt_and_never_for_rtx(engine, libraries):
    open_runner(engine, "tensorrt-rtx")
    assert not libraries.registry
    open_runner(engine, "tensorrt")
    assert libraries.registry.keys() == {"SelectiveScan", "FlowWarp"}


def test_onnx_runtime_gets_fresh_inputs_when_it_reads_them_on_the_cpu(engine, libraries):
    frames = film(3, *SIZE)
    expected = restore(open_runner(engine, "cuda"), frames)
    libraries.inputs_read_by_cpu = True
    assert np.array_equal(restore(open_runner(engine, "cuda"), frames), expected)
