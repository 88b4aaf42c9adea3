"""What befalls jobs, and the check that an output's records are true afterwards."""

import hashlib
import json
import os
import sys
import traceback
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest

from ofr_sdk import OfrError

KILLED, REFUSED = 9, 1
_CHANGES = ("os.rename", "os.remove", "os.rmdir")


class Stopped(Exception):
    pass


def interrupt(restorer, source, output, after, **options):
    """Cancel a job once it has done this many frames."""

    def progress(done, total):
        if done >= after:
            raise Stopped

    existed = output.exists()
    with pytest.raises(Stopped):
        restorer.restore_file(source, output, progress=progress, **options)
    assert output.exists() == existed


def run_until(change, work, error=None):
    """Run `work` in a child that dies, or meets `error`, at this renaming or removal of a file.

    Returns KILLED, REFUSED for an OfrError or OSError, or 0 if it finished.
    """
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, KILLED, REFUSED)
        return status
    changes = count()

    def hook(event, arguments):
        if event in _CHANGES and next(changes) == change:
            if error:
                raise error
            os._exit(KILLED)

    sys.addaudithook(hook)
    try:
        work()
    except (OfrError, OSError):
        os._exit(REFUSED)
    except BaseException:
        traceback.print_exc()
        os._exit(2)
    os._exit(0)


def zero(path):
    """Zero up to 4 kB in the middle of a file, and keep its size."""
    size = path.stat().st_size
    with path.open("r+b") as file:
        file.seek(size // 2)
        file.write(bytes(min(4096, size - size // 2)))


def scan(folder, first, frames, seed=0, name="s_{:07}.png"):
    """A reel of small pictures of noise, numbered from `first`."""
    folder.mkdir(parents=True, exist_ok=True)
    pictures = np.random.default_rng([seed, first]).integers(256, size=(frames, 16, 16), dtype="u1")
    for number, picture in enumerate(pictures, first):
        (folder / name.format(number)).write_bytes(cv2.imencode(".png", picture)[1].data)
    return folder


def pictures_in(folder):
    """The samples of each PNG file, by name."""
    files = sorted(folder.glob("[!.]*.png"))
    return {
        p.name: cv2.imdecode(np.fromfile(p, "u1"), cv2.IMREAD_UNCHANGED).tobytes() for p in files
    }


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def record_of(output):
    return json.loads(Path(f"{output}.ofr.json").read_bytes())


def recorded_frames(folder):
    """The names that the records of this folder's reels list. Asserts that each record is true."""
    names = []
    for path in [*folder.parent.glob(f"{folder.name}.ofr.json"), *folder.glob("*.ofr.json")]:
        label = str(path).removesuffix(".ofr.json")
        record = record_of(label)
        rows, output = record["frames"], record["output"]
        files = [folder / row["file"] for row in rows]
        sums = [sha256(file) for file in files]
        assert sums == [row["sha256"] for row in rows]
        whole = hashlib.sha256("".join(f"{one}\n" for one in sums).encode()).hexdigest()
        assert output["sha256"] == (whole if len(sums) > 1 else sums[0])
        assert (output["files"], output["bytes"]) == (len(rows), sum(map(os.path.getsize, files)))
        for ending, sidecar in record["sidecars"].items():
            assert sha256(Path(label + ending)) == sidecar["sha256"]
        names += [file.name for file in files]
    assert len(set(names)) == len(names)
    return sorted(names)
