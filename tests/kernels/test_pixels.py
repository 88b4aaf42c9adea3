"""The host build of pixels.cu, through `DevicePixels`, against the CPU's own code."""

import av
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.stand_in_arrays import GpuArray

from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.frames import CudaPicture
from ofr_sdk.backends.cuda.memory import DeviceMemory
from ofr_sdk.backends.cuda.pixels import DevicePixels
from ofr_sdk.backends.pixel_check import planes_agree, random_changes, samples_agree
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.view import View
from ofr_sdk.repair.pixels import Pixels, PlaneChange

FORMATS = [
    *("gray", "gray12le", "yuv420p", "yuvj422p", "yuv422p10le", "yuva444p16le", "yuv411p", "nv12"),
    *("p010le", "uyvy422", "rgb24", "bgr24", "rgba", "rgb48be", "gbrp10le", "gbrpf32le"),
]
HOST = Pixels()


@pytest.fixture
def pixels(driver):
    return DevicePixels(DeviceMemory(Context(0)))


def noise(name, size, random):
    def fill(components):
        for part in components:
            part[...] = random.random(part.shape) * picture.coding.peak
            if picture.coding.shift:
                part <<= picture.coding.shift

    picture = picture_of(av.VideoFrame(size[1], size[0], name))
    return picture_of(picture.edited(fill))


def compare(pixels, picture, view, changes, given=None):
    samples = pixels.load(given or picture)
    assert planes_agree(pixels.unpack(samples, view), HOST.unpack(picture, view))
    found = pixels.blend(samples, view, changes)
    found = picture_of(found.get() if given else found).components
    assert samples_agree(found, picture_of(HOST.blend(picture, view, changes)).components)
    return found


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=6, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    size=st.tuples(st.integers(30, 61), st.integers(15, 40).map(lambda half: 2 * half)),
    scale=st.sampled_from([1, 2, 4]),
    by_field=st.booleans(),
    margins=st.lists(st.integers(0, 5), min_size=4, max_size=4),
    luma_only=st.booleans(),
)
def test_any_format_and_view(pixels, name, size, scale, by_field, margins, luma_only):
    random, (left, top, right, bottom) = np.random.default_rng(0), margins
    picture = noise(name, size, random)
    area = left, top, size[1] - left - right, size[0] - top - bottom
    view = View.of(size, scale, by_field, picture.coding.subsampling).within(area)
    changes = random_changes(view, 1 if luma_only else len(picture.components), random)
    for index, found in enumerate(compare(pixels, picture, view, changes)):
        outside = np.ones(found.shape, bool)
        view.paste(np.zeros_like(view.cut(outside, index)), outside, index)
        assert np.array_equal(found[outside], picture.components[index][outside])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_highlights_and_samples_that_are_not_finite(pixels, dtype):
    random, view = np.random.default_rng(0), View.of((16, 24))
    frame = random.uniform(-0.3, 2, (16, 24, 3)).astype(dtype)
    frame[3, 4] = np.nan, np.inf, -np.inf
    changes = [PlaneChange(offset=random.uniform(-0.5, 0.2, (16, 24)).astype(np.float32))]
    compare(pixels, picture_of(frame), view, changes)


def test_grain_repeats_across_a_frame_wider_than_its_tile(pixels):
    random, view = np.random.default_rng(0), View.of((270, 300), 2).within((3, 5, 290, 262))
    compare(pixels, noise("gray16le", view.frame, random), view, random_changes(view, 1, random))


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)], ids=["packed", "planar"])
def test_a_gpu_array_is_read_where_it_lies(pixels, driver, order):
    random, view = np.random.default_rng(0), View.of((30, 40), 2, True).within((2, 2, 35, 26))
    shape = np.array([30, 40, 3])[np.argsort(order)]
    frame = random.integers(65536, size=shape, dtype=np.uint16).transpose(order)
    picture, on_gpu = picture_of(frame), CudaPicture(GpuArray(driver, frame))
    compare(pixels, picture, view, random_changes(view, 3, random), on_gpu)
    squares = view, np.array([[0, 0], [18, 27]]), 8
    found = pixels.patches(pixels.load(on_gpu), *squares)
    assert planes_agree(found, HOST.patches(picture, *squares))
    assert driver.calls["cuMemcpyDtoH"] == 0
