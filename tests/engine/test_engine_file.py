import json
import zipfile

import pytest

from ofr_sdk import Engine, EngineError, Restorer
from ofr_sdk.engine.file import SHIPPED, shipped_names
from ofr_sdk.export.checks.comparison import compare
from ofr_sdk.training import checkpoint

DEFAULT = SHIPPED / "dart.ofr"


def rewritten(path, member, change):
    with zipfile.ZipFile(DEFAULT) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, (change if name == member else bytes)(source.read(name)))
    return path


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_engine_agrees_with_its_checkpoint(name):
    assert compare(Engine.load(name), checkpoint.load(SHIPPED / f"{name}.safetensors")) > 80


def test_saving_and_loading_keeps_an_engine(tmp_path):
    engine = Engine.load()
    engine.save(tmp_path / "copy.ofr")
    copy = Engine.load(tmp_path / "copy.ofr")
    assert (copy.manifest, copy.graphs, copy.sha256) == (
        engine.manifest,
        engine.graphs,
        engine.sha256,
    )


@pytest.mark.parametrize(
    "spoil", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:90000] + b"rot" + b[90003:]]
)
def test_a_damaged_file_is_named(tmp_path, spoil):
    (tmp_path / "spoilt.ofr").write_bytes(spoil(DEFAULT.read_bytes()))
    with pytest.raises(EngineError, match=r"spoilt\.ofr: damaged"):
        Restorer(tmp_path / "spoilt.ofr")


def test_a_damaged_graph_is_named(tmp_path):
    with pytest.raises(EngineError, match=r"e\.ofr: damaged.*stage fuse"):
        Restorer(rewritten(tmp_path / "e.ofr", "fuse.onnx", lambda b: b[:999]), backend="cpu")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    def newer(text):
        return json.dumps(json.loads(text) | {"format_version": 3})

    with pytest.raises(EngineError, match=r"e\.ofr: engine format 3 is newer.*upgrade"):
        Restorer(rewritten(tmp_path / "e.ofr", "manifest.json", newer))


def test_a_missing_engine_lists_the_shipped_ones():
    with pytest.raises(EngineError, match=r"drat: no such engine.*dart"):
        Restorer("drat")
