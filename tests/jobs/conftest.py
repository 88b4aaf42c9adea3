import pytest
from support import films

from ofr_sdk import Restorer


@pytest.fixture(scope="session")
def restorer():
    return Restorer(backend="cpu", threads=1)


@pytest.fixture(scope="session")
def film(tmp_path_factory):
    """Four shots of ten frames. Tests must not change it."""
    return films.save(tmp_path_factory.mktemp("film") / "film.mkv", films.reel([10] * 4))


@pytest.fixture(scope="session")
def unbroken(restorer, film, tmp_path_factory):
    """The film's output and record, from one run with all the evidence."""
    output = tmp_path_factory.mktemp("unbroken") / "out.mkv"
    return output, restorer.restore_file(film, output, masks=True, side_by_side=True, report=True)
