"""Background work keeps its order, its errors and its bounds."""

import threading
from itertools import count, islice

import pytest
from support import films
from support.mishaps import scan

from ofr_sdk.jobs import checksums
from ofr_sdk.media.formats import png
from ofr_sdk.media.overlap import QUEUE_BYTES, in_parallel, read_ahead
from ofr_sdk.media.reading import images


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


@pytest.mark.parametrize(
    ("module", "name"), [(images, "read_still"), (checksums, "_hash"), (png, "with_chunks")]
)
def test_a_sequence_is_read_hashed_and_written_on_every_thread(tmp_path, monkeypatch, module, name):
    threads, real, calls = 24, getattr(module, name), count()
    meeting, caller = threading.Barrier(threads, timeout=60), threading.get_ident()

    def together(*arguments):
        if threading.get_ident() != caller and next(calls) < threads:
            meeting.wait()
        return real(*arguments)

    monkeypatch.setattr(module, name, together)
    films.copier(threads).restore_file(scan(tmp_path / "in", 0, 30), tmp_path / "out")
    assert next(calls) >= threads and not meeting.broken
