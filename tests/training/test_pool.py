import numpy as np
import pytest
import torch
from support.clip_sources import quick_pan, unreadable

from ofr_sdk.analysis import flow
from ofr_sdk.errors import MediaError
from ofr_sdk.training.data.loader import Loader
from ofr_sdk.training.data.pool import Pool, PoolSettings

CPU = torch.device("cpu")
DIS = flow.PRESETS["dis"]
SETTINGS = PoolSettings((5, 96, 128), regions=3, steps_per_region=0.5)


def test_crops_agree_with_their_flows_however_they_are_turned():
    batch = Pool(quick_pan, DIS, SETTINGS, 0, Loader(CPU)).batch(0, 24, (3, 48, 64))
    assert torch.equal(batch["frame"], batch["target"])
    for clip in range(24):
        frames, masks = (batch[name][:, clip, 0].numpy() for name in ("frame", "true_masks"))
        assert (masks == (frames > 0.5)).all() or (masks == (frames < 0.5)).all()
        for side, other in ("previous", 0), ("next", 2):
            found = flow.warp(frames[other], batch[f"flow_{side}"][1, clip].numpy())
            error = found - batch[f"aligned_{side}"][1, clip, 0].numpy()
            assert np.abs(error[16:-16, 16:-16]).max() < 0.01


def test_a_pool_that_starts_late_in_other_processes_gives_the_same_batch():
    whole = Pool(quick_pan, DIS, SETTINGS, 0, Loader(CPU))
    expected = [whole.batch(step, 2, (3, 48, 64)) for step in range(4)][-1]
    late = Pool(quick_pan, DIS, SETTINGS, 0, Loader(CPU, workers=2), first_step=3)
    torch.testing.assert_close(late.batch(3, 2, (3, 48, 64)), expected, rtol=0, atol=0)


def test_a_worker_passes_on_its_error_as_it_is():
    with pytest.raises(MediaError, match=r"^reel\.mkv: not a readable video$"):
        Pool(unreadable, DIS, SETTINGS, 0, Loader(CPU, workers=1)).batch(0, 1, (3, 48, 64))
