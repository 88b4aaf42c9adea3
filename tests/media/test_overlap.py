"""Background work keeps its order, its errors and its bounds."""

import threading
from itertools import count, islice

import pytest

from ofr_sdk.media.overlap import QUEUE_BYTES, in_parallel, read_ahead


@pytest.mark.parametrize(("threads", "item_bytes", "most"), [(1, 1, 1), (4, QUEUE_BYTES // 3, 4)])
def test_reading_runs_ahead_only_as_far_as_its_bytes_allow(threads, item_bytes, most):
    drawn = []
    items = (drawn.append(threading.get_ident()) or number for number in count())
    for number in islice(read_ahead(items, threads, item_bytes), 50):
        assert 0 < len(drawn) - number <= most
    assert (threading.get_ident() in drawn) == (threads == 1)


def test_every_result_before_a_failure_arrives():
    results = []
    with pytest.raises(ZeroDivisionError):
        for result in in_parallel(lambda n: 60 // (5 - n), range(40), 4, 1):
            results.append(result)
    assert results == [12, 15, 20, 30, 60]
