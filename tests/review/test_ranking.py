"""Ranking repairs, and following one through the frames that it lasts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ofr_sdk.decisions import Decisions
from ofr_sdk.evidence import ranking, verdicts
from ofr_sdk.evidence.ranking import Repairs

KINDS = "dirt", "scratch", "hair"
ROW = [("frame", "u4"), ("box", "u2", 4), ("kind", "u1"), ("doubt", "f2"), ("applied", "?")]


def repairs(rows, cuts=()):
    rows = [(f, box, KINDS.index(kind), doubt, applied) for f, box, kind, doubt, applied in rows]
    return Repairs(np.array(sorted(rows), ROW), KINDS, cuts)


def test_a_repair_that_lasts_is_one_item_and_stops_at_a_cut():
    hair = [(f, (40 + f, 0, 20, 30), "hair", 0.9 if f == 6 else 0.3, False) for f in range(3, 14)]
    speck = [(6, (50, 10, 3, 3), "dirt", 0.5, True)]
    items = repairs(hair + speck, cuts=[10]).ranked(9)
    assert [(item.kind, item.frames) for item in items] == [
        ("hair", (3, 10)),
        ("dirt", (6, 7)),
        ("hair", (10, 14)),
    ]
    assert (items[0].frame, items[0].box) == (6, (46, 0, 20, 30))


def test_a_scratch_is_one_item_though_it_wanders_and_breaks():
    pieces = [(f, top) for f in (0, 1, 2, 5, 6, 10) for top in (0, 60)]
    rows = [(f, (30 + f, top, 2, 40), "scratch", 0.5, True) for f, top in pieces]
    other = [(f, (50, 0, 2, 100), "scratch", 0.1, True) for f in range(11)]
    items = repairs(rows + other).ranked(9)
    assert [item.frames for item in items] == [(0, 7), (10, 11), (0, 11)]
    assert items[0].places[0] == (0, (30, 0, 2, 100))


def test_specks_that_only_touch_in_the_next_frame_stay_apart():
    rows = [(0, (10, 10, 4, 4), "dirt", 0.2, True), (1, (0, 0, 30, 30), "dirt", 0.2, True)]
    assert [item.box for item in repairs(rows).ranked(9)] == [(0, 0, 30, 30), (10, 10, 4, 4)]


@pytest.mark.parametrize("only", [{}, {"kind": "hair"}, {"applied": False}], ids=str)
def test_ranking_in_batches_gives_every_repair_once_in_order(only, monkeypatch):
    monkeypatch.setattr(ranking, "CHUNK", 64)
    monkeypatch.setattr(ranking, "FIRST_BATCH", 5)
    rng = np.random.default_rng(0)
    rows = [
        (2 * f, (9, 9, 3, 3), KINDS[2 * rng.integers(2)], rng.integers(9) / 8, rng.random() < 0.7)
        for f in range(500)
    ]
    wanted = [
        r for r in rows if r[2] == only.get("kind", r[2]) and r[4] == only.get("applied", r[4])
    ]
    film = repairs(rows)
    start = film.ranked(7, **only)
    items = film.ranked(10**4, **only)
    assert [item.frame for item in items] == [r[0] for r in sorted(wanted, key=lambda r: -r[3])]
    assert start == items[:7]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 2), min_size=1, max_size=30), st.booleans())
def test_a_rejection_covers_each_place_and_little_else(steps, applied):
    path = 60 + np.cumsum(steps, axis=0)
    rows = [(f, (x, y, 16, 16), "dirt", 0.5, applied) for f, (x, y) in enumerate(path.tolist())]
    (item,) = repairs(rows).ranked(9)
    decisions = Decisions(regions=verdicts.regions_for(item, False, (150, 150)))
    for frame, box in item.places:
        (region,) = decisions.regions_at(frame, "protect" if applied else "repair")
        assert ranking.union([region.box, box]) == region.box
        assert region.box[2] * region.box[3] <= 1.5 * 24 * 24
    assert not decisions.regions_at(len(steps))
    assert verdicts.verdict(item, decisions) == ("rejected" if applied else "marked")


def test_accepting_a_blotch_says_nothing_of_a_speck_within_its_box():
    rows = [(0, (0, 0, 40, 40), "dirt", 0.9, True), (0, (1, 1, 3, 3), "dirt", 0.2, True)]
    items = repairs(rows).ranked(9)
    decisions = Decisions(regions=verdicts.regions_for(items[0], True, (99, 99)))
    assert [verdicts.verdict(item, decisions) for item in items] == ["accepted", None]
