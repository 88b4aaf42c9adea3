"""The plugins' tests once more, on the bindings that users of the `tensorrt` back end have."""

import re
import subprocess
import sys
from pathlib import Path

from support.bindings import environment_for_full_bindings


def test_the_plugins_on_full_tensorrts_bindings(tmp_path):
    tests = Path(__file__).with_name("test_plugins.py")
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", tests]
    done = subprocess.run(
        [*command, "-k", "not real_parser and (not warp_plugin or cubic)"],
        env=environment_for_full_bindings(tmp_path),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    assert re.search(r"registry_finds_each_creator_once\S* PASSED", done.stdout)
