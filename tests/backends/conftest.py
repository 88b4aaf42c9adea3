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
    """The compact DART in FP16, so that float16 and float32 both pass between its stages."""
    return export(seeded("dart", "compact"), fp16=True)


@pytest.fixture(scope="session")
def engine_file(engine: Engine, tmp_path_factory):
    path = tmp_path_factory.mktemp("engines") / "dart.ofr"
    engine.save(path)
    return str(path)


@pytest.fixture
def driver():
    with StandInDriver().installed() as stand_in:
        yield stand_in


@pytest.fixture
def libraries(driver):
    with StandInLibraries(driver).installed() as stand_in:
        yield stand_in
