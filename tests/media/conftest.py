import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import films


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    """79 small files of the kinds that archives bring."""
    folder = tmp_path_factory.mktemp("cases")
    script = Path(films.__file__).with_name("make_cases.sh")
    subprocess.run(["bash", script, folder], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def copy():
    """`restore_file` with restoration off."""
    return films.copier().restore_file


@pytest.fixture(scope="session")
def more(tmp_path_factory):
    """17 kinds of file that come from public bug reports."""
    folder = tmp_path_factory.mktemp("more")
    script = Path(films.__file__).with_name("make_more_cases.sh")
    environment = os.environ | {"PY": sys.executable}
    subprocess.run(["bash", script, folder], check=True, capture_output=True, env=environment)
    return folder
