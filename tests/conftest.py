import os
import signal

import pytest

# The tensors are tiny, and several test processes share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OFR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_configure():
    # A suite that a shell runs in the background ignores Ctrl+C, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
