"""Engine formats 1 and 2, and files that only look like engines."""

import json
import struct
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ofr_sdk import Engine, EngineError
from ofr_sdk.engine import SHIPPED, file, formats, validation
from ofr_sdk.engine.manifest import TensorSpec

STORED = Path(__file__).parents[1] / "support" / "stored"
OLD = STORED / "dart-0.3.0.ofr"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, contents, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def with_value(stored, place, value):
    data = json.loads(stored)
    *parents, last = place
    inner = data
    for key in parents:
        inner = inner[key]
    if value is ...:
        del inner[last]
    else:
        inner[last] = value
    return json.dumps(data).encode()


def in_format_2(path):
    old = Engine.load(OLD)
    Engine(old.manifest, old.graphs).save(path)
    return path


@pytest.fixture(params=[1, 2])
def contents(request, tmp_path):
    return members(OLD if request.param == 1 else in_format_2(tmp_path / "new.ofr"))


@pytest.mark.parametrize(
    ("name", "design", "flow", "sha256"),
    [
        ("dart", "dart", (4, 2, True), "058dbd26d65d25817c3a74eb5c864cc5"),
        ("fast", "steered-median", (8, 4, False), "4fa7b1aeb1edd8f1f6e71a64f75a5cf3"),
        ("mgfrofr", "mgfrofr", (4, 2, True), "69b67f6277fc2c04a51855a92b799049"),
    ],
)
def test_a_format_1_engine_keeps_its_hash_flow_and_strengths(tmp_path, name, design, flow, sha256):
    Engine.load(STORED / f"{name}-0.3.0.ofr").save(tmp_path / "copy.ofr")
    engine = Engine.load(tmp_path / "copy.ofr")
    traits = engine.manifest.traits
    assert engine.sha256.startswith(sha256)
    assert engine.manifest.design == design
    assert (traits.flow.search, traits.flow.refine, traits.flow.cubic) == flow
    assert (traits.strengths.dirt, traits.strengths.grain) == (1, 1)


def test_format_2_stores_settings_that_no_preset_has(tmp_path):
    old = Engine.load(OLD)
    traits = old.manifest.traits
    flow, strengths = replace(traits.flow, stride=7), replace(traits.strengths, grain=0)
    traits = replace(traits, flow=flow, strengths=strengths)
    made = Engine(replace(old.manifest, traits=traits), old.graphs)
    made.save(tmp_path / "e.ofr")
    read = Engine.load(tmp_path / "e.ofr")
    assert (read.manifest, read.sha256) == (made.manifest, made.sha256)
    assert (read.manifest.traits.flow.stride, read.manifest.traits.strengths.grain) == (7, 0)


def test_a_dimension_is_fixed_or_follows_the_frame():
    assert TensorSpec((5, "3*H/4", "H/8*W/8")).shape_at(16, 24) == (5, 12, 6)
    assert TensorSpec((), "int32").shape_at(16, 24) == ()


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.ofr")), ids=lambda path: path.name)
def test_a_shipped_engine_passes_the_checks_that_loading_spares_it(path, tmp_path):
    assert Engine.load(zipped(tmp_path / "e.ofr", members(path))).sha256 == Engine.load(path).sha256


ODD = [
    ("traits/value_range", [0, 0], "value_range"),
    ("traits/value_range", [1, 0], "value_range"),
    ("traits/value_range", [0, float("nan")], "value_range"),
    ("traits/value_range", [0], "value_range"),
    ("traits/motion", "raft", "motion"),
    ("traits/motion", "graphs", "flow_iterations"),
    ("traits/channels", 3, "channels"),
    ("traits/multiple", 0, "multiple"),
    ("traits/multiple", 12, "multiple"),
    ("traits/min_size", 10**6, "min_size"),
    ("traits/block", 0, "block"),
    ("traits/block", "8", "block"),
    ("traits/look_ahead", -1, "look_ahead"),
    ("traits/tile", 8, "tile"),
    ("traits/window", [4, 9], "window"),
    ("traits/padding", "wrap", "padding"),
    ("traits/colour", 1, "traits.colour"),
    ("precision", "int4", "precision"),
    ("model", "two\nlines", "model"),
    ("format_version", "1", "format_version"),
    ("format_version", ..., "format_version"),
    ("stages", {}, "no stage fuse"),
    ("stages/warp", ..., "no stage warp"),
    ("stages/backward", ..., "no stage backward"),
    ("stages/fuse/outputs/masks", ..., "no masks"),
    ("stages/fuse/outputs/masks/shape", [1, 2, "H/2", "W"], "masks"),
    ("stages/fuse/outputs/masks/shape", [1, 2, "H/0", "W"], "shape"),
    ("stages/fuse/outputs/masks/shape", [2**20, 2, "H", "W"], "too large"),
    ("stages/fuse/outputs/masks/dtype", "object", "dtype"),
    ("stages/fuse/inputs/cells/dtype", "float16", "cells"),
]


