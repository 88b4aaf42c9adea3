"""What crosses between the host and the device for each frame, counted on the stand-in driver."""

import av
import numpy as np
import pytest
from support.conformance import film
from support.stand_in_arrays import GpuArray
from support.stand_in_torch import stand_in_torch

from ofr_sdk import Restorer
from ofr_sdk.backends import GPU_BACKENDS
from ofr_sdk.engine import SHIPPED
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.pictures import picture_of, view

pytestmark = pytest.mark.usefixtures("libraries")
COUNT, SIZE = 3, (128, 192)
PIXELS = SIZE[0] * SIZE[1]


@pytest.fixture
def reduced(engine, monkeypatch):
    """The engine, with these small frames taken for 2K ones, which it sees at half size."""
    monkeypatch.setattr(view, "MAX_SMALL_SIDE", SIZE[0] // 2)
    assert engine.manifest.traits.reduced
    return engine


def colour_film(peak):
    frames = (frame.clip(0, 1) for frame in film(COUNT, *SIZE))
    return [np.uint16(np.dstack([f, f**2, 1 - f]) * peak) for f in frames]


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_a_frame_goes_up_once_and_comes_down_once_in_its_own_depth(reduced, driver, backend):
    frames = [av.VideoFrame.from_ndarray(frame, "gbrp10le") for frame in colour_film(1023)]
    restorer = Restorer(reduced, backend=backend, threads=2, grain=0)
    list(restorer.process(frames[:2]))
    driver.copies.clear()
    found = list(restorer.process(frames))
    samples = 3 * 2 * PIXELS
    assert driver.copies.count(("HtoD", samples)) == COUNT
    assert driver.copies.count(("DtoH", samples)) == COUNT
    assert not [size for kind, size in driver.copies if kind == "DtoD"]
    # Nothing else is as large as one float plane, but for the blend's maps with their grain tiles.
    others = [copy for copy in driver.copies if copy[1] != samples and copy[1] >= 4 * PIXELS]
    assert len(others) <= COUNT and {kind for kind, _ in others} <= {"HtoD"}

    expected = Restorer(reduced, backend="cpu", grain=0).process(frames)
    for ours, cpus, given in zip(found, expected, frames, strict=True):
        ours, cpus, given = (picture_of(frame).rgb() for frame in (ours, cpus, given))
        assert np.std(ours - cpus) < 0.1 * np.std(cpus - given)


def test_torch_copies_nothing_of_full_size_to_its_fixed_buffers(reduced, driver):
    frames, samples = colour_film(65535), 3 * 2 * PIXELS
    with stand_in_torch(driver):
        engine = TorchEngine(SHIPPED / "dart.safetensors", fp16=False)
        list(Restorer(engine, backend="cuda", threads=1, grain=0).process(frames))
    assert driver.copies.count(("HtoD", samples)) == driver.copies.count(("DtoH", samples)) == COUNT
    assert max(size for kind, size in driver.copies if kind == "DtoD") < samples / 2


@pytest.mark.parametrize("names_stream", [True, False])
def test_a_frame_that_is_on_the_gpu_stays_there(reduced, driver, names_stream):
    driver.contexts.append(0x9000)
    frames = colour_film(65535)
    restorer = Restorer(reduced, backend="tensorrt", threads=2)
    expected = list(restorer.process(frames))
    given = [GpuArray(driver, frame, names_stream) for frame in frames]
    driver.copies.clear()
    driver.calls.clear()
    found = list(restorer.process(given))
    assert frames[0].nbytes not in [size for _, size in driver.copies]
    assert driver.calls["cuCtxSynchronize"] == driver.calls["cuMemcpyDtoH"] == 0
    # `view` waits for nothing, as work on another of the caller's streams would not.
    np.testing.assert_allclose([frame.view for frame in found], expected, atol=1)
    assert not np.array_equal(expected, frames)
