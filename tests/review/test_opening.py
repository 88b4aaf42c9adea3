"""Opening jobs of every kind, and finding the right frames in them."""

import json
import shutil

import av
import cv2
import numpy as np
import pytest
from support import films
from support.ffmpeg import ffmpeg

from ofr_sdk import Restorer
from ofr_sdk.cli import main
from ofr_sdk.evidence import frames as reading
from ofr_sdk.evidence.closeups import closeup

LEVELS = 20 + 7 * np.arange(30)
"""Each frame of `steps` is told by its grey level."""


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    pictures = [np.full((32, 48), level, np.uint8) for level in LEVELS]
    return films.save(tmp_path_factory.mktemp("steps") / "steps.mkv", pictures)


def picture(client, path, **query):
    answer = client.get(path, **query)
    assert answer.status_code == 200, answer.text
    return cv2.imdecode(np.frombuffer(answer.data, np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize(
    ("source", "encoding", "output", "options"),
    [
        ("in.mp4", "-c:v libx264 -pix_fmt yuv420p -g 7 -crf 4", "out.mp4", {}),
        ("in.mov", "-c:v prores", "out.mkv", {"frames": (6, 25)}),
        ("in.ts", "-c:v mpeg2video -q 1 -bf 2 -r 24", "out.mov", {"frames": (3, None)}),
        ("in.mkv", "-c:v ffv1 -vf setpts=PTS+N*N*2 -fps_mode vfr", "out.mkv", {}),
        ("in.mkv", "-c:v ffv1", "out/f_%04d.png", {"frames": (6, 25)}),
        ("in/a%04d.tif", "-pix_fmt rgb48be", "out", {}),
        ("in/a%04d.dpx", "-pix_fmt gbrp10le", "out.mkv", {"fps": 18, "masks": True}),
    ],
)
def test_any_frame_is_found_in_any_order(
    review, steps, tmp_path, monkeypatch, source, encoding, output, options
):
    monkeypatch.setattr(reading, "CACHE_BYTES", 0)
    (tmp_path / source).parent.mkdir(exist_ok=True)
    ffmpeg("-i", steps, *encoding.split(), tmp_path / source)
    films.copier().restore_file(tmp_path / source.split("/")[0], tmp_path / output, **options)
    client = review(tmp_path / output)
    film = client.state()["film"]
    for frame in np.random.default_rng(0).permutation(range(film["first"], film["stop"])):
        for view in "before", "after":
            assert picture(client, f"frames/{frame}/{view}").mean() == pytest.approx(
                LEVELS[frame], abs=3
            )
    assert client.get(f"frames/{film['first']}/mask").status_code == 200


@pytest.mark.parametrize("output", ["out.mkv", "f%03d.dpx", "f%03d.png"])
def test_a_viewing_copy_is_shown_over_its_source(review, tmp_path, output):
    frames = np.repeat(films.reel([8]), 2, axis=0)
    with av.open(str(tmp_path / "in.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 24, width=64, height=48, pix_fmt="gray")
        stream.set_display_rotation(90)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
    restorer = Restorer(**films.OFF, area=(8, 4, 40, 32))
    drops = output.endswith(".mkv")
    restorer.restore_file(tmp_path / "in.mkv", tmp_path / output, crop=True, drop_repeats=drops)
    film, area = review(tmp_path / output).session.film, np.s_[4:36, 8:48]
    assert film.reel.display_matrix
    assert any(row.get("dropped") for row in film.record["frames"]) == drops
    for frame in 13, 2, 15, 6:
        assert np.abs(film.after(frame)[area][..., 1] - frames[frame][area].astype(int)).max() <= 1


def test_a_steadied_frame_is_compared_in_the_scans_place(review, tmp_path):
    scene, rng = films.reel([1], (120, 160))[0], np.random.default_rng(0)
    frames = [scene[y : y + 96, x : x + 128] for y, x in rng.integers(8, 11, (12, 2))]
    source = films.save(tmp_path / "in.mkv", np.array(frames))
    Restorer(**films.OFF, stabilise=1, threads=1).restore_file(source, tmp_path / "out.mkv")
    client = review(tmp_path / "out.mkv")
    moved, compared = [], []
    for frame in range(12):
        before, after, difference = (
            picture(client, f"frames/{frame}/{view}")[8:-8, 8:-8].astype(int)
            for view in ("before", "after", "difference")
        )
        moved.append(np.abs(after - before).mean())
        compared.append(np.abs(difference - 128).mean() / 4)
    assert np.mean(compared) < np.mean(moved) / 4


def test_a_log_scan_has_its_own_numbers_and_timecode_and_is_viewable(review, steps, tmp_path):
    (tmp_path / "in").mkdir()
    ffmpeg("-i", steps, "-pix_fmt", "gbrp10be", "-start_number", "86400", tmp_path / "in/%07d.dpx")
    for path in (tmp_path / "in").iterdir():
        data = path.read_bytes()
        header = bytearray(data[:1664].ljust(2048, b"\xff"))
        header[4:8] = header[808:812] = (2048).to_bytes(4)
        header[16:20], header[28:32] = (len(data) + 384).to_bytes(4), (384).to_bytes(4)
        header[801], header[1920:1924] = 1, bytes.fromhex("23595912")
        path.write_bytes(header + data[1664:])
    films.copier().restore_file(tmp_path / "in", tmp_path / "out", fps=None)
    client = review(tmp_path / "out")
    label = {"index": 13, "number": 86413, "timecode": "00:00:00:01"}
    assert client.get("find", text="86413").json == label
    assert client.get("find", text="00:00:00:01").json == label
    assert "from 86400 to 86429" in client.get("find", text="13").text
    assert client.state()["film"]["log"]
    shown = [picture(client, f"frames/{frame}/after", log="true").mean() for frame in range(30)]
    assert shown[0] == 0  # below the film's base
    assert 200 < shown[22] < shown[29] < 255  # white, and highlights that are not clipped


def test_a_closeup_is_the_same_place_in_three_frames(review, restored):
    film, results = review(restored).session.film, films.load(restored)
    scans = films.load(film.record["source"]["path"])
    item = next(item for item in film.repairs.ranked(40) if 0 < item.frame < 39 and item.applied)
    crops = closeup(film, item, log=False)
    x, y, w, h = crops.window
    place = np.s_[item.frame - 1 : item.frame + 2, y : y + h, x : x + w]
    assert np.array_equal(crops.sheet[..., 0], np.block([list(scans[place]), list(results[place])]))
    assert np.multiply(crops.mark, [w, h, w, h]) + np.array([x, y, 0, 0]) == pytest.approx(item.box)


def test_a_record_of_format_1_opens_and_is_redone_only_on_request(review, output):
    path = output.with_name("out.mkv.ofr.json")
    made = json.loads(path.read_text())
    kept = "index", "cut", "repeat", "repaired_area", "flicker_gain", "flicker_offset", "time"
    old = {key: made[key] for key in ("created", "source", "output", "engine", "notes", "cuts")}
    old |= {"format_version": 1, "versions": {"ofr-sdk": "0.3.0"}}
    old["settings"] = {"dirt": 1, "scratch": 0, "flicker": 0, "grain": 0, "frames": [0, None]}
    old["frames"] = [{key: row[key] for key in kept} for row in made["frames"]]
    path.write_text(json.dumps(old))
    for name in "out.mkv.ofr.npy", "out.mkv.ofr-report.html":
        output.with_name(name).unlink()

    client = review(output)
    assert client.state()["film"]["repairs"] is None
    assert np.array_equal(picture(client, "frames/27/after")[..., 0], films.load(output)[27])
    client.post("shot", {"frames": [0, 10], "values": {"approved_by": "A"}})
    assert "Approved by A" in client.get("report").text
    assert "0.3.0" in client.post("apply").json["reason_to_redo"]
    assert client.state()["applying"]["phase"] == "idle"
    assert client.apply(redo_all=True)["phase"] == "done"
    assert client.shots("approved_by") == [None] * 4
    assert client.state()["film"]["repairs"]


def test_a_source_that_has_moved_can_be_named(review, steps, tmp_path, capsys):
    source, output = shutil.copy(steps, tmp_path / "in.mkv"), tmp_path / "out.mkv"
    films.copier().restore_file(source, output)
    moved = source.rename(tmp_path / "moved.mkv")
    other = films.save(tmp_path / "other.mkv", films.reel([3], (32, 48)))
    for arguments, cause in (
        ([output], "name it with --source"),
        ([output, "--source", other], "this is not the source"),
        ([moved], "no record"),
        ([tmp_path / "typo.mkv"], "no such file"),
        ([output, "--source", moved, "--report", output], "must end in .html"),
    ):
        assert main(["review", *map(str, arguments), "--no-browser"]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line
    assert picture(review(output, source=moved), "frames/9/before").mean() == LEVELS[9]


def test_a_lost_frame_is_told_and_the_rest_can_be_seen(review, steps, tmp_path):
    films.copier().restore_file(steps, tmp_path / "out")
    client = review(tmp_path / "out")
    lost = sorted((tmp_path / "out").iterdir())[5]
    lost.write_bytes(b"")
    assert lost.name in client.get("frames/5/after").text
    assert picture(client, "frames/6/after").mean() == LEVELS[6]
