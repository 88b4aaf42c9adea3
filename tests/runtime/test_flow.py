import numpy as np
import pytest
from support.shots import dirty, shot

from ofr_sdk.analysis import flow


@pytest.mark.parametrize("preset", flow.PRESETS.values())
@pytest.mark.parametrize("speed", [0, 0.4, 6.3])
def test_both_flows_follow_a_pan_through_dirt_and_flicker(preset, speed):
    a, b = dirty(shot(2, (160, 200), "coins", speed), flicker=0.05)[0]
    ahead, back = flow.flows(*(flow.reduce(p, preset.refine) for p in (a, b)), preset)
    assert np.median(np.abs(ahead - np.reshape([-speed, 0], (2, 1, 1)))) < 0.15
    assert np.median(np.abs(back - np.reshape([speed, 0], (2, 1, 1)))) < 0.15


def test_a_guide_covers_a_blotch_and_nothing_else():
    clean = shot(3, (160, 200), speed=2)
    frames = clean.copy()
    frames[1, 60:100, 50:120] = 1

    def guide(clip):
        return flow.without_blotches(clip[1], *(flow.reduce(f, flow.CELL) for f in clip))

    assert np.abs(guide(frames) - clean[1])[60:100, 50:120].mean() < 0.06
    np.testing.assert_array_equal(guide(frames)[:, 150:], clean[1][:, 150:])
    np.testing.assert_array_equal(guide(clean), clean[1])
