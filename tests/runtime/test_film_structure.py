"""Borders, holds and flashes, through the whole path."""

import numpy as np
import pytest
from support.films import OFF
from support.overscan import barred, strip
from support.shots import dirty, psnr, restored, shot

from ofr_sdk import Restorer


def surveyed(frames):
    restorer = Restorer(**OFF, backend="cpu", threads=1)
    return list(restorer.process(list(frames), details=True, survey=True))


def gain(result, frames, clean, specks):
    """By how many dB the usual frame's specks were mended."""
    each = zip(result, frames, clean, specks, strict=True)
    return np.median([psnr(a[at], true[at]) - psnr(b[at], true[at]) for a, b, true, at in each])


@pytest.mark.parametrize("scan", [{}, {"overscan": 0, "track": "density"}])
def test_perforations_do_not_hide_a_cut(scan):
    shots = [shot(5, (128, 176), photo) for photo in ("coins", "camera", "moon", "brick")]
    done = surveyed(strip(dirty(np.concatenate(shots))[0], **scan)[0])
    assert [item.index for item in done if item.cut] == [5, 10, 15]


def test_the_area_is_found_after_a_fade_from_black():
    level = np.clip(np.linspace(-1, 1.5, 40, dtype=np.float32), 0, 1)
    frames, box = barred(shot(40, photo="coins") * level[:, None, None], 24, 24)
    done = surveyed(frames)
    assert not any(item.cut for item in done)
    assert {item.area for item, lit in zip(done, level, strict=True) if lit > 0.5} == {box}


@pytest.mark.parametrize("holds", [[5], [12], [12, 1, 7]])
def test_held_frames_are_repaired_within_the_delay(restorer, holds):
    clean = shot(7)
    frames, specks = dirty(clean, grain=0.01, specks=1)
    order = np.repeat(np.arange(7), np.resize(holds, 7))
    coding = np.random.default_rng(1).normal(0, 0.002, frames[order].shape).astype(np.float32)
    done = []
    for count, frame in enumerate(frames[order] + coding, 1):
        done += restorer.push([frame], details=True)
        assert count - len(done) <= restorer.delay
    done += restorer.flush(details=True)
    assert [item.repeat for item in done] == list(np.diff(order, prepend=-1) == 0)
    assert gain([item.frame for item in done], frames[order], clean[order], specks[order]) > 15


def test_drawings_on_twos_lose_the_dirt_of_each_exposure(restorer):
    drawings = np.float32(0.25 + 0.4 * (shot(6, speed=5) > 0.5))
    clean = np.repeat(drawings, 2, 0)
    frames, specks = dirty(clean, grain=0.008, specks=2)
    result = restored(restorer, frames)
    for exposure in (np.s_[0::2], np.s_[1::2]):
        assert gain(*(np.array(x)[exposure] for x in (result, frames, clean, specks))) > 15
    assert np.abs(result - frames)[~specks].mean() < 0.003


def test_a_gentle_flash_stays_and_is_not_printed_into_its_neighbours(restorer):
    clean = shot(16, (64, 80), "coins") * 0.6
    clean[10:12] *= 1.5
    frames = dirty(clean, specks=0, grain=0.005, flicker=0.02)[0]
    result = restored(restorer, frames)
    np.testing.assert_array_equal(result[10:12], frames[10:12])
    assert min(psnr(result[t], clean[t]) for t in (9, 12)) > 40
