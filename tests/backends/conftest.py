import pytest
from support.seeded_networks import with_coarse_flow
from support.stand_in_driver import StandInDriver
from support.stand_in_libraries import StandInLibraries
from support.traces import shared_traces

from ofr_sdk.engine import Engine
from ofr_sdk.export.exporter import export


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OFR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def engine():
    """The default engine in FP16, so that float16 and float32 both pass between its stages."""
    return Engine.load("dart.fp16")


@pytest.fixture(scope="session")
def engine_file():
    return "dart.fp16"


@pytest.fixture(scope="session")
def scanning():
    """An engine whose two passes each hold a scan."""
    return Engine.load("mgfrofr.fp16")


# With `--dist loadgroup`, the tests of one engine go to one process, which exports it once.
PAPER_MODELS = [
    pytest.param(model, marks=pytest.mark.xdist_group(f"paper-{model}"))
    for model in ("mgfrofr", "dart", "mambaofr", "rtn")
]


@pytest.fixture(scope="session", params=PAPER_MODELS)
def paper_engine(request):
    """In FP16, with flow at half size, since at 2K RAFT's full volume is past 2^31 elements."""
    with shared_traces():
        return export(with_coarse_flow(request.param), fp16=True)


@pytest.fixture
def driver():
    with StandInDriver().installed() as stand_in:
        yield stand_in


@pytest.fixture
def libraries(driver):
    with StandInLibraries(driver).installed() as stand_in:
        yield stand_in
