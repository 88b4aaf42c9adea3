"""What `mgfrofr` does for a viewing copy, and what it must leave as it is."""

import cv2
import numpy as np
import pytest
from support.shots import dirty, psnr, restored, shot

from ofr_sdk import Restorer


@pytest.fixture(scope="module")
def mgfrofr():
    return Restorer("mgfrofr", backend="cpu")


def blurred(frames, sigma):
    return np.stack([cv2.GaussianBlur(frame, (0, 0), sigma) for frame in frames])


def soft_print(clean):
    """Through a soft lens and a smaller JPEG, unlike any one draw of the training simulator."""

    def copied(frame):
        small = cv2.resize(frame, None, fx=0.625, fy=0.625, interpolation=cv2.INTER_AREA)
        data = cv2.imencode(".jpg", np.uint8(small * 255 + 0.5), [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
        decoded = np.float32(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE)) / 255
        return cv2.resize(decoded, frame.shape[::-1], interpolation=cv2.INTER_CUBIC)

    return np.stack([copied(frame) for frame in dirty(blurred(clean, 1), specks=0, grain=0.01)[0]])


def test_a_soft_print_gains_more_than_an_unsharp_mask_gives_and_does_not_shimmer(mgfrofr):
    clean = shot(8, (160, 192))
    given = soft_print(clean)
    result, faithful = (restored(r, given) for r in (mgfrofr, Restorer(backend="cpu", grain=1)))
    detail = faithful - blurred(faithful, 1.2)
    assert psnr(result, clean) > max(psnr(faithful + k * detail, clean) for k in (0, 1, 1.5, 2, 3))

    def shimmer(frames):  # the shot pans by a pixel a frame
        return (frames[1:, :, :-1] - frames[:-1, :, 1:]).std()

    assert shimmer(result) < shimmer(given)


def test_a_soft_background_stays_soft_behind_a_sharp_subject(mgfrofr):
    clean = shot(8, (160, 192))
    clean[..., 96:] = blurred(clean, 2)[..., 96:]
    result = restored(mgfrofr, dirty(clean, specks=0, grain=0.005)[0])
    slopes = [np.diff(frames[..., 104:]).std() for frames in (result, clean)]
    assert slopes[0] < 1.1 * slopes[1]


def test_a_sharpened_edge_has_no_halo(mgfrofr):
    clean = shot(8, (160, 192), speed=0)
    clean[:, 100:150, 20:60], clean[:, 100:150, 60:100] = 0.25, 0.75
    given = soft_print(clean)
    result = restored(mgfrofr, given)
    was, now = (frames[:, 112:138, 45:75].mean((0, 1)) for frames in (given, result))
    assert np.diff(now).max() > 1.3 * np.diff(was).max()
    assert np.ptp(now) < 0.5 * 1.1


def test_without_the_grains_strength_nothing_is_sharpened():
    given = soft_print(shot(6, (96, 128)))
    assert psnr(restored(Restorer("mgfrofr", backend="cpu", grain=0, flicker=0), given), given) > 50
