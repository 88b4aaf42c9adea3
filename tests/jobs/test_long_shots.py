"""Stopping, sharing and previewing in the middle of a shot."""

import numpy as np
import pytest
from support import films
from support.ffmpeg import ffmpeg
from support.mishaps import interrupt, pictures_in, zero

from ofr_sdk import MediaError
from ofr_sdk.jobs import rendering, repairs
from ofr_sdk.jobs.job import Job
from ofr_sdk.jobs.options import Options
from ofr_sdk.media.overlap import QUEUE_FRAMES
from ofr_sdk.pipeline import scheduler

RESTART, FRAMES = 70, 90


@pytest.fixture(scope="module", autouse=True)
def _near_restart_points():
    with pytest.MonkeyPatch.context() as patch:
        assert scheduler.RESTART + 64 + 2 * QUEUE_FRAMES <= 1000  # what a kill can cost
        for module in scheduler, rendering:
            patch.setattr(module, "RESTART", RESTART)
        yield


@pytest.fixture(scope="module")
def shot(tmp_path_factory):
    """One shot, whose light rises, so that frames without their past would be levelled wrongly."""
    frames = films.reel([FRAMES], (32, 48))
    frames = [(frame * (0.8 + 0.2 * np.sin(n / 3))).astype("u1") for n, frame in enumerate(frames)]
    return films.save(tmp_path_factory.mktemp("shot") / "shot.mkv", frames)


@pytest.fixture(scope="module")
def whole(restorer, shot, tmp_path_factory):
    output = tmp_path_factory.mktemp("whole") / "out.mkv"
    made = restorer.restore_file(shot, output)
    assert made["cuts"] == []
    return output, made


def assert_same(output, made, whole):
    assert output.read_bytes() == whole[0].read_bytes()
    assert (made["frames"], made["sidecars"]) == (whole[1]["frames"], whole[1]["sidecars"])


def test_a_shot_resumes_from_its_last_restart_point(restorer, shot, whole, tmp_path):
    output, seen = tmp_path / "out.mkv", []
    interrupt(restorer, shot, output, RESTART + 1)
    made = restorer.restore_file(shot, output, progress=lambda done, _: seen.append(done))
    assert seen == list(range(RESTART, FRAMES + 1))
    assert_same(output, made, whole)


def test_workers_share_a_shot(restorer, shot, whole, tmp_path):
    def job():
        return Job(restorer, shot, tmp_path / "out.mkv", Options())

    with job() as planner:
        spans = planner.spans(40)
    assert [(span.start, span.stop) for span in spans] == [(0, RESTART), (RESTART, None)]
    for span in [rendering.Span(2 * RESTART), *reversed(spans)]:  # a header may promise too much
        with job() as worker:
            worker.restore(span)
    seen = []
    with job() as finisher:
        made = finisher.run(lambda done, _: seen.append(done))
    assert seen == [RESTART, FRAMES]
    assert_same(tmp_path / "out.mkv", made, whole)


@pytest.mark.parametrize("frames", [(20, 24), (62, 66)])
def test_a_range_matches_the_whole_run(restorer, shot, whole, tmp_path, frames):
    restorer.restore_file(shot, tmp_path / "out.mkv", frames=frames)
    wanted = films.load(whole[0])[slice(*frames)].astype(int)
    assert np.abs(films.load(tmp_path / "out.mkv") - wanted).mean((1, 2)).max() < 0.5
    alone = list(restorer.process(films.load(shot)[slice(*frames)]))
    assert np.abs(alone - wanted).mean() > 1  # so this film does need the context


def test_damage_outside_a_range_does_not_stop_it(restorer, shot, tmp_path):
    ffmpeg("-i", shot, "-frames:v", 10, "-start_number", 0, tmp_path / "%d.png")
    for number in 1, 8:
        zero(tmp_path / f"{number}.png")
    restorer.restore_file(tmp_path, tmp_path / "out", frames=(3, 7))
    assert list(pictures_in(tmp_path / "out")) == [f"{number}.png" for number in range(3, 7)]
    with pytest.raises(MediaError, match=r"8\.png"):
        restorer.restore_file(tmp_path, tmp_path / "more", frames=(3, 9))


def test_the_record_lists_each_repair_and_each_shots_area(restorer, film, unbroken):
    output, made = unbroken
    details = list(restorer.process(films.load(film), details=True))
    table = repairs.load(output.with_name("out.mkv.ofr.json"))
    wanted = [(item.index, one) for item in details for one in item.repairs]
    assert len(table) == len(wanted) == sum(row["repairs"] for row in made["frames"]) > 20
    for row, (index, one) in zip(table, wanted, strict=True):
        found = row["frame"], tuple(row["box"]), repairs.KINDS[row["kind"]], row["applied"]
        assert found == (index, one.box, one.kind, one.applied)
        assert row["doubt"] == pytest.approx(one.doubt, abs=1e-3)
    shots = [[first, first + 10] for first in range(0, 40, 10)]
    assert made["areas"] == [{"frames": s, "box": [0, 0, 64, 48], "doubtful": False} for s in shots]


def test_a_range_that_joins_a_reel_leaves_its_cuts_and_repairs(restorer, film, unbroken, tmp_path):
    for frames in (0, 10), (20, None), (10, 20):
        made = restorer.restore_file(film, tmp_path / "out", frames=frames)
    assert (made["cuts"], made["areas"]) == (unbroken[1]["cuts"], unbroken[1]["areas"])
    assert made["sidecars"][".ofr.npy"] == unbroken[1]["sidecars"][".ofr.npy"]


def test_a_doubtful_area_gets_one_note(film, tmp_path):
    class Doubting(films.Restorer):
        def process(self, frames, first, **options):
            for index, frame in enumerate(frames, first):
                yield rendering.Restored(
                    frame, index, area=(0, 0, 64, 48), area_doubtful=index > 29
                )

    made = Doubting(backend="cpu").restore_file(film, tmp_path / "out.mkv")
    assert made["notes"] == [
        "the picture area is in doubt in 10 frames, from frame 30; --area X,Y,W,H states it"
    ]
    assert [area["doubtful"] for area in made["areas"]] == [False, True]
