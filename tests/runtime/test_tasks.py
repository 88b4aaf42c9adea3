import threading
import time
from concurrent.futures import Future

import numpy as np
import pytest
from support.shots import dirty, restored, shot

from ofr_sdk import Restorer
from ofr_sdk.engine.file import shipped_names
from ofr_sdk.pipeline.tasks import Dataflow, Inline


@pytest.mark.parametrize("seed", range(4))
def test_any_graph_of_tasks_runs_in_an_order_that_works(seed):
    rng, start = np.random.default_rng(seed), Future()
    futures, expected = [start], [1]
    with Dataflow(3) as pool:
        for _ in range(200):
            needs = rng.integers(len(futures), size=2)
            inputs = [futures[index] for index in needs]
            futures.append(pool.submit(sum, inputs))
            expected.append(sum(expected[index] for index in needs))
        start.set_result(1)
        assert [future.result(30) for future in futures] == expected


def test_a_waiting_task_holds_no_thread_and_gets_the_error():
    late = Future()
    with Dataflow(1) as pool:
        waiting = pool.submit(str, late)
        assert pool.submit(int, "7").result(30) == 7
        late.set_exception(KeyError("frame"))
        with pytest.raises(KeyError, match="frame"):
            waiting.result(30)


@pytest.mark.parametrize("pool", [Inline, lambda: Dataflow(2)])
def test_a_task_is_handed_values_and_runs_after_what_it_names(pool):
    log = []
    with pool() as tasks:
        first = tasks.submit(lambda: time.sleep(0.02) or log.append("first"))
        seven = tasks.submit(int, "7")
        last = tasks.submit(lambda *given: [*log, *given], {1: [seven]}, (seven, 2), after=[first])
        assert last.result(30) == ["first", {1: [7]}, (7, 2)]


@pytest.mark.parametrize("name", shipped_names())
def test_no_task_of_a_restoration_waits_for_another(name, monkeypatch):
    result = Future.result

    def impatient(future, timeout=None):
        in_pool = threading.current_thread().name.startswith("ofr")
        return result(future, 0 if in_pool else timeout)

    monkeypatch.setattr(Future, "result", impatient)
    frames = dirty(shot(40, (48, 64), "astronaut"))[0]
    assert len(restored(Restorer(name, backend="cpu", threads=4), frames)) == 40
