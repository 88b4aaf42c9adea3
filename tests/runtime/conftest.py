import pytest

from ofr_sdk import Restorer


@pytest.fixture(scope="session")
def restorer():
    return Restorer(backend="cpu", threads=2)
