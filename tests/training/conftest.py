import pytest
from support.reference import write_checkpoint
from support.training import panning, run_training, write_frames, write_video


@pytest.fixture(scope="package")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    write_video(folder / "reel.mkv", panning(14))
    write_frames(folder / "000", panning(8, seed=1))
    write_frames(folder / "stills", panning(1, seed=2))
    return folder


@pytest.fixture(scope="package")
def restorer(footage, tmp_path_factory):
    """A tiny compact DART after a few steps."""
    folder = tmp_path_factory.mktemp("restorer")
    run_training("dart", footage, folder, changes=["steps=6"])
    return folder / "model.safetensors"


@pytest.fixture(scope="package")
def raft(tmp_path_factory):
    return write_checkpoint("raft", tmp_path_factory.mktemp("raft"))
