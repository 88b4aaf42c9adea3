"""TIFF and EXR of every kind are read, and what any still says of itself is used and kept."""

import io
from fractions import Fraction

import av
import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image, ImageOps
from support import stills
from support.ffmpeg import Probe, ffmpeg, frame_files, make, pictures, samples
from support.stills import noise, ramp

from ofr_sdk import MediaError, Restorer
from ofr_sdk.media.formats.exif import stating
from ofr_sdk.media.reading.images import SequenceSource

ADOBE = imagecodecs.cms_profile("adobergb")
ACES = 0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767


def exr(path, channels, **header):
    header = {"compression": OpenEXR.ZIP_COMPRESSION} | header
    path.parent.mkdir(exist_ok=True)
    OpenEXR.File(header, {n: np.ascontiguousarray(c) for n, c in channels.items()}).write(str(path))
    return path


def rgb(pixels):
    return dict(zip("RGBA", pixels.transpose(2, 0, 1), strict=False))


@pytest.mark.parametrize("suffix", ["dpx", "tif", "png", "jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_seen_upright(copy, tmp_path, suffix, orientation):
    stored, source = np.rint(ramp() * 255).astype("u1"), tmp_path / f"in/f_1.{suffix}"
    image, exif = Image.fromarray(stored), Image.Exif()
    exif[274] = image.getexif()[274] = orientation
    wanted = np.array(ImageOps.exif_transpose(image))
    source.parent.mkdir()
    if suffix in ("png", "jpg"):
        Image.fromarray(stored).save(source, exif=exif, quality=98, subsampling=1)
    elif suffix == "dpx":
        code = {1: 0, 2: 1, 3: 3, 4: 2, 5: 4, 6: 5, 7: 7, 8: 6}[orientation]
        stills.patch(stills.dpx(source, {50: stored}, 8), "H", 768, code)
    else:
        stills.save(source, stored, "uint8", Orientation=orientation)
    copy(source, tmp_path / "out.mkv")
    seen = pictures(tmp_path / "out.mkv", "rgb24", wanted.shape)[0]
    assert np.abs(seen - wanted.astype(int)).max() <= 6 * (suffix == "jpg")
    copy(source, tmp_path / "same")
    (output,) = frame_files(tmp_path / "same")
    if suffix == "png":
        assert np.array_equal(ImageOps.exif_transpose(Image.open(output)), wanted)
    elif suffix == "dpx":
        assert output.read_bytes() == source.read_bytes()
    else:
        assert np.abs(stills.shown(output) * 255 - wanted).max() <= (7 if suffix == "jpg" else 0.01)


@pytest.mark.parametrize("orientation", [4, 6])
def test_exr_and_jpeg_2000_are_seen_upright(copy, tmp_path, orientation):
    source = stills.save(tmp_path / "a.exr", ramp(), "half", Orientation=orientation)
    wanted = stills.shown(source)
    for name in "b.exr", "b.tif":
        copy(source, tmp_path / name)
        assert np.array_equal(stills.shown(tmp_path / name), wanted)
    Image.fromarray(np.rint(ramp() * 255).astype("u1")).save(source := tmp_path / "a.jp2")
    box = b"uuidJpgTiffExif->JP2" + stating(orientation)
    source.write_bytes(source.read_bytes() + (len(box) + 4).to_bytes(4) + box)
    assert np.abs(stills.read(source) / 255 - wanted).max() < 0.003


@pytest.mark.parametrize("corner", range(4))
def test_tga_is_seen_upright_from_any_corner(tmp_path, corner):
    Image.fromarray(noise(8, 5, 7, 3).astype("u1")).save(path := tmp_path / "a.tga")
    stills.patch(path, "B", 17, corner << 4)
    assert np.array_equal(stills.read(path), Image.open(path))


def test_a_video_of_pngs_with_a_profile_keeps_its_rotation(copy, tmp_path):
    Image.fromarray(noise(8, 16, 24, 3).astype("u1")).save(tmp_path / "a.png", icc_profile=ADOBE)
    ffmpeg("-i", tmp_path / "a.png", "-c", "copy", tmp_path / "a.mov")
    with av.open(str(tmp_path / "a.mov")) as old, av.open(str(tmp_path / "b.mov"), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        stream.set_display_matrix((0, 2**16, 0, -(2**16), 0, 0, 0, 0, 2**30))
        packet = next(old.demux())
        packet.stream = stream
        new.mux(packet)
    copy(tmp_path / "b.mov", tmp_path / "out", codec="dpx")
    seen = stills.read(*frame_files(tmp_path / "out"))
    assert np.array_equal(seen, np.rot90(stills.read(tmp_path / "a.png"), -1))


@pytest.mark.parametrize("codec", ["dpx", "tiff", "png", "exr"])
def test_a_videos_rotation_reaches_its_stills(cases, copy, tmp_path, codec):
    source = cases / "geometry/rotated_90.mp4"
    copy(source, tmp_path / "out", codec=codec, frames=(0, 1))
    raw = ffmpeg("-i", source, "-frames", 1, "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    (output,) = frame_files(tmp_path / "out")
    if codec == "png":
        seen = np.array(ImageOps.exif_transpose(Image.open(output)), float)
    else:
        seen = stills.shown(output) * 255
    assert np.abs(seen - np.frombuffer(raw, "u1").reshape(160, 120, 3)).mean() < 6


TIFFS = [
    (16, 3, {"tile": (16, 16)}),
    (16, 3, {"bigtiff": True, "byteorder": ">"}),
    (16, 4, {"planarconfig": "separate", "compression": "lzw", "predictor": True}),
    (16, 2, {"compression": "zstd", "extrasamples": [2]}),
    (8, 3, {"compression": "packbits", "rowsperstrip": 5}),
    (16, 1, {"compression": "jpeg2000", "compressionargs": {"reversible": True}}),
    (10, 3, {"bitspersample": 10}),
    (12, 1, {"bitspersample": 12}),
]


@pytest.mark.parametrize(("bits", "channels", "options"), TIFFS)
def test_tiff_of_any_kind_is_exact(copy, tmp_path, bits, channels, options):
    pixels = noise(bits, 33, 47, channels).astype("u1" if bits == 8 else "u2")
    stored = pixels.transpose(2, 0, 1) if "planarconfig" in options else pixels.squeeze()
    photometric = "rgb" if channels > 2 else "minisblack"
    if "bitspersample" in options:  # tifffile reads these, but cannot write them
        stills.save(tmp_path / "a.tif", pixels / np.float32(2**bits - 1), oiio__BitsPerSample=bits)
    else:
        tifffile.imwrite(tmp_path / "a.tif", stored, photometric=photometric, **options)
    assert np.array_equal(stills.read(tmp_path / "a.tif"), pixels)
    copy(tmp_path / "a.tif", tmp_path / "b.tif")
    written = np.atleast_3d(tifffile.imread(tmp_path / "b.tif"))
    assert np.array_equal(written >> -bits % 8, pixels)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("1", {"compression": "group4"}),
        ("P", {}),
        ("CMYK", {}),
        ("RGB", {"compression": "jpeg", "quality": 98}),
        ("YCbCr", {"compression": "jpeg", "quality": 98}),
        ("RGB", {"compression": "tiff_lzw", "tiffinfo": {266: 2}}),
    ],
)
def test_tiff_in_other_colour_models(copy, tmp_path, mode, options):
    image = Image.fromarray(np.rint(ramp() * 255).astype("u1")).convert(mode)
    image.save(tmp_path / "a.tif", **options)
    copy(tmp_path / "a.tif", tmp_path / "a.png")
    assert np.abs(stills.shown(tmp_path / "a.png") * 255 - np.array(image.convert("RGB"))).max() < 5


@pytest.mark.parametrize("name", ["yuv420p", "yuv422p", "yuv411p"])
def test_subsampled_tiff_keeps_its_samples(copy, tmp_path, name):
    source = make(tmp_path / "a.tif", "-pix_fmt", name, frames=1)
    copy(source, tmp_path / "a.mkv")
    assert samples(tmp_path / "a.mkv") == samples(source)
    assert Probe(tmp_path / "a.mkv").video["color_range"] == "tv"


def test_ycbcr_tiff_is_full_range(more, copy, tmp_path):
    copy(more / "tiff_ycbcr", tmp_path / "out")
    greys = tifffile.imread(tmp_path / "out/f_1.tif")[0, [2, 4, 32, 59, 62]]
    assert greys.tolist() == [[grey] * 3 for grey in (8, 16, 128, 236, 248)]


def test_the_picture_is_not_its_preview(more, copy, tmp_path):
    copy(more / "tiff_preview_first", tmp_path / "out")
    assert np.array_equal(tifffile.imread(tmp_path / "out/f_1.tif"), (ramp() * 65535).astype("u2"))


@pytest.mark.parametrize("name", ["dng", "dng/f_1.dng", "renamed.tif"])
def test_a_raw_file_is_refused_by_name(more, copy, tmp_path, name):
    folder = more / "valid_but_refused"
    (folder / "renamed.tif").write_bytes((folder / "dng/f_1.dng").read_bytes())
    with pytest.raises(MediaError, match=r"camera raw file \(DNG\).*develop"):
        copy(folder / name, tmp_path / "out.mkv")


def test_signed_tiff_is_refused_by_name(copy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((8, 8), "int16"))
    with pytest.raises(MediaError, match=r"signed.* is not read"):
        copy(tmp_path / "a.tif", tmp_path / "out.mkv")


@pytest.mark.parametrize(("real", "named"), [("png", "jpg"), ("jpg", "png"), ("dpx", "cin")])
def test_a_picture_with_the_wrong_extension_is_not_called_damaged(tmp_path, real, named):
    path = stills.save(tmp_path / f"a.{real}", ramp(), "uint8").rename(tmp_path / f"a.{named}")
    with pytest.raises(MediaError, match=f"is really a .{real} file"):
        stills.read(path)


def test_an_animated_png_is_not_taken_for_one_picture(copy, tmp_path):
    path = make(tmp_path / "a.png", "-f", "apng", frames=3)
    with pytest.raises(MediaError, match="animated"):
        stills.read(path)
    assert len(copy(path.rename(tmp_path / "a.apng"), tmp_path / "a.mkv")["frames"]) == 3


def test_a_given_rate_that_tiff_cannot_hold_is_named_and_the_old_one_goes(copy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(16, 8, 8, 3), extratags=[(51044, "2i", 1, (25, 1))])
    notes = copy(tmp_path / "a.tif", tmp_path / "b.tif", fps=18)["notes"]
    assert any("--fps" in note for note in notes)
    rates = [SequenceSource(tmp_path / name).reel.rate_is for name in ("a.tif", "b.tif")]
    assert rates == ["stored", "assumed"]


@pytest.fixture(params=["lines", "tiles", "parts"])
def grey_exr(request, tmp_path):
    kind = request.param
    tiles = OpenEXR.TileDescription()
    tiles.xSize = tiles.ySize = 16
    header = {"type": OpenEXR.tiledimage, "tiles": tiles} if kind != "lines" else {}
    grey = np.ascontiguousarray(ramp()[..., 0])
    parts = [OpenEXR.Part({}, {"Z": grey}, "z")] * (kind == "parts")
    OpenEXR.File([*parts, OpenEXR.Part(header, {"Y": grey}, "y")]).write(
        str(path := tmp_path / "a.exr")
    )
    assert np.array_equal(stills.read(path)[..., 0], grey)
    return path


def test_an_exr_with_any_bytes_changed_is_read_or_refused_by_name(grey_exr):
    whole, rng, refused = np.fromfile(grey_exr, np.uint8), np.random.default_rng(0), 0
    for _ in range(150):
        changed = whole.copy()
        changed[rng.integers(4, min(len(whole), 900), size=2)] = rng.choice([0, 1, 127, 255], 2)
        changed.tofile(grey_exr)
        try:
            stills.read(grey_exr)
        except MediaError as error:
            assert grey_exr.name in str(error)
            refused += 1
    assert refused > 40


def test_an_exr_that_is_cut_anywhere_prints_nothing(grey_exr, capfd):
    path, whole = grey_exr, grey_exr.read_bytes()
    for end in range(len(whole) - 1, 4, -7):
        path.write_bytes(whole[:end])
        with pytest.raises(MediaError, match="cut short"):
            stills.read(path)
    assert capfd.readouterr() == ("", "")


def test_profile_and_resolution_go_wherever_they_can(more, copy, tmp_path):
    source = more / "tiff_icc/f_1.tif"
    profile = Image.open(source).info["icc_profile"]
    for name in "a.tif", "b.png", "c.png", "d.tif":
        copy(source, source := tmp_path / name)
        info = Image.open(source).info
        assert info["icc_profile"] == profile
        assert info["dpi"] == pytest.approx((4000, 4000), abs=0.02)
    copy(source, tmp_path / "a.mkv")
    with av.open(str(tmp_path / "a.mkv")) as master:
        assert master.streams.attachments[0].data == profile
    notes = " ".join(copy(source, tmp_path / "a.dpx")["notes"])
    assert "colour profile" in notes and "resolution" in notes


@pytest.mark.parametrize("suffix", ["jpg", "jp2"])
def test_a_jpegs_profile_is_kept(copy, tmp_path, suffix):
    path, pixels = tmp_path / f"a.{suffix}", np.rint(ramp() * 255).astype("u1")
    Image.fromarray(pixels).save(path, icc_profile=ADOBE, dpi=(600, 600))
    if suffix == "jp2":
        data = path.read_bytes()
        at, box = data.index(b"colr") - 4, (11 + len(ADOBE)).to_bytes(4) + b"colr\2\0\0" + ADOBE
        head = data.index(b"jp2h") - 4
        size = int.from_bytes(data[head : head + 4]) + len(box) - 15
        path.write_bytes(
            data[:head] + size.to_bytes(4) + data[head + 4 : at] + box + data[at + 15 :]
        )
    copy(path, tmp_path / "a.tif")
    info = Image.open(tmp_path / "a.tif").info
    assert info["icc_profile"] == ADOBE
    assert suffix == "jp2" or info["dpi"] == (600, 600)


def test_a_viewing_copy_shows_the_profiles_colours(copy, tmp_path):
    pixels, srgb = np.full((32, 32, 3), (180, 110, 90), "u1"), imagecodecs.cms_profile("srgb")
    for name, profile in ("adobe", ADOBE), ("srgb", srgb):
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, iccprofile=profile)
        copy(tmp_path / f"{name}.tif", output := tmp_path / f"{name}.mp4")
        wanted = imagecodecs.cms_transform(
            pixels, profile, srgb, colorspace="rgb", outcolorspace="rgb"
        ).astype(int)
        assert np.abs(pictures(output, "rgb24", (32, 32, 3)) - wanted).max() <= 3
        assert Probe(output).video["color_transfer"] == "iec61966-2-1"


def test_tiff_keeps_its_own_tags(copy, tmp_path):
    tags = [
        (315, "s", 0, "Cinémathèque".encode(), True),
        (700, "B", 5, b"<xmp>", True),
        (65000, "H", 2, (7, 9)),
    ]
    options = {"description": "reel 3", "software": "Scan", "byteorder": ">", "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", noise(16, 32, 32, 3), extratags=tags, **options)
    Restorer("fast", threads=1).restore_file(tmp_path / "a.tif", tmp_path / "b.tif")
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        found = {tag.code: tag.value for tag in file.pages.first.tags}
    assert [found[code] for code in (315, 700, 65000, 270)] == [
        "Cinémathèque",
        b"<xmp>",
        (7, 9),
        "reel 3",
    ]
    assert found[305].startswith("Scan; restored by ofr-sdk")
    assert any(
        "other TIFF tags" in n for n in copy(tmp_path / "a.tif", tmp_path / "a.mkv")["notes"]
    )


@pytest.mark.parametrize("name", ["exr_display_origin", "valid_but_refused/exr_htj2k"])
def test_exr_shows_the_ramp(more, copy, tmp_path, name):
    copy(more / name, tmp_path / "out", codec="tiff")
    assert np.abs(stills.shown(tmp_path / "out/f_1.tif") - ramp()).max() < 0.001
    copy(more / name, tmp_path / "same")
    old, new = (
        OpenEXR.File(str(folder / "f_1.exr")) for folder in (more / name, tmp_path / "same")
    )
    assert np.array_equal(new.header()["displayWindow"], old.header()["displayWindow"])
    assert np.array_equal(new.channels()["RGB"].pixels, old.channels()["RGB"].pixels)


@pytest.mark.parametrize("codec", ["exr", "tiff", "dpx"])
@pytest.mark.parametrize("kind", ["f2", "f4"])
def test_any_float_passes_unchanged(copy, tmp_path, kind, codec):
    pixels = (ramp() * 200 - 30).astype(kind)
    pixels[3, 4], pixels[5, 6, 1] = (np.nan, np.inf, -np.inf), -0.0
    copy(exr(tmp_path / "in/1.exr", rgb(pixels)), tmp_path / "out", codec=codec)
    (output,) = frame_files(tmp_path / "out")
    assert stills.read(output).astype(kind).tobytes() == pixels.tobytes()
    assert np.array_equal(stills.shown(output), pixels, equal_nan=True)


def test_exr_keeps_its_windows_layers_and_attributes(copy, tmp_path):
    pixels, depth = ramp().astype("f2"), np.arange(48 * 64, dtype="f4").reshape(48, 64)
    code = OpenEXR.TimeCode()
    code.hours, code.frame = 10, 5
    header = {
        "dataWindow": (np.array([-4, 6], "i4"), np.array([59, 53], "i4")),
        "displayWindow": (np.array([0, 0], "i4"), np.array([49, 39], "i4")),
        "framesPerSecond": Fraction(18),
        "timeCode": code,
        "chromaticities": ACES,
        "owner": "an archive",
    }
    source = exr(tmp_path / "a.exr", rgb(pixels) | {"Z": depth}, **header)
    assert np.array_equal(stills.read(source), np.pad(pixels[:34, 4:54], ((6, 0), (0, 0), (0, 0))))
    copy(source, tmp_path / "b.exr")
    old, new = (OpenEXR.File(str(tmp_path / name), True) for name in ("a.exr", "b.exr"))
    assert repr(new.header()) == repr(old.header())
    assert all(
        np.array_equal(c.pixels, new.channels()[n].pixels) for n, c in old.channels().items()
    )
    notes = " ".join(copy(source, tmp_path / "a.mov")["notes"])
    assert all(fact in notes for fact in ("other layers", "display window", "converted to sRGB"))
    made = Probe(tmp_path / "a.mov")
    assert (made.video["r_frame_rate"], made.tag("timecode")) == ("18/1", "10:00:00:05")


def test_exr_in_parts_tiles_and_lossy_compressions(copy, tmp_path):
    tiles = OpenEXR.TileDescription()
    header = {"type": OpenEXR.tiledimage, "tiles": tiles, "compression": OpenEXR.DWAA_COMPRESSION}
    beauty = {f"beauty.{n}": np.ascontiguousarray(c, "f2") for n, c in rgb(ramp()).items()}
    parts = [
        OpenEXR.Part({}, {"Z": np.ones((48, 64), "f4")}, "depth"),
        OpenEXR.Part(header, beauty, "b"),
    ]
    OpenEXR.File(parts).write(str(tmp_path / "a.exr"))
    assert np.abs(stills.read(tmp_path / "a.exr") - ramp()).max() < 0.02
    copy(tmp_path / "a.exr", tmp_path / "b.exr")
    assert np.array_equal(stills.read(tmp_path / "b.exr"), stills.read(tmp_path / "a.exr"))
    assert [part.name() for part in OpenEXR.File(str(tmp_path / "b.exr")).parts] == ["depth", "b"]


def test_rate_timecode_and_primaries_travel_between_formats(copy, tmp_path):
    tags = ["-color_primaries", "bt709", "-timecode", "01:02:03:17", "-c:v", "ffv1"]
    copy(make(tmp_path / "a.mkv", *tags, rate=18, frames=2), tmp_path / "exr", codec="exr")
    copy(tmp_path / "exr", tmp_path / "dpx", codec="dpx")
    copy(tmp_path / "dpx", tmp_path / "b.mkv", frames=(1, 2))
    made = Probe(tmp_path / "b.mkv")
    assert (made.video["r_frame_rate"], made.tag("timecode")) == ("18/1", "01:02:04:00")
    assert made.video["color_primaries"] == "bt709"


@pytest.mark.parametrize("suffix", ["dpx", "cin", "tif", "exr", "png", "jpg"])
def test_a_mangled_header_is_read_or_refused_in_one_line(tmp_path, suffix):
    path, rng = tmp_path / f"a.{suffix}", np.random.default_rng(0)
    places = [*range(20), *range(192, 290), *range(680, 692), *range(768, 890)]
    if suffix == "dpx":
        stills.dpx(path, {6: noise(10, 9, 10, 1), 4: noise(10, 9, 10, 1)}, 10)
    elif suffix == "cin":
        stills.cineon(path, noise(10, 9, 10, 3))
    else:
        stills.save(path, ramp(9, 10), Orientation=6, XResolution=300.0, YResolution=300.0)
        places = range(path.stat().st_size)
    whole, refused = path.read_bytes(), 0
    for _ in range(150):
        data = io.BytesIO(whole).getbuffer()
        for at in rng.choice(places, 3):
            data[at] = rng.choice([0, 1, 2, 12, 255, rng.integers(256)])
        path.write_bytes(data)
        try:
            SequenceSource(path)
        except MediaError as error:
            assert path.name in str(error) and "\n" not in str(error)
            refused += 1
    assert refused
