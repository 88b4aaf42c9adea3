import pytest
from support.stand_in_driver import StandInDriver
from support.stand_in_torch import stand_in_torch


@pytest.fixture
def driver():
    """Kernel launches run the host build of the same source."""
    with StandInDriver().installed() as stand_in, stand_in_torch(stand_in):
        yield stand_in
