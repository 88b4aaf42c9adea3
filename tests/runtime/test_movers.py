import numpy as np
import pytest

from ofr_sdk.analysis import movers


def frame(size, side, x):
    plane = np.full(size, 0.4, np.float32)
    plane[size[0] // 2 :, x:][:side, :side] = 0.9
    return plane


@pytest.mark.parametrize(
    ("size", "side", "step"), [((480, 640), 6, 20), ((480, 640), 34, 45), ((2160, 4096), 90, 120)]
)
@pytest.mark.parametrize("lags", [(-1, 1), (1, 2), (-1, -2)])
def test_only_what_moves_evenly_is_an_object(size, side, step, lags):
    middle, still = size[1] // 2, np.zeros((2, size[0] // 4, size[1] // 4), np.float32)
    given, repaired = frame(size, side, middle), frame(size, 0, 0)
    boxes = movers.specks(np.uint8(255) * (given != repaired))

    def objects(*others):
        witnesses = [movers.Witness(o, still, lag) for o, lag in zip(others, lags, strict=True)]
        return len(list(movers.moving(boxes, given, repaired, witnesses)))

    near, far = (frame(size, side, middle + lag * step) for lag in lags)
    assert objects(near, far) == 1
    assert objects(near, frame(size, side, middle + lags[1] * step // 2)) == 0
    assert objects(near, repaired) == 0
    assert objects(*(frame(size, 3 * side, middle + lag * step) for lag in lags)) == 0
