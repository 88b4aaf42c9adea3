"""Frames are gathered into the sequences that their names mean."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.ffmpeg import make
from support.films import OFF_FLAGS

from ofr_sdk import MediaError
from ofr_sdk.cli import main
from ofr_sdk.media.reading.names import Pattern, sequences_among
from ofr_sdk.media.reading.sequences import find_sequence

SHOTS = [[f"shot{shot:02}_{frame:04}.png" for frame in range(1, 25)] for shot in range(1, 31)]
FILMS = {
    "shots": SHOTS,
    "shots that count on": [[f"s{s}_{24 * s + n:04}.dpx" for n in range(24)] for s in (1, 2)],
    "versions": [[f"r1_{n:03}_v{v}.png" for n in range(3)] for v in (1, 2)],
    "accessions": [[f"10023{r}_{86400 * r + n:07}.dpx" for n in range(5)] for r in (1, 2)],
    "dates": [[f"1921030{day}_{n:04}.tif" for n in range(5)] for day in (4, 5)],
    "a clock": [[f"f_{n:04}_1012{10 + n // 3}.jpg" for n in range(40)]],
    "a clock first": [[f"2021-03-04_10-12-{10 + 2 * n}_{n:03}.jpg" for n in range(9)]],
    "milliseconds": [[f"{n}_{1614852730000 + 417 * n}.png" for n in range(12)]],
    "timecode": [[f"r1_01.00.{n // 24:02}.{n % 24:02}.dpx" for n in range(20, 60)]],
    "an exposure": [[f"f_{n:04}_e{1200 + 7 * n % 5}.tif" for n in range(12)]],
    "a key code": [[f"k{5678 + n // 16}+{n % 16:02}_{86400 + n:07}.dpx" for n in range(40)]],
    "a key code last": [[f"{86400 + n:07}_{5678 + n // 16}+{n % 16:02}.dpx" for n in range(40)]],
    "past the padding": [[f"f{n:02}.png" for n in range(8, 103)]],
    "a stray": [["s_1921.dpx"], [f"s_{n:07}.dpx" for n in range(86400, 86403)]],
    "digits in the extension": [[f"f{n}.jp2" for n in range(3)]],
}


@pytest.mark.parametrize("kind", FILMS)
def test_each_film_is_one_unbroken_sequence(kind):
    names = [name for film in FILMS[kind] for name in film]
    found = [frames for _, frames in sequences_among(names[::-1])]
    assert sorted([name for _, name in frames] for frames in found) == sorted(FILMS[kind])
    assert all(frames[-1][0] - frames[0][0] == len(frames) - 1 for frames in found)


@settings(derandomize=True, max_examples=300)
@given(st.text("#%d04_a", max_size=7), st.integers(1, 9), st.text("#%d04_a", max_size=7))
def test_a_pattern_reads_back_as_itself(prefix, digits, suffix):
    pattern = Pattern(prefix, digits, suffix + ".png")
    assert Pattern.parse(str(pattern)) == pattern


def test_a_pattern_is_obeyed(tmp_path):
    for name in [
        *(name for shot in SHOTS for name in shot),
        "shot01_99.png",
        "q_07_50%dust.png",
    ]:
        (tmp_path / name).touch()
    assert find_sequence(tmp_path / "shot01_%04d.png")[0].names == SHOTS[0]
    assert find_sequence(tmp_path / "shot07_0003.png")[0].names == SHOTS[6]
    assert len(find_sequence(tmp_path / "shot##_0001.png")[0].names) == 30
    assert find_sequence(tmp_path / "q_##_50%dust.png")[0].numbers == [7]
    with pytest.raises(MediaError, match="30 sequences"):
        find_sequence(tmp_path)


def test_frames_named_with_a_clock_are_one_film(more, copy, tmp_path):
    record = copy(more / "names_with_clock", tmp_path / "out")
    stems = [
        sorted(p.stem for p in f.iterdir()) for f in (tmp_path / "out", more / "names_with_clock")
    ]
    assert stems[0] == stems[1] and len(record["frames"]) == 5


def test_a_batch_keeps_odd_names(tmp_path):
    picture = make(tmp_path / "a.png", size="16x16", frames=1).read_bytes()
    forms = (
        "roll#{:04}.png",
        "q_{:04}_50%dust.png",
        "f_{0:04}_10121{0}.png",
        "s1_{:03}.png",
        "s2_{:03}.png",
    )
    names = sorted(form.format(number) for form in forms for number in range(3))
    (tmp_path / "in").mkdir()
    for name in names:
        (tmp_path / "in" / name).write_bytes(picture)
    for _ in range(2):
        assert not main(
            ["batch", str(tmp_path / "in"), str(tmp_path / "out"), "--workers=1", *OFF_FLAGS]
        )
        assert sorted(path.name for path in (tmp_path / "out").rglob("*.png")) == names
