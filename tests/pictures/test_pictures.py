"""Frames seen as floats, and changes written back, in every pixel format."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ofr_sdk.errors import FrameError
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.fields import fold, unfold
from ofr_sdk.pictures.layouts import layout_of
from ofr_sdk.pictures.video import layout
from ofr_sdk.pictures.view import View
from ofr_sdk.repair.pixels import Pixels, PlaneChange

BARS = np.repeat([(0, 0, 0), (255, 255, 255), (200, 40, 40), (40, 180, 60)], 16, 0).astype("u1")
BARS = np.repeat(BARS[None], 16, 0)
FORMATS = sorted(name for name in av.video.format.names if layout_of(name))


def noise(name, height=9, width=13):
    frame, rng = av.VideoFrame(width, height, name), np.random.default_rng(0)
    found = layout(frame)
    for view in found.views(frame):
        if found.bits:
            view[...] = rng.integers(2**found.bits, size=view.shape) << found.shift
        else:
            view[...] = rng.uniform(-0.1, 1.5, view.shape)
    return frame


def changed(picture, *offsets, by_field=False):
    """The frame with an even offset added to luma, or to each plane."""
    view = View.of(picture.size, 1, by_field, picture.coding.subsampling)
    maps = [np.full(view.padded_size, offset, "f") for offset in offsets]
    maps[1:] = (plane[::2, ::2].copy() for plane in maps[1:])
    return Pixels().blend(picture, view, [PlaneChange(offset=plane) for plane in maps])


def samples(frame):
    return [view.tolist() for view in layout(frame).views(frame)]


def test_ordinary_formats_have_a_layout():
    ordinary = "gray ya8 gray16be bgr0 argb rgb48be gbrp10le gbrpf16le gbrapf32le yuv410p yuv411p"
    packed = " yuyv422 uyvy422 y210le nv12 nv21 p010le yuvj422p yuva444p12le rgba64le ayuv64le"
    assert set((ordinary + packed).split()) <= set(FORMATS)


@pytest.mark.parametrize("name", FORMATS)
def test_colours_agree_with_swscale(name):
    try:
        frame = av.VideoFrame.from_ndarray(BARS)
        if name.startswith("grayf"):  # from RGB, swscale gives these limited-range values
            frame = frame.reformat(format="gray")
        frame = frame.reformat(format=name)
    except av.FFmpegError:  # swscale reads this format but cannot write it
        frame = picture_of(noise(name, 16, 64)).replaced(BARS.transpose(2, 0, 1) / np.float32(255))
    picture, centres = picture_of(frame), np.s_[..., 8, 8::16]
    wanted = BARS[8, 8::16] / 255
    assert picture.luma()[centres] == pytest.approx(wanted @ (0.299, 0.587, 0.114), abs=0.01)
    if layout(frame).family != "grey":
        assert np.abs(picture.rgb()[centres].T - wanted).max() < 0.015


@pytest.mark.parametrize("name", FORMATS)
def test_no_change_keeps_every_sample_and_a_change_keeps_alpha(name):
    frame = noise(name)
    picture = picture_of(frame)
    luma, chroma = picture.luma(), picture.chroma()
    assert luma.dtype == np.float32
    assert samples(changed(picture, *[1e-12] * (1 if chroma is None else 3))) == samples(frame)
    brighter = changed(picture, 0.1)
    assert brighter.format.name == name
    assert picture_of(brighter).luma().mean() > luma.mean() + 0.03
    if layout(frame).alpha:
        assert samples(brighter)[-1] == samples(picture.replaced(picture.rgb()))[-1]
        assert samples(brighter)[-1] == samples(frame)[-1]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from(["uint8", "uint16", ">u2", "float16", "float32", "float64"]),
    st.sampled_from([(), (3,)]),
    st.integers(1, 20),
    st.integers(1, 20),
)
def test_a_change_reads_back_within_one_level(dtype, channels, height, width):
    rng, dtype = np.random.default_rng(height), np.dtype(dtype)
    peak = 1 if dtype.kind == "f" else np.iinfo(dtype).max
    frame = (rng.uniform(0.3, 0.7, (height, width, *channels)) * peak).astype(dtype)
    picture = picture_of(frame)
    change = rng.uniform(-0.08, 0.08, 3)
    result = changed(picture, *change[: 3 if channels else 1])
    assert (result.dtype, result.shape) == (frame.dtype, frame.shape)
    level = max(1 / peak if peak > 1 else float(np.finfo(dtype).eps), 1e-6)
    assert picture_of(result).luma() == pytest.approx(picture.luma() + change[0], abs=level)
    if channels:
        assert picture_of(result).chroma() == pytest.approx(
            picture.chroma() + change[1:, None, None], abs=level
        )
    assert np.array_equal(changed(picture, 0), frame)


@pytest.mark.parametrize("name", ["gbrp10le", "yuv422p10le", "p010le", "gray12be"])
def test_changes_stop_at_the_largest_sample(name):
    picture = picture_of(noise(name))
    result = changed(picture, 9)
    found = layout(result)
    assert np.unique(found.views(result)[0] >> found.shift).tolist() == [2**found.bits - 1]


def test_grey_in_rgb_stays_grey():
    rng = np.random.default_rng(0)
    picture = picture_of(np.repeat(rng.integers(65536, size=(8, 8, 1), dtype="uint16"), 3, 2))
    assert not picture.chroma().any()
    assert not np.ptp(changed(picture, 0.0371), axis=2).any()


def test_linear_light_is_seen_through_a_gamma_and_keeps_its_highlights():
    frame = av.VideoFrame.from_ndarray(np.array([[0.218, 9.0]], "float32"), format="grayf32le")
    frame.color_trc = 8
    picture = picture_of(frame)
    assert picture.luma()[0, 0] == pytest.approx(0.5, abs=0.001)
    result = changed(picture, 0.1).to_ndarray()
    assert result[0].tolist() == [pytest.approx(0.6**2.2, abs=0.001), pytest.approx(9.23, abs=0.01)]


def test_a_reused_buffer_does_not_reach_the_picture():
    array = np.full((16, 16), 255, "uint8")
    pictures = picture_of(array), picture_of(av.VideoFrame.from_numpy_buffer(array, "gray"))
    array[...] = 0
    for picture in pictures:
        assert picture.luma().min() == 1


def test_timing_and_tags_are_kept():
    frame = noise("yuv420p")
    tags = {"pts": 7, "duration": 2, "time_base": Fraction(1, 48), "colorspace": 1}
    tags |= {"color_range": 2, "color_primaries": 9, "color_trc": 16}
    for name, value in tags.items():
        setattr(frame, name, value)
    result = picture_of(frame).edited()
    assert {name: getattr(result, name) for name in tags} == tags


@pytest.mark.parametrize("name", ["pal8", "rgb555le", "bgr565le", "x2rgb10le"])
def test_formats_without_room_for_new_values_are_widened(name):
    if name == "pal8":
        palette = np.array([(255, 9, level, 255 - level) for level in range(256)], "uint8")
        frame = av.VideoFrame.from_ndarray((BARS[..., 1], palette), format=name)
    else:
        frame = av.VideoFrame.from_ndarray(BARS).reformat(format=name)
    result = picture_of(frame).edited()
    assert result.format.name in ("rgb24", "rgb48le")
    assert np.array_equal(result.to_ndarray(), frame.to_ndarray(format=result.format.name))


@pytest.mark.parametrize("height", [1, 6, 7])
def test_fields_are_separated_and_woven_back(height):
    frame = np.zeros((height, 8), "uint8")
    frame[1::2] = 255
    picture, view = picture_of(frame), View.of(frame.shape, by_field=True)
    luma = Pixels().unpack(picture, view)[0]
    assert luma[:, 0].tolist() == sorted(frame[:, 0] / 255)
    assert not Pixels().blend(picture, view, [PlaneChange(offset=-luma)]).any()
    rows = np.arange(height)[:, None]
    assert np.array_equal(unfold(fold(rows)), rows)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (np.zeros((8, 8, 4), "uint8"), r"\(8, 8, 4\)"),
        (np.zeros(8, "uint8"), "shape"),
        (np.zeros((0, 8), "uint8"), "no pixels"),
        (np.zeros((8, 8), "int32"), "int32"),
        (np.zeros((8, 8), bool), "bool"),
        (np.array([[np.nan, np.nan]]), "not finite"),
        (np.array([[np.nan, -np.inf]], "float16"), "not finite"),
        (np.full((8, 8), 255.0), "0 to 1"),
        (np.broadcast_to(np.uint8(0), (90000, 90000)), "past 8K"),
        ([[0, 0]], "found list"),
    ],
)
def test_bad_frames_are_refused(frame, words):
    with pytest.raises(FrameError, match=words):
        picture_of(frame)
