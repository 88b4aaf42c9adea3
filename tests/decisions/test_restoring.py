"""What each decision does to the frames that a restorer gives."""

from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from support.films import OFF, reel, save

from ofr_sdk import Decisions, Engine, FrameError, MediaError, Restorer, SettingError
from ofr_sdk.decisions import Region, Shot
from ofr_sdk.strengths import Strengths

BOX = (20, 12, 16, 14)
INSIDE = np.s_[..., 12:26, 20:36]


def unmasked():
    """An engine that gives no masks, as those of the papers' size do."""
    fast = Engine.load("fast")
    traits = replace(fast.manifest.traits, masks=False, strengths=Strengths())
    return replace(fast, manifest=replace(fast.manifest, traits=traits))


def restored(frames, engine="fast", **settings):
    engine = unmasked() if engine == "unmasked" else engine
    restorer = Restorer(engine, backend="cpu", **{"threads": 1} | settings)
    return list(restorer.process(frames, details=True))


def pixels(results):
    return np.stack([result.frame for result in results]).astype(int)


def marking(frames, action="repair", **shape):
    return Decisions(regions=[Region(frames, action, **shape or {"box": BOX})])


def pan(count, size=(48, 64), colour=False, speed=1):
    """Clean uint8 frames."""
    noise = np.random.default_rng(1).normal(size=(size[0], size[1] + speed * count, 3))
    scene = cv2.GaussianBlur(noise, (0, 0), 2.5)
    scene = (130 + 30 * scene / scene.std()).clip(0, 255).astype(np.uint8)
    scene = scene if colour else scene[..., 0]
    return np.stack([scene[:, speed * step :][:, : size[1]] for step in range(count)])


def test_settings_hold_for_their_own_frames_alone():
    frames = reel([10, 10])
    plain, other = pixels(restored(frames)), pixels(restored(frames, dirt=0, flicker=0.5))
    shots = [Shot((3, 6), dirt=0, flicker=0.5), Shot((10, 20), **OFF)]
    decided = pixels(restored(frames, decisions=Decisions(shots=shots)))
    assert (plain[3:6] != other[3:6]).any()
    assert (decided == np.concatenate([plain[:3], other[3:6], plain[6:10], frames[10:]])).all()


@pytest.mark.parametrize("setting", [{"area": (8, 8, 48, 32)}, {"stabilise": 1}, {"dirt": 1}])
def test_a_shot_is_restored_as_if_the_job_had_its_setting(setting):
    frames = [np.roll(frame, n % 2, 0) for n, frame in enumerate(reel([9, 9], (96, 128)))]
    job = OFF if "dirt" in setting else {}
    decisions = Decisions(shots=[Shot((9, 18), **setting)])
    plain, decided = (pixels(restored(frames, decisions=d, **job)) for d in (None, decisions))
    assert (decided[:9] == plain[:9]).all() and (decided[9:] != plain[9:]).any()
    assert (decided[9:] == pixels(restored(frames[9:], **job | setting))).all()


def test_cuts_are_added_and_removed_and_nothing_crosses_a_new_one():
    frames = reel([12, 8])
    decisions = Decisions(added_cuts=[0, 5], removed_cuts=[12])
    results = restored(frames, decisions=decisions)
    assert [result.index for result in restored(frames) if result.cut] == [12]
    assert [result.index for result in results if result.cut] == [5]
    assert list(Restorer("fast", decisions=decisions).find_cuts(frames[2:], first=2)) == [5]
    assert (pixels(results[:5]) == pixels(restored(frames[:5]))).all()


@pytest.mark.parametrize(("engine", "interlaced"), [("fast", 0), ("fast", 1), ("unmasked", 0)])
def test_a_protected_region_keeps_its_detail_even_where_it_is_marked(engine, interlaced):
    frames = pan(7)
    frames[3, 17:21, 26:30] = 0
    regions = Region((3, 4), "protect", BOX), Region((3, 4), "repair", (24, 15, 8, 8))
    how = {"interlaced": bool(interlaced), "grain": 1}
    plain = restored(frames, engine, **how)
    results = restored(frames, engine, decisions=Decisions(regions=regions), **how)
    assert np.abs(pixels(results)[3] - frames[3])[INSIDE].max() <= 1  # levelling still applies
    assert np.abs(pixels(plain)[3] - frames[3])[INSIDE].max() > 10
    assert (pixels(results)[4:] == pixels(plain)[4:]).all()
    assert {repair.applied for repair in results[3].repairs if repair.kind == "marked"} == {False}


