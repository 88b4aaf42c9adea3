import pytest
from support.seeded_networks import seeded
from support.stand_in_driver import StandInDriver
from support.stand_in_libraries import StandInLibraries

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


@pytest.fixture(scope="session", params=["mgfrofr", "dart", "mambaofr", "rtn"])
def paper_engine(request):
    """In FP16, with flow at half size, since at 2K RAFT's full volume is past 2^31 elements."""
    return export(seeded(request.param, "paper", flow_scale=2), fp16=True)


@pytest.fixture
def driver():
    with StandInDriver().installed() as stand_in:
        yield stand_in


@pytest.fixture
def libraries(driver):
    with StandInLibraries(driver).installed() as stand_in:
        yield stand_in
