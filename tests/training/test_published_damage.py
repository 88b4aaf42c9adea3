import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.training import panning, write_frames

from ofr_sdk.training.damage.published import dart_damage, rtn_damage, sharpened
from ofr_sdk.training.damage.textures import Textures


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sampled_from([rtn_damage, dart_damage]), st.integers(2, 4), st.integers(0, 9999))
def test_damage_is_seeded_and_in_range(model, count, seed):
    clean = panning(count, 40, 48)[..., 0].astype(np.float32) / 255
    kept = clean.copy()
    first, again = (model(clean, np.random.default_rng(seed), Textures()) for _ in range(2))
    np.testing.assert_array_equal(clean, kept)
    np.testing.assert_array_equal(first.frames, again.frames)
    assert first.frames.shape == first.target.shape == clean.shape
    assert first.masks.shape == (count, 2, 40, 48)
    for array in (first.frames, first.target, first.masks):
        assert array.dtype == np.float32
        assert -1e-6 <= array.min() <= array.max() <= 1 + 1e-6
    assert np.abs(first.frames - clean).mean() > 0.005


def test_the_target_is_sharpened_at_strong_edges_only():
    edge = np.where(np.arange(96) < 48, 0.3, 0.7).astype(np.float32) * np.ones((1, 8, 1), "f4")
    result = sharpened(edge)[0, 0]
    assert result[47] < 0.25 and result[48] > 0.75
    np.testing.assert_array_equal(sharpened(edge / 10), edge / 10)


@pytest.mark.parametrize("model", [rtn_damage, dart_damage])
def test_scanned_textures_damage_the_picture_where_the_masks_say(tmp_path, model):
    spot, line = np.full((2, 1, 400, 400), 255, np.uint8)
    spot[:, 150:250, 150:250] = line[..., 180:220] = 0
    write_frames(tmp_path, spot, "dust.png")
    write_frames(tmp_path / "Lines", line)
    clean, textures = np.full((3, 48, 48), 0.5, np.float32), Textures(tmp_path)
    clips = [model(clean, np.random.default_rng(seed), textures) for seed in range(20)]
    masks = np.concatenate([clip.masks for clip in clips])
    errors = np.concatenate([np.abs(clip.frames - clip.target) for clip in clips])
    for kind in range(2):
        assert errors[masks[:, kind] > 0.6].mean() > 2 * errors[masks.max(1) == 0].mean()