@pytest.mark.parametrize(
    ("engine", "settings", "length"),
    [("fast", {}, 24), ("fast", OFF, 4), ("fast", {"interlaced": True}, 4), ("unmasked", OFF, 4)],
)
def test_coloured_decay_is_filled_along_the_motion(engine, settings, length):
    clean = pan(length + 4, colour=True)
    frames = clean.copy()
    frames[2:-2, 12:26, 20:36] = 250, 40, 200
    results = restored(frames, engine, decisions=marking((2, 2 + length)), **settings)
    assert np.abs(pixels(results) - clean)[:, 12:26, 20:36].mean((1, 2, 3)).max() < 6
    kinds = [[repair.kind for repair in result.repairs].count("marked") for result in results]
    assert not any(kinds[:2] + kinds[-2:]) and all(kinds[2:-2])
    if settings == OFF:
        assert (pixels(results)[:, :, 44:] == frames[:, :, 44:]).all()


def test_a_fill_has_the_grain_around_it_and_is_the_same_on_any_threads():
    rng = np.random.default_rng(0)
    frames = (np.linspace(90, 150, 128) + rng.normal(0, 6, (8, 96, 128))).astype(np.uint8)
    frames[:, :60, 60:66] = 10
    decisions = marking((0, None), polygon=[(52, 0), (74, 0), (74, 64), (52, 64)])
    out = pixels(restored(frames, decisions=decisions, grain=0))
    error = out - np.linspace(90, 150, 128)
    assert 0.7 < error[:, :60, 54:72].std() / error[:, :60, 90:120].std() < 1.3
    assert np.abs(error[:, :60, 54:72].mean((1, 2))).max() < 2.5
    assert (out == pixels(restored(frames, decisions=decisions, grain=0, threads=3))).all()


@pytest.mark.parametrize("colour", [False, True])
def test_a_mark_leaves_the_other_repairs_and_their_grain_as_they_were(colour):
    clean = pan(5, (96, 128), colour)
    frames = (clean + np.random.default_rng(0).normal(0, 6, clean.shape)).astype(np.uint8)
    frames[2, 70:78, 100:108] = 0
    plain = pixels(restored(frames, grain=0))
    marked = pixels(restored(frames, grain=0, decisions=marking((0, None), box=(8, 8, 40, 56))))
    assert plain[2, 70:78, 100:108].mean() > 60 and (marked != plain)[:, 8:64, 8:48].mean() > 0.5
    marked[:, :72, :56] = plain[:, :72, :56]
    assert (marked == plain).all()


