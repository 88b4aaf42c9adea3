"""Finding the picture in a scan, and never cutting an ordinary one."""

import cv2
import numpy as np
import pytest
from support.overscan import barred, strip
from support.shots import dirty, shot

from ofr_sdk.analysis import area


def picture(photo="camera"):
    return dirty(shot(3, (192, 264), photo, speed=3), grain=0.01)[0]


def found(frames):
    return area.find(frames, frames.shape[1:])


def whole(frames):
    return 0, 0, frames.shape[2], frames.shape[1]


@pytest.mark.parametrize("level", [0, 0.09])
@pytest.mark.parametrize("bars", [(44, 44, 0, 0), (0, 0, 25, 26), (30, 30, 20, 20), (6, 0, 0, 0)])
def test_bars_are_found_to_the_pixel(bars, level):
    frames, box = barred(0.1 + 0.8 * picture(), *bars, level=level)
    assert found(frames) == (box, False)


def test_bars_are_found_to_the_pixel_in_a_reduced_copy():
    frames, box = barred(np.repeat(np.repeat(picture(), 4, 1), 4, 2), 131, 133)
    size = frames.shape[2] // 4, frames.shape[1] // 4
    small = [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames]
    assert area.find(small, frames.shape[1:]).box == box


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize(
    "scan",
    [
        {},
        {"track": "density", "overscan": 0},
        {"track": None, "overscan": 4},
        {"overscan": -1.5, "margins": (5, 30.2)},
    ],
)
def test_perforations_print_tracks_and_other_frames_are_left_out(scan, negative):
    frames, box = strip(picture("coins"), **scan)
    np.testing.assert_allclose(found(1 - frames if negative else frames).box, box, atol=1)


@pytest.mark.parametrize("sharpening", [-1, 1])
def test_a_soft_or_a_sharpened_scan_has_the_same_area(sharpening):
    frames, box = strip(picture("coins"))
    soft = np.stack([cv2.GaussianBlur(frame, (0, 0), 1.2) for frame in frames])
    frames = 0.1 + 0.6 * (frames + sharpening * (frames - soft))
    np.testing.assert_allclose(found(frames).box, box, atol=4)


def test_a_night_scene_does_not_stop_a_crop_but_a_wider_picture_does():
    day, box = barred(0.1 + 0.8 * picture(), 40, 40)
    dark = picture("coins")
    night(dark)
    size, wide = day.shape[1:], shot(3, day.shape[1:])
    assert area.around_all([day, barred(dark, 40, 40)[0], day * 0, day], size) == box
    assert area.around_all([day, wide, day], size) == whole(day)


def test_the_gates_soft_edge_goes_with_a_border_and_is_none_by_itself():
    frames = 0.2 + 0.7 * picture()
    frames[..., :2] *= np.float32([0.6, 0.85])
    frames[:, -1] *= 0.5
    assert found(barred(frames, 30, 30)[0]) == ((32, 0, 262, 191), False)
    assert found(frames).box == whole(frames)


def test_the_hairline_between_small_gauge_frames_is_an_edge():
    frames = picture("coins")
    frames[:, :2] *= 0.4
    rolled = np.concatenate([frames[:, -40:], frames, frames[:, :30]], 1)
    frames, _ = barred(rolled, 60, 20)
    frames[:, 110:160, 20:58] = 1
    np.testing.assert_allclose(found(frames).box, (60, 42, 264, 190), atol=3)


def night(frames):
    y, x = np.mgrid[-1:1:192j, -1:1:264j]
    frames *= np.clip(1.6 - 2.5 * np.hypot(x, y), 0, 1)


def black_sky(frames):
    frames[:, :60] = 0


def dark_wall(frames):
    frames[:, :, :70] = 0


def posts(frames):
    frames[:, :, 30:40] = frames[:, :, -40:-30] = 0


def title(frames):
    card = cv2.rectangle(np.full(frames.shape[1:], 5, np.uint8), (20, 16), (243, 175), 230, 2)
    for line in range(3):
        cv2.putText(card, "THAT NIGHT", (45, 65 + 40 * line), 0, 0.9, 230, 2)
    frames[:] = card / 255


@pytest.mark.parametrize("scene", [night, black_sky, dark_wall, posts, title])
def test_a_dark_scene_is_not_a_border(scene):
    frames = picture("coins")
    scene(frames)
    assert found(frames).box == whole(frames)


def test_a_dark_scene_beside_a_bar_is_kept_and_reported():
    frames = picture("coins")
    dark_wall(frames)
    frames, box = barred(frames, 40, 40)
    assert found(frames) == (box, True)


def test_the_black_frames_of_a_fade_have_no_say():
    frames, box = barred(picture(), 40, 40)
    assert found(frames * 0) is None
    assert found(np.concatenate([frames * 0, frames * 0.01, frames * 0.5])) == (box, False)