@pytest.mark.parametrize(("place", "value", "named"), ODD)
def test_an_odd_manifest_is_refused_in_one_line(contents, tmp_path, place, value, named):
    contents["manifest.json"] = with_value(contents["manifest.json"], place.split("/"), value)
    with pytest.raises(EngineError, match=rf"^\S*odd\.ofr: [^\n]*{named}[^\n]*$"):
        Engine.load(zipped(tmp_path / "odd.ofr", contents))


@pytest.mark.parametrize("stored", [b"", b"[]", b"null", b"\xff", b"[" * 100_000])
def test_a_manifest_that_is_no_object_is_refused(tmp_path, stored):
    with pytest.raises(EngineError, match="damaged"):
        Engine.load(zipped(tmp_path / "e.ofr", {"manifest.json": stored}))


def test_swapped_graphs_are_refused(contents, tmp_path):
    contents |= {"encode.onnx": contents["fuse.onnx"], "fuse.onnx": contents["encode.onnx"]}
    with pytest.raises(EngineError, match="stage encode"):
        Engine.load(zipped(tmp_path / "e.ofr", contents))


def test_format_2_also_tells_apart_graphs_with_the_same_tensors(tmp_path):
    contents = members(in_format_2(tmp_path / "e.ofr"))
    contents["forward.onnx"] = contents["backward.onnx"]
    with pytest.raises(EngineError, match="stage forward is not the graph"):
        Engine.load(zipped(tmp_path / "e.ofr", contents))


def test_a_graph_may_not_read_other_files(tmp_path):
    contents = members(OLD)
    model = onnx.load_from_string(contents["fuse.onnx"])
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
    with pytest.raises(EngineError, match="another file"):
        Engine.load(zipped(tmp_path / "e.ofr", contents | {"fuse.onnx": model.SerializeToString()}))


@pytest.mark.parametrize("trick", ["honest", "lying", "bzip2"])
@pytest.mark.parametrize("member", ["manifest.json", "fuse.onnx"])
def test_a_member_that_inflates_is_refused_unread(tmp_path, monkeypatch, member, trick):
    monkeypatch.setattr(file, "MAX_BYTES", 8 * file.MIB)
    method = zipfile.ZIP_BZIP2 if trick == "bzip2" else zipfile.ZIP_DEFLATED
    contents = members(OLD)
    del contents[member]
    path = zipped(tmp_path / "e.ofr", contents)
    with zipfile.ZipFile(path, "a", method, compresslevel=1) as archive:
        archive.writestr(member, bytes(16 * file.MIB))
    if trick != "honest":
        data = bytearray(path.read_bytes())
        struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 1000)  # its unpacked size
        path.write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(EngineError, match=r"e\.ofr"):
            Engine.load(path)
        assert tracemalloc.get_traced_memory()[1] < 4 * file.MIB
    finally:
        tracemalloc.stop()


def places(data, prefix=()):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield (*prefix, key)
        if isinstance(value, dict | list) and key != "provenance":
            yield from places(value, (*prefix, key))


SEEDS = [members(OLD)["manifest.json"], formats.written(Engine.load(OLD).manifest, {})]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("HW/*08a\n", max_size=6)
JUNK = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=3
)
PLACES = st.sampled_from([(seed, place) for seed in SEEDS for place in places(json.loads(seed))])


@settings(max_examples=400, derandomize=True, deadline=None)
@given(PLACES, JUNK | st.just(...))
def test_any_manifest_is_either_refused_or_usable(target, value):
    try:
        manifest, _ = formats.parsed(with_value(*target, value))
        validation.check_manifest(manifest)
    except ValueError:
        return
    size = manifest.traits.stage_size(100, 150)
    for stage in manifest.stages.values():
        for spec in (stage.inputs | stage.outputs).values():
            assert all(type(length) is int and length >= 0 for length in spec.shape_at(*size))
    assert formats.parsed(formats.written(manifest, {}))[0] == manifest
