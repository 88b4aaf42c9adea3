"""Exporting compact networks, and the options of `ofr-export`."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from support.seeded_networks import seeded

from ofr_sdk import Restorer
from ofr_sdk.cli import main
from ofr_sdk.engine import SHIPPED, Engine
from ofr_sdk.errors import CheckpointError, EngineError, SettingError
from ofr_sdk.export import download, sources
from ofr_sdk.export.checks.comparison import compare
from ofr_sdk.training import checkpoint
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig


@pytest.fixture(scope="module")
def half(tmp_path_factory):
    folder = tmp_path_factory.mktemp("half")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["export", "--model", "mgfrofr", "--fp16"]) == 0
    return Engine.load(folder / "mgfrofr.ofr")


def restore(engine, frames):
    return np.stack(list(Restorer(engine, backend="cpu", threads=1).process(frames)))


def test_half_precision_agrees_with_single(half):
    random = np.random.default_rng(0)
    scene = np.kron(random.random((9, 14)), np.ones((6, 6)))
    frames = [scene[:, t : t + 70] + 0.02 * random.normal(size=(54, 70)) for t in range(6)]
    frames = np.float32(frames).clip(0, 1)
    assert np.mean(np.square(restore(half, frames) - restore("mgfrofr", frames))) < 10**-5


@pytest.mark.parametrize("levels", [[0, 0, 0], [1, 1, 1], [0.1, 0.1, 1, 0.1, 0.1]])
def test_half_precision_is_finite_on_black_white_and_flashes(half, levels):
    grain = np.random.default_rng(0).normal(0, 0.01, (len(levels), 40, 56))
    frames = np.float32(np.reshape(levels, (-1, 1, 1)) + grain * (len(levels) > 3)).clip(0, 1)
    assert np.abs(restore(half, frames)[0] - frames[0]).max() < 0.25


def test_what_is_half_and_what_is_not(half):
    stages = half.manifest.stages
    assert set(stages["fuse"].outputs) == {"picture", "masks"}
    assert stages["encode"].outputs["features"].dtype == "float16"
    for stage in stages.values():
        for spec in (stage.inputs | stage.outputs).values():
            assert spec.shape[1] > 3 or spec.dtype == "float32"
    model = onnx.load_from_string(half.graphs["forward"])
    onnx.checker.check_model(model, full_check=True)
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {v.name: v.type.tensor_type.elem_type for v in [*graph.value_info, *graph.input]}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}

    def taken(operator):
        return [[types[name] for name in n.input] for n in graph.node if n.op_type == operator]

    single, halved = TensorProto.FLOAT, TensorProto.FLOAT16
    assert taken("SelectiveScan") == [[halved] * 2 + [single] * 4]
    assert taken("FlowWarp") == [[halved, single]]
    assert {inputs[0] for inputs in taken("ReduceMean")} == {single}
    assert [inputs[0] for inputs in taken("Conv")].count(halved) > 10


def test_an_engine_records_no_local_paths(half):
    assert half.manifest.provenance["checkpoint"]["file"] == "mgfrofr.safetensors"
    assert not any(b".py" + end in g for g in half.graphs.values() for end in (b'"', b":"))


@pytest.mark.parametrize("value", [0.1, np.nan])
def test_a_mismatch_is_blamed_on_its_stage(value):
    network = checkpoint.load(SHIPPED / "dart.safetensors")
    for parameter in network.stages()["backward"].parameters():
        parameter.data += value
    with pytest.raises(EngineError, match=r"does not match torch: .* of stage backward"):
        compare(Engine.load("dart"), network)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "say what to export"),
        (["--model", "rtn"], "--checkpoint"),
        (["--model", "rtn", "--download"], "--download is for --model dart"),
        (["--model", "dart", "--tile", "512"], "paper-size"),
        (["--model", "mgfrofr", "--anchor", "guide"], "--anchor-checkpoint"),
        (["--model", "rtn", "--checkpoint", str(SHIPPED / "dart.safetensors")], "holds dart"),
        (["--checkpoint", "absent.pth"], "absent.pth: no such"),
        (["--model", "dart", "-o", "absent/dart.ofr"], "no folder absent"),
        (["--model", "dart", "-o", "weights.pth"], "not an engine"),
    ],
)
def test_bad_options_get_one_line_and_no_file(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.pth").write_text("precious")
    assert main(["export", *options]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_download_is_checked_and_kept(release_url, dart_file, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "DART_URL", release_url)
    with pytest.raises(CheckpointError, match="not the published d78a388c"):
        download.download_dart(tmp_path)
    assert not any(tmp_path.iterdir())
    monkeypatch.setattr(download, "DART_SHA256", download.sha256(dart_file))
    path = download.download_dart(tmp_path)
    monkeypatch.setattr(download, "DART_URL", release_url + ".gone")
    assert download.download_dart(tmp_path) == path
    path.write_bytes(b"damaged")
    with pytest.raises(CheckpointError, match=r"cannot download.*404"):
        download.download_dart(tmp_path)


@pytest.fixture
def anchored(tmp_path):
    def save(variant):
        network = seeded("dart", "compact")
        network.corrector = Anchor(AnchorConfig(variant))
        checkpoint.save(network, tmp_path / f"{variant}.safetensors", {})
        return tmp_path / f"{variant}.safetensors"

    return save


def test_which_anchor_goes_with_which_restorer(anchored, dart_file):
    correct, guide, plain = anchored("correct"), anchored("guide"), SHIPPED / "dart.safetensors"
    assert sources.choose(checkpoint=correct).network.corrector is None
    assert sources.choose(checkpoint=correct, anchor="correct").network.corrector
    assert sources.choose(checkpoint=plain, anchor_checkpoint=correct).network.corrector
    tuned = sources.choose("dart", anchor="guide", anchor_checkpoint=guide)
    assert tuned.provenance["checkpoint"]["file"] == "guide.safetensors"
    with pytest.raises(SettingError, match="restorer that it fine-tuned"):
        sources.choose(checkpoint=plain, anchor_checkpoint=guide)
    with pytest.raises(SettingError, match="guide variant, but --anchor is correct"):
        sources.choose(anchor="correct", anchor_checkpoint=guide)
    with pytest.raises(SettingError, match="channels or range"):
        sources.choose(checkpoint=dart_file, anchor_checkpoint=correct)
    with pytest.raises(CheckpointError, match="holds no ANCHOR"):
        sources.choose(anchor_checkpoint=plain)


def test_your_own_anchor_does_not_take_the_licence_of_the_shipped_weights(anchored):
    plain = SHIPPED / "dart.safetensors"
    assert sources.choose(checkpoint=plain).licence == "Apache-2.0"
    mixed = sources.choose(checkpoint=plain, anchor_checkpoint=anchored("correct"))
    assert mixed.licence == "unstated"


def test_approximations_reach_the_traits(dart_file, dart_network):
    settings = {"flow_iterations": 6, "flow_scale": 2, "tile": 1024}
    network = sources.choose(checkpoint=dart_file, settings=settings).network
    assert {name: getattr(network.traits, name) for name in settings} == settings
    assert network.head[0].weight.equal(dart_network.head[0].weight)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["correct", "guide"])
def test_shipped_anchor_exports_as_a_stage(variant, tmp_path):
    path = tmp_path / "out.ofr"
    assert main(["export", "--model", "dart", "--anchor", variant, "--fp16", "-o", str(path)]) == 0
    assert set(Engine.load(path).manifest.stages["correct"].outputs) == {"corrected"}
