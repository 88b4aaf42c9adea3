"""What becomes of a repair, for given odds from the judge."""

import numpy as np
import pytest

from ofr_sdk.analysis import candidates, repairs

SIZE = 240, 320
SPECK, PILLAR = np.s_[100:106, 100:106], np.s_[20:220, 100:124]


def verdict(place, odds):
    cleaned = np.full(SIZE, 0.4, np.float32)
    given, masks = cleaned.copy(), np.zeros((2, *SIZE), np.uint8)
    given[place], masks[0][place] = 0.7, 255
    found = candidates.find(candidates.Proposal([given], [cleaned], [masks], None))
    return repairs.second_opinion({0: found}, lambda _: np.array([odds]), SIZE, found.mass)


@pytest.mark.parametrize(
    ("place", "odds", "stands"),
    [(SPECK, -0.5, True), (SPECK, 0.5, False), (PILLAR, -0.5, False), (PILLAR, -2.5, True)],
)
def test_a_huge_repair_needs_a_surer_judge_than_a_speck(place, odds, stands):
    opinion = verdict(place, odds)
    assert [repair.applied for repair in opinion.repairs] == [stands]
    assert (opinion.taken_back is None) == stands
