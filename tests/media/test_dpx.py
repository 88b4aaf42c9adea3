"""DPX and Cineon are read in every layout, and DPX goes back under its own header."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import stills
from support.ffmpeg import Probe, frame_files, make, pictures, samples
from support.stills import noise, patch, ramp

from ofr_sdk import MediaError, Restorer
from ofr_sdk.media.formats import dpx
from ofr_sdk.media.reading.images import SequenceSource

CHANNELS = {6: 1, 50: 3, 51: 4, 52: 4}


def rewritten(path):
    source = SequenceSource(path)
    return b"".join(dpx.encode(next(source.frames()), source.reel, path))


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    st.sampled_from(list(CHANNELS)),
    st.sampled_from([(8, 0), (10, 0), (10, 1), (10, 2), (12, 0), (12, 1), (12, 2), (16, 0)]),
    st.sampled_from("<>"),
    st.sampled_from([("aligned", 0), ("aligned", 8), ("run on", 0)]),
    st.sampled_from([0, 2048]),
    st.integers(9, 20),
    st.sampled_from([24, 101]),
)
def test_any_layout_is_read_and_written_back_byte_for_byte(
    tmp_path_factory, descriptor, depth, order, rows, tail, width, height
):
    pixels = noise(depth[0], height, width, CHANNELS[descriptor])
    path = tmp_path_factory.getbasetemp() / "layout/a.dpx"
    stills.dpx(path, {descriptor: pixels}, *depth, order, *rows, tail)
    assert np.array_equal(stills.read(path), pixels[..., ::-1] if descriptor == 52 else pixels)
    assert rewritten(path) == path.read_bytes()


@pytest.mark.parametrize("packing", ["Packed", "Filled, method A", "Filled, method B"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_openimageio_and_we_read_each_other(copy, tmp_path, bits, channels, packing):
    pixels = noise(bits, 21, 37, channels)
    kind, scaled = "uint8" if bits == 8 else "uint16", pixels / np.float32(2**bits - 1)
    path = stills.save(
        tmp_path / "a.dpx", scaled, kind, oiio__BitsPerSample=bits, dpx__Packing=packing
    )
    assert np.array_equal(stills.read(path), pixels)
    if packing == "Packed":
        copy(path, tmp_path / "a.mkv")
        copy(tmp_path / "a.mkv", tmp_path / "new", codec="dpx")
        seen = stills.shown(frame_files(tmp_path / "new")[0])
        codes = np.rint(seen * 65535).astype("u2") >> 16 - bits
        whole = 36 if (bits, channels) == (10, 1) else 37  # it misplaces a last word's lone sample
        assert np.array_equal(codes[:, :whole], pixels[:, :whole])


@pytest.mark.parametrize(
    "name", ["dpx_bottom_up", "dpx_element_offset", "valid_but_refused/dpx_float"]
)
def test_the_ramp_comes_out_upright_and_whole(more, copy, tmp_path, name):
    copy(more / name, tmp_path / "out", codec="tiff")
    assert np.abs(stills.shown(tmp_path / "out/f_1.tif") - ramp()).max() < 0.002
    copy(more / name, tmp_path / "same")
    assert (tmp_path / "same/f_1.dpx").read_bytes() == (more / name / "f_1.dpx").read_bytes()


@pytest.mark.parametrize(
    "name", ["dpx_diamant/exact", "dpx_diamant/block_padded", "valid_but_refused/dpx_grey10"]
)
def test_grey_from_other_tools(more, copy, tmp_path, name):
    copy(more / name, tmp_path / "out.mkv")
    seen = pictures(tmp_path / "out.mkv", "gray10le", (48, 64))[0] / 1023
    assert np.abs(seen - ramp()[..., int("diamant" in name)]).max() < 0.002


@pytest.mark.parametrize("creator", [b"Lasergraphics Inc. ScanStation", b"DIAMANT-Film"])
@pytest.mark.parametrize("rows", ["aligned", "run on"])
def test_a_writers_name_does_not_outweigh_the_file(tmp_path, creator, rows):
    pixels = noise(10, 30, 16, 1)
    path = stills.dpx(tmp_path / "a.dpx", {6: pixels}, 10, rows=rows, tail=512, creator=creator)
    assert np.array_equal(stills.read(path), pixels)


def test_fields_that_writers_get_wrong(tmp_path):
    pixels = noise(10, 20, 30, 3)
    for code, at, value in (
        ("I", 808, 0),
        ("I", 808, 1664),
        ("H", 804, 0),
        ("I", 812, 4),
        ("I", 16, 9),
    ):
        path = patch(stills.dpx(tmp_path / "a.dpx", {50: pixels}, 10), code, at, value)
        assert np.array_equal(stills.read(path), pixels), (at, value)


def test_ycbcr_keeps_its_samples(more, copy, tmp_path):
    source = more / "valid_but_refused/dpx_ycbcr10"
    copy(source, tmp_path / "out.mkv")
    stored = pictures(tmp_path / "out.mkv", "yuv444p10le", (3, 48, 64))[0] / 1023
    assert np.abs(stored.transpose(1, 2, 0) - ramp()[..., [1, 0, 2]]).max() < 0.002
    assert Probe(tmp_path / "out.mkv").video["color_space"] == "bt709"
    groups = noise(10, 6, 5, 4)  # Cb, Y, Cr, Y
    path = stills.dpx(tmp_path / "a.dpx", {100: groups}, 10, width=10)
    wanted = groups[..., 1::2].reshape(6, 10), groups[..., 0], groups[..., 2]
    assert all(map(np.array_equal, stills.planes(path), wanted))
    assert rewritten(path) == path.read_bytes()


@pytest.mark.parametrize("layout", [{1: 1, 2: 1, 3: 1}, {50: 3, 4: 1}, {50: 3, 8: 1}])
def test_several_elements(copy, tmp_path, layout):
    elements = {code: noise(10, 9, 10, count, code) for code, count in layout.items()}
    path = stills.dpx(tmp_path / "a.dpx", elements, 10)
    wanted = np.dstack([pixels for code, pixels in elements.items() if code != 8])
    assert np.array_equal(stills.read(path), wanted)
    assert rewritten(path) == path.read_bytes()
    notes = copy(path, tmp_path / "a.mkv")["notes"]
    assert any("other image elements" in note for note in notes) == (8 in layout)


@pytest.mark.parametrize(
    ("code", "at", "value", "kind"),
    [("H", 806, 1, "run-length"), ("B", 803, 1, "1-bit"), ("B", 800, 152, "descriptor 152")],
)
def test_a_kind_that_is_not_read_is_named(tmp_path, code, at, value, kind):
    path = patch(stills.dpx(tmp_path / "a.dpx", {50: noise(10, 4, 4, 3)}, 10), code, at, value)
    with pytest.raises(MediaError, match=f"{kind}.* is not read"):
        stills.read(path)


def test_a_stated_order_of_samples_is_obeyed_or_named(tmp_path):
    def stating(direction, pixels, bits):
        path = stills.dpx(tmp_path / "a.dpx", {50: pixels}, bits)
        return patch(patch(path, "8s", 8, b"V2.0HDR"), "B", 668, direction)

    pixels = noise(10, 4, 6, 3)
    for direction, wanted in (1, pixels), (0, pixels[..., ::-1]):
        path = stating(direction, pixels, 10)
        assert np.array_equal(stills.read(path), wanted)
        assert rewritten(path) == path.read_bytes()
    assert np.array_equal(stills.read(stating(1, pixels, 16)), pixels)
    with pytest.raises(MediaError, match=r"in reverse.* is not read"):
        stills.read(stating(0, pixels, 16))


@pytest.mark.parametrize("lost", [1, 5, 40])
def test_a_short_file_is_not_taken_for_rows_that_run_on(tmp_path, lost):
    path = stills.dpx(tmp_path / "a.dpx", {6: noise(10, 30, 16, 1)}, 10)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(MediaError, match="cut short"):
        stills.read(path)


def test_a_given_rate_reaches_the_headers(more, copy, tmp_path):
    short = make(
        tmp_path / "short/f_1.dpx", "-pix_fmt", "gbrp10le", frames=1
    )  # with no room for it
    for number, source in enumerate([more / "dpx_fps_kept/f_1.dpx", short]):
        copy(source, output := tmp_path / f"{number}.dpx", fps=18)
        assert stills.attributes(output)["dpx:FrameRate"] == 18
        assert samples(output) == samples(source)


def test_no_timecode_or_rate_is_invented(more, copy, tmp_path):
    copy(more / "dpx_timecode_invented", tmp_path / "out.mkv")
    assert Probe(tmp_path / "out.mkv").tag("timecode") is None
    copy(make(tmp_path / "a.png", frames=1), tmp_path / "a.dpx")
    assert "dpx:FrameRate" not in stills.attributes(tmp_path / "a.dpx")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("channels", [1, 3])
def test_cineon_becomes_log_dpx(copy, tmp_path, order, channels):
    pixels = noise(10, 21, 36, channels)
    path = stills.cineon(tmp_path / "in/scan.0001.cin", pixels, order)
    assert np.array_equal(np.rint(stills.shown(path) * 1023), pixels)
    copy(path.parent, tmp_path / "out")
    output = tmp_path / "out/scan.0001.dpx"
    assert np.array_equal(np.rint(stills.shown(output) * 1023), pixels)
    found = stills.attributes(output)
    assert (found["dpx:Transfer"], found["dpx:FrameRate"]) == ("Printing density", 18)
    assert np.array_equal(stills.read(stills.cineon(path, pixels, order, 1)), pixels[::-1])


def test_a_restored_file_says_so_and_keeps_the_rest(tmp_path):
    creator = b"Lasergraphics Inc. ScanStation"
    for number in range(2):
        path = tmp_path / f"in/{number}.dpx"
        stills.dpx(path, {6: noise(8, 32, 40, 1) + 300}, 10, rows="run on", creator=creator)
    Restorer("fast", threads=1).restore_file(tmp_path / "in", tmp_path / "out")
    old, new = path.read_bytes(), (tmp_path / "out/1.dpx").read_bytes()
    (said,) = struct.unpack_from("100s", new, 160)
    assert said.startswith(creator + b"; restored by ofr-sdk") and b"fast" in said
    assert (new[:160], new[260:2048], len(new)) == (old[:160], old[260:2048], len(old))
