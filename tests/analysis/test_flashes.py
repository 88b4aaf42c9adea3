"""Which frames are flashes, and that none is taken for a cut."""

import numpy as np
import pytest
from support.shots import dirty, shot

from ofr_sdk.analysis import cuts

Y, X = np.mgrid[-1:1:96j, -1:1:128j].astype(np.float32)


def flashes(frames):
    thumbnails, past, found = [cuts.thumbnail(frame) for frame in frames], [], []
    for index, own in enumerate(thumbnails):
        cut, flash = cuts.judge(past[-cuts.PAST :], own, thumbnails[index + 1 :][: cuts.AHEAD])
        assert not cut
        (found if flash else past).append(index if flash else own)
    return found


@pytest.mark.parametrize("lit", [[12], [12, 13]])
@pytest.mark.parametrize(
    "light",
    [1.6, 1 + 1.5 * np.exp(-4 * ((X - 0.4) ** 2 + Y**2)), 1 + 1.2 * (X > 0.2)],
    ids=["whole", "glow", "one side"],
)
def test_light_on_the_scene_is_a_flash(light, lit):
    clean = shot(18, photo="coins") * 0.5
    clean[lit] *= light
    assert flashes(dirty(clean, flicker=0.02)[0]) == lit


@pytest.mark.parametrize("hold", [1, 2])
def test_heavy_flicker_is_no_flash(hold):
    frames = dirty(shot(60, speed=0.3), flicker=0.08)[0]
    assert flashes(np.repeat(frames, hold, 0)) == []


def test_a_large_white_blotch_is_no_flash():
    frames = dirty(shot(18) * 0.6)[0]
    frames[12][np.hypot(X, Y) < 0.6] = 1
    assert flashes(frames) == []
