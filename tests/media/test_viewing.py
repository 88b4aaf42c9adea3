"""Viewing copies: at the true rate, without repeats, cropped, and through a LUT."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import films, stills
from support.ffmpeg import Probe, ffmpeg, make, pictures, samples, sound

from ofr_sdk import MediaError, Restorer
from ofr_sdk.errors import SettingError
from ofr_sdk.media.formats import cube
from ofr_sdk.media.timing import Timeline

POINTS = np.array(list(product(np.linspace(0, 1, 5), repeat=3)))[:, ::-1]
MIX = np.array([[0.2, 0.7, 0.1], [0.0, 0.3, 0.7], [0.9, 0.0, 0.1]])


def lines(rows):
    return "".join("{:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows)


CUBE = f'TITLE "a mix"\n# made for a test\nLUT_3D_SIZE 5\n\n{lines(POINTS @ MIX.T)}'


@pytest.mark.parametrize("suffix", [".mkv", ".mov", ".mp4"])
def test_a_true_rate_slows_everything_alike(cases, copy, tmp_path, suffix):
    source, output = cases / "streams/everything.mkv", tmp_path / f"a{suffix}"
    notes = copy(source, output, fps=18)["notes"]
    assert any("75.0% of its speed" in note and "5.0 semitones lower" in note for note in notes)
    new = Probe(output)
    assert new.video["r_frame_rate"] == "18/1"
    assert new.times == pytest.approx(np.arange(24) / 18, abs=0.001)
    assert float(new.chapters[1]["start_time"]) == pytest.approx(2 / 3, abs=0.001)
    assert "00:00:00,133 --> 00:00:00,66" in ffmpeg("-i", output, "-f", "srt", "-").decode()
    old, slow = (np.frombuffer(sound(path), "<i4") for path in (source, output))
    assert len(slow) / len(old) == pytest.approx(4 / 3, abs=0.03 if suffix == ".mp4" else 0.001)
    cycles = [np.abs(np.fft.rfft(wave)).argmax() for wave in (old, slow)]
    assert cycles[1] == pytest.approx(cycles[0], rel=0.03)


@pytest.fixture(scope="module")
def transfer(tmp_path_factory):
    """24 frames of an 18 fps film, in a transfer at 24 with sound."""
    folder, frames = tmp_path_factory.mktemp("transfer"), films.reel([24])
    films.save(folder / "mute.mkv", [frames[n * 3 // 4] for n in range(32)])
    tone = ["-f", "lavfi", "-i", "sine=r=48000:d=1.3333", "-c:a", "pcm_s16le", "-c:v", "copy"]
    ffmpeg("-i", folder / "mute.mkv", *tone, folder / "in.mkv")
    return folder / "in.mkv", np.array(frames)


@pytest.mark.parametrize("options", [{}, {"fps": 18}, {"fps": 16}, {"codec": "h264"}])
def test_repeats_are_dropped_and_the_running_time_is_kept(transfer, copy, tmp_path, options):
    (source, frames), output = transfer, tmp_path / "a.mkv"
    record = copy(source, output, drop_repeats=True, masks=True, **options)
    rate = options.get("fps", 18)
    assert np.abs(pictures(output, shape=(48, 64)) - frames.astype(int)).mean() <= 4 * (
        "codec" in options
    )
    assert Probe(output).times == pytest.approx(np.arange(24) / rate, abs=0.001)
    assert len(sound(output)) / 4 / 48000 == pytest.approx(24 / rate, abs=0.002)
    assert sum(row["repeat"] for row in record["frames"]) == 8


def test_a_restorer_drops_repeats_too_and_says_that_it_restored(transfer, copy, tmp_path):
    restorer = Restorer("fast", threads=1)
    for name, tag in ("a.mkv", "restored_by"), ("a.mp4", "comment"):
        restorer.restore_file(transfer[0], tmp_path / name, drop_repeats=True)
        made = Probe(tmp_path / name)
        assert len(made.frames) == 24
        assert made.tag(tag).startswith("restored by ofr-sdk") and "fast" in made.tag(tag)
    with pytest.raises(SettingError, match="video"):
        copy(transfer[0], tmp_path / "frames", drop_repeats=True)
    copy(tmp_path / "a.mkv", tmp_path / "tiffs", frames=(0, 2))
    copy(tmp_path / "tiffs", tmp_path / "b.mkv")
    assert Probe(tmp_path / "b.mkv").tag("restored_by") == made.tag("comment")


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.sampled_from([1, 1, 1, 2, 2, 12]), min_size=1, max_size=60))
def test_no_frame_moves_by_more_than_a_frame(holds):
    kept = np.cumsum([0, *holds])
    shown = Timeline.steady(Fraction(0), Fraction(24), int(kept[-1])).thinned(kept[:-1].tolist())
    frames = np.array(shown.ticks) * float(shown.time_base) * 24
    assert np.abs(frames - kept).max() < 1.02 and np.diff(frames).min() > 0.99
    assert frames[-1] == pytest.approx(kept[-1], abs=0.02)


@pytest.mark.parametrize("output", ["out.mkv", "out"])
def test_crop_cuts_to_the_picture(copy, tmp_path, output):
    framed = np.pad(films.reel([6], (120, 160)), ((0, 0), (12, 20), (24, 16)), constant_values=3)
    copy(films.save(tmp_path / "in.mkv", framed), tmp_path / "scan", codec="dpx")
    record = copy(tmp_path / "scan", tmp_path / output, crop=True)
    x, y, width, height = record["output"]["crop"]
    assert 20 <= x <= 24 and 8 <= y <= 12 and 184 <= x + width <= 188 and 132 <= y + height < 152
    assert samples(tmp_path / output) == framed[:, y : y + height, x : x + width].tobytes()


def test_a_given_area_is_the_crop_and_splits_no_chroma(tmp_path):
    source = make(tmp_path / "in.y4m", frames=2)
    restorer = Restorer(**films.OFF, area="9,5,100,60")
    restorer.restore_file(source, tmp_path / "a.mkv", crop=True)
    wanted = ffmpeg("-i", source, "-vf", "crop=98:58:10:6", "-f", "rawvideo", "-")
    assert samples(tmp_path / "a.mkv") == wanted


def test_an_odd_size_is_padded_for_h264(cases, copy, tmp_path):
    source = cases / "geometry/odd_161x121_yuv420.mkv"
    assert any("162x122" in note for note in copy(source, tmp_path / "a.mp4")["notes"])
    wanted = np.pad(pictures(source, shape=(121, 161)), ((0, 0), (0, 1), (0, 1)), "edge")
    errors = np.abs(pictures(tmp_path / "a.mp4", shape=(122, 162)) - wanted.astype(int))
    assert max(errors.mean(), errors[:, -1].mean(), errors[:, :, -1].mean()) < 3


LUTS = {
    "cube": (CUBE, lambda rgb: rgb @ MIX.T),
    "windows": (
        "\ufeff" + CUBE.replace("\n", " \r\n").replace(" 0", "\t0"),
        lambda rgb: rgb @ MIX.T,
    ),
    "domain": (
        "DOMAIN_MIN 0 0 -1\nDOMAIN_MAX 2 1 1\n" + CUBE,
        lambda c: ((c + np.array([0, 0, 1])) / [2, 1, 2]) @ MIX.T,
    ),
    "curves": ("LUT_1D_SIZE 2\n1 0 0\n0 0.5 1\n", lambda rgb: rgb * [-1, 0.5, 1] + [1, 0, 0]),
    "shaper": (
        "LUT_1D_SIZE 2\nLUT_3D_SIZE 5\nLUT_3D_INPUT_RANGE 0 4\n0 0 0\n2 2 2\n"
        + lines(POINTS @ MIX.T),
        lambda rgb: (rgb / 2) @ MIX.T,
    ),
}


@pytest.mark.parametrize("kind", LUTS)
def test_a_lut_is_applied_at_the_sources_depth(copy, tmp_path, kind):
    (tmp_path / "a.cube").write_bytes(LUTS[kind][0].encode())
    pixels = stills.noise(10, 20, 30, 3)
    source = stills.patch(stills.dpx(tmp_path / "a.dpx", {50: pixels}, 10), "B", 801, 1)
    copy(source, tmp_path / "b.dpx", lut=tmp_path / "a.cube")
    assert (
        np.abs(stills.read(tmp_path / "b.dpx") - LUTS[kind][1](pixels / 1023) * 1023).max() < 0.55
    )
    assert stills.attributes(tmp_path / "b.dpx")["dpx:Transfer"] != "Printing density"


def test_a_lut_on_video_and_an_edited_lut(cases, copy, tmp_path):
    source, lut = cases / "colour/bt709_limited.mkv", tmp_path / "it's: a.cube"
    lut.write_text(CUBE)
    first = copy(source, tmp_path / "a.mp4", lut=lut)
    old, new = (
        pictures(p, "rgb24", (120, 160, 3))[0, 5, 20::40] for p in (source, tmp_path / "a.mp4")
    )
    assert np.abs(new - old @ MIX.T).max() <= 4
    lut.write_text(LUTS["curves"][0])
    assert copy(source, tmp_path / "b.mp4", lut=lut)["settings"] != first["settings"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a .cube"),
        (CUBE[:-27], "124 colours.* 125"),
        (CUBE.replace("0.050000", "0,05", 1), "line 6.*0,05"),
        (CUBE.replace("0.050000", "nan", 1), "line 6"),
        (CUBE.replace("SIZE 5", "SIZE 9999"), "from 2 to"),
        ("DOMAIN_MAX 0 0 0\n" + CUBE, "must rise"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_lut_is_refused_before_any_work(copy, tmp_path, text, cause):
    (tmp_path / "a.cube").write_text(text)
    with pytest.raises(MediaError, match=f"a.cube.*{cause}"):
        copy(make(tmp_path / "a.png", frames=1), tmp_path / "a.mp4", lut=tmp_path / "a.cube")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.lists(
            st.sampled_from(
                [
                    "LUT_1D_SIZE",
                    "LUT_3D_SIZE",
                    "DOMAIN_MIN",
                    "LUT_1D_INPUT_RANGE",
                    "2",
                    "0",
                    "-1e99",
                    "#",
                    "é",
                ]
            ),
            max_size=4,
        ),
        max_size=4,
    )
)
def test_any_text_is_a_lut_or_one_line(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "fuzz.cube"
    path.write_bytes("\n".join(["LUT_1D_SIZE 2", "0 0 0", "1 1 1", *map(" ".join, words)]).encode())
    try:
        assert np.isfinite(cube.read(path).curves.domain).all()
    except MediaError as error:
        assert "fuzz.cube" in str(error) and "\n" not in str(error)