def test_a_loose_mark_around_a_hair_keeps_the_still_picture_beside_it():
    clean = (pan(1, (96, 128)) // 3 + 90).repeat(3, 0)
    frames = clean.copy()
    frames[:, :60, 62:65] = 10
    out = pixels(restored(frames, decisions=marking((0, 3), box=(34, 0, 60, 66)), **OFF))
    assert np.abs(out - clean)[:, :60, 62:65].mean() < np.abs(10.0 - clean).mean() / 10
    assert (out == clean)[:, :66, 34:94].mean() > 0.6


def test_a_flat_stain_does_not_pass_for_the_grain_of_its_fill():
    ramp = np.linspace(90, 150, 128)
    frames = (ramp + np.random.default_rng(0).normal(0, 6, (4, 96, 128))).astype(np.uint8)
    frames[:, 14:82, 14:82] = 120
    error = (
        pixels(restored(frames, grain=0, decisions=marking((0, 4), box=(14, 14, 68, 68)))) - ramp
    )
    fine = np.diff(error, axis=1)
    assert 0.7 < fine[:, 20:76, 20:76].std() / fine[..., 90:].std() < 1.3


def test_marks_on_a_repeat_and_on_a_flash_are_filled():
    clean = pan(12, speed=3).repeat(2, 0)
    held = clean.copy()
    held[11][INSIDE] += 3  # too slight to make it a new frame
    results = restored(held, decisions=marking((11, 12)), **OFF)
    assert results[11].repeat and (pixels(results) != held).any((1, 2)).nonzero()[0] == [11]
    flashed = pan(12)
    flashed[6] = 235
    flashed[6, 17:21, 26:30] = 0
    assert (restored(flashed)[6].frame == flashed[6]).all()
    assert restored(flashed, decisions=marking((6, 7)))[6].frame.min() > 220


def test_marks_add_to_the_delay_and_it_is_kept():
    restorer = Restorer("fast", decisions=marking((0, None)), threads=1)
    assert restorer.delay == Restorer("fast").delay + 24
    frames = np.repeat(pan(12, speed=3), 9, 0)
    waiting = np.cumsum([1 - len(restorer.push(frame)) for frame in frames])
    assert waiting.max() <= restorer.delay and len(restorer.flush()) == waiting[-1]


def test_decisions_that_cannot_be_followed_are_refused():
    with pytest.raises(SettingError, match="at frame 4, fast does not tell dirt"):
        Restorer(unmasked(), decisions=Decisions(shots=[Shot((4, 9), scratch=0)]))
    with pytest.raises(SettingError, match="no decisions"):
        Restorer(as_published=True, decisions=marking((0, 1)))
    with pytest.raises(SettingError, match="wholly outside the 64x48 frame"):
        restored(pan(2), decisions=marking((0, 1), box=(64, 0, 5, 5)))


def dirty():
    """Clean frames, the same with dirt that stays for three, and a matte with the dirt white."""
    clean = pan(10)
    matte = np.zeros_like(clean)
    matte[4:7, 16:24, 24:32] = 255
    return clean, np.where(matte, 5, clean), matte


@pytest.mark.parametrize("form", ["video", "infrared", "half-size frames", "0 and 1", "alpha"])
def test_a_matte_marks_dirt(tmp_path, form):
    clean, frames, matte = dirty()
    source = tmp_path / "matte"
    if form == "alpha":
        source = "alpha"
        rgba = np.stack([frames, frames, frames, 255 - matte], -1)
        frames = [av.VideoFrame.from_ndarray(frame, "rgba") for frame in rgba]
    elif form in ("half-size frames", "0 and 1"):
        source.mkdir()
        for number, frame in enumerate(matte):
            drawn = frame // 255 if form == "0 and 1" else frame[::2, ::2]
            cv2.imwrite(str(source / f"ir_{number + 100}.png"), drawn)
    else:
        base = np.random.default_rng(0).normal(200, 5, matte.shape)
        source = tmp_path / "matte.mkv"
        save(source, matte if form == "video" else np.where(matte, 60, base).astype(np.uint8))
    restorer = Restorer("fast", matte=source, **OFF)
    out = list(restorer.process(frames[2:], first=2))
    out = np.stack([f.to_ndarray()[..., 1] for f in out] if form == "alpha" else out).astype(int)
    assert np.abs(out - clean[2:]).max() < 20 and (out[:, 32:] == clean[2:, 32:]).all()


def test_a_video_matte_of_another_length_gets_a_note(tmp_path):
    _, frames, matte = dirty()
    restorer = Restorer("fast", matte=save(tmp_path / "matte.mkv", matte), **OFF)
    record = restorer.restore_file(save(tmp_path / "film.mkv", frames[:4]), tmp_path / "out.mkv")
    assert f"the matte has {len(matte)} frames, the film 4" in str(record["notes"])


def test_a_matte_that_is_not_this_films_is_refused(tmp_path):
    _, frames, matte = dirty()
    pictures = np.random.default_rng(0).integers(255, size=matte.shape, dtype=np.uint8)
    for wrong, cause in [
        (matte[:6], "ends before frame 6"),
        (matte[:, :20].copy(), "64x20, which does not fit a 64x48 film"),
        (pictures, "frame 0 looks like a picture"),
    ]:
        with pytest.raises(MediaError, match=cause):
            restored(frames, matte=save(tmp_path / "matte.mkv", wrong))
    with pytest.raises(MediaError, match="no such matte"):
        Restorer(matte=tmp_path / "missing.mkv")
    with pytest.raises(FrameError, match="grey uint8 has none"):
        restored(frames, matte="alpha")
