"""Every graph in ONNX Runtime's real CUDA provider, on libraries that only count."""

import pytest
from support import empty_cuda

from ofr_sdk.engine.file import shipped_names

AT_2K = (1560, 2048)
# A launch costs the host about 5 microseconds. One scan's standard body would be over 20,000.
MAX_LAUNCHES = {"compact": 1500, "paper": 12_000}


@pytest.fixture(scope="module")
def empty_libraries(tmp_path_factory):
    return empty_cuda.build(tmp_path_factory.mktemp("cuda"))


def total(stages, count):
    return sum(stage[count] for stage in stages.values())


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_engine_stays_on_the_gpu_in_few_launches(empty_libraries, name):
    stages = empty_cuda.survey(empty_libraries, name, AT_2K)
    assert [warning for stage in stages.values() for warning in stage["warnings"]] == []
    assert total(stages, "transfers") == total(stages, "waits") == 0
    assert min(stage["launches"] for stage in stages.values()) > 0
    # A frame is warped up to four times, and its backward pass may run twice.
    runs = {"warp": 4, "backward": 2}
    launches = sum(runs.get(stage, 1) * counts["launches"] for stage, counts in stages.items())
    assert launches < MAX_LAUNCHES["compact"]


def test_arenas_can_be_given_back_after_each_run(empty_libraries):
    kept, shrunk = (
        total(empty_cuda.survey(empty_libraries, "fast", AT_2K, shrink), "bytes_held")
        for shrink in (False, True)
    )
    assert shrunk < kept / 10


@pytest.mark.slow
def test_a_paper_size_engine_stays_on_the_gpu(empty_libraries, paper_engine, tmp_path):
    paper_engine.save(tmp_path / "paper.ofr")
    stages = empty_cuda.survey(empty_libraries, tmp_path / "paper.ofr", (256, 256))
    assert [warning for stage in stages.values() for warning in stage["warnings"]] == []
    assert total(stages, "transfers") == 0
    refinements = 2 * paper_engine.manifest.traits.flow_iterations * stages["refine"]["launches"]
    assert total(stages, "launches") + refinements < MAX_LAUNCHES["paper"]
