"""Filling holes, on small planes."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ofr_sdk.analysis.holes import Holed, motion
from ofr_sdk.repair.fill import fill
from ofr_sdk.repair.marked_hair import narrowed

HOLE = np.zeros((64, 96), np.uint8)
HOLE[:44, 42:54] = 255


def filled(lumas, holes, centre):
    frames = [Holed([luma], hole) for luma, hole in zip(lumas, holes, strict=True)]
    near = dict(enumerate(frames, -centre))
    return fill(near, lambda a, b: motion(near[a], near[b])[0])[0]


def scene(seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(64, 160)), (0, 0), 2)
    return (0.5 + 0.12 * noise / noise.std()).astype(np.float32)


def test_what_a_hair_hides_is_taken_from_where_the_pan_shows_it_despite_flicker():
    clean = [scene()[:, 3 * n :][:, :96] + np.float32(0.03 * (n % 2)) for n in range(13)]
    out = filled([np.where(HOLE, 0, luma) for luma in clean], [HOLE] * 13, 6)
    alone = filled([np.where(HOLE, 0, clean[6])], [HOLE], 0)
    assert (
        np.abs(out - clean[6])[HOLE > 0].mean() < 0.015 < np.abs(alone - clean[6])[HOLE > 0].mean()
    )


def test_an_edge_carries_on_across_a_hole_that_no_frame_sees_into_and_is_steady():
    rows, columns = np.mgrid[:64, :96]
    clean = np.where(rows > 0.3 * columns + 8, 0.2, 0.8).astype(np.float32)
    lumas = clean + np.random.default_rng(0).normal(0, 0.02, (7, 64, 96)).astype(np.float32)
    first, second = (filled(lumas, [HOLE] * 7, centre)[HOLE > 0] for centre in (3, 4))
    assert np.mean(np.abs(first - clean[HOLE > 0]) > 0.2) < 0.04
    assert np.median(np.abs(first - second)) < 0.003


def test_a_frame_that_shows_something_else_lends_nothing():
    flat = np.full((64, 96), 0.5, np.float32)
    out = filled([(scene()[:, :96] - 0.5) * 2 + 0.5, flat], [None, HOLE], 1)
    assert np.abs(out - 0.5).max() < 0.03


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.integers(2, 6), st.integers(2, 6), st.sampled_from([0.01, 0.3, 0.9, 1]), st.integers(0, 9)
)
def test_any_hole_is_filled_with_numbers_that_owe_nothing_to_what_it_held(
    down, across, share, seed
):
    rng, size = np.random.default_rng(seed), (8 * down, 8 * across)
    hole = (rng.random(size) < share).astype(np.uint8) * 255
    luma = scene(seed)[: size[0], : size[1]].copy()
    dark, light = (filled([luma, np.where(hole, v, luma)], [None, hole], 1) for v in (0, 1))
    assert np.isfinite(dark).all() and (dark == luma)[hole == 0].all()
    assert np.abs(dark - light).max() < 0.02


def hair(picture, level=0.05):
    return cv2.polylines(picture, [np.array([(44, 0), (50, 20), (62, 38)])], False, level, 2)


def blot(picture, level):
    return cv2.circle(picture, (40, 28), 9, level, -1)


@pytest.mark.parametrize(
    ("damage", "is_narrowed"),
    [
        (hair, True),
        (lambda picture: hair(picture, 0.95), True),
        (lambda picture: cv2.line(hair(picture), (0, 40), (95, 44), 0.05, 2), False),
        (lambda picture: cv2.line(picture, (0, 0), (95, 50), 0.05, 2), False),
        (lambda picture: cv2.circle(picture, (50, 22), 17, 0.05, 2), False),
        (lambda picture: blot(hair(picture), 0.95), False),
        (lambda picture: blot(picture, 0.05), False),
        (lambda picture: picture, False),
    ],
    ids=["dark", "light", "branched", "wire", "ring", "hair and decay", "decay", "nothing"],
)
def test_a_mark_is_narrowed_only_if_it_holds_a_hair_and_no_other_damage(damage, is_narrowed):
    clean, mark = 0.5 + (scene()[:, :96] - 0.5) / 8, np.zeros((64, 96), np.uint8)
    mark[:46, 28:72] = 255
    luma = damage(clean.copy())
    hole = narrowed(mark, [luma], luma)
    assert hole[(luma != clean) & (mark > 0)].all() and not hole[mark == 0].any()
    assert hole.sum() < mark.sum() / 3 if is_narrowed else (hole == mark).all()
