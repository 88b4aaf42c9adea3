"""Authors' file -> ofr-export -> Restorer, on ONNX Runtime."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reference import assert_golden, golden, write_checkpoint
from support.seeded_networks import TINY, with_coarse_flow
from support.traces import shared_traces

from ofr_sdk import Restorer
from ofr_sdk.backends import footprint as memory
from ofr_sdk.cli import main
from ofr_sdk.errors import SettingError
from ofr_sdk.export.exporter import export
from ofr_sdk.export.timing.baseline import as_authors
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig
from ofr_sdk.training.networks.paper.network import PaperConfig


def restore(engine, frames, **options):
    return np.stack(list(Restorer(engine, backend="cpu", threads=1, **options).process(frames)))


def published(engine, frames):
    """(T, 3, H, W) in -1..1, of (T, H, W, 3) in 0..1."""
    return restore(engine, frames, as_published=True).transpose(0, 3, 1, 2) * 2 - 1


def golden_frames():
    return golden("dart")["input"].astype(np.float32) / 255


def psnr(first, second, peak=2):
    return 20 * np.log10(peak / np.sqrt(np.mean(np.square(first - second))))


def exported(name, folder, *options):
    options = [*options, "--checkpoint", write_checkpoint(name, folder), "-o", folder / "out.ofr"]
    if name == "mgfrofr":
        options += ["--flow-checkpoint", write_checkpoint("raft", folder), "--fusion", "average"]
    with shared_traces():
        assert main(["export", *map(str, options)]) == 0
    return folder / "out.ofr"


def test_downloaded_dart_gives_the_authors_output(paper_dart):
    assert (paper_dart.manifest.size, paper_dart.manifest.licence) == ("paper", "MIT")
    assert_golden("dart", published(paper_dart, golden_frames()))


@pytest.mark.slow
@pytest.mark.xdist_group("goldens")
@pytest.mark.parametrize("name", ["mgfrofr", "mambaofr", "rtn"])
def test_the_other_models_give_the_authors_output(name, tmp_path):
    assert_golden(name, published(exported(name, tmp_path), golden_frames()))


@pytest.mark.slow
@pytest.mark.xdist_group("goldens")
def test_half_precision_mgfrofr(tmp_path):
    engine = exported("mgfrofr", tmp_path, "--fp16")
    assert psnr(published(engine, golden_frames()), golden("mgfrofr")["output"]) >= 50
    black_white_black = np.broadcast_to(np.float32([0, 1, 0])[:, None, None, None], (3, 8, 8, 3))
    assert np.isfinite(published(engine, black_white_black)).all()


@pytest.mark.parametrize(
    ("window", "count", "padding"),
    [((3, 1), 4, "centre"), ((3, 2), 4, "centre"), ((2, 2), 5, "reflect")],
)
def test_windows_and_padding_are_the_authors(window, count, padding, quick_dart, dart_network):
    """At 2 / 2 the fifth frame is a lone one, which joins the window before it."""
    engine = quick_dart(window=window, padding=padding, min_size=64)
    dart_network.traits = engine.manifest.traits
    dart_network.config = replace(dart_network.config, flow_iterations=1)
    frames = np.concatenate([golden_frames()] * 2)[:count, :61, :75]
    clip = torch.from_numpy(frames).permute(0, 3, 1, 2) * 2 - 1
    if padding == "centre":
        expected = as_authors(dart_network, torch.nn.functional.pad(clip, (2, 3, 1, 2)))
        expected = expected[..., 1:62, 2:77]
    else:
        padded = torch.nn.functional.pad(clip, (0, 5, 0, 3), "reflect")
        expected = as_authors(dart_network, padded)[..., :61, :75]
    np.testing.assert_allclose(published(engine, frames), expected, atol=1e-3)


def test_one_frame_and_then_another_stream(quick_dart):
    restorer = Restorer(quick_dart(min_size=64), backend="cpu", as_published=True)
    frame = golden("dart")["input"][0, :40, :30]
    [first], [second] = (list(restorer.process([frame])) for _ in range(2))
    assert first.shape == frame.shape
    assert (first == second).all() and (first != frame).any()


def test_compact_engines_have_no_published_schedule():
    with pytest.raises(SettingError, match="compact"):
        Restorer(backend="cpu", as_published=True)


def test_the_default_schedule_restores_luma_as_the_network_does(quick_dart):
    """A shot within one block, and steady, so that only deflicker tells the schedules apart."""
    scene = golden_frames()[0].mean(2)
    grey = np.stack([scene[:64, shift : shift + 64] for shift in (0, 2, 4)])
    engine = quick_dart(min_size=64)
    rgb = restore(engine, np.stack([grey] * 3, -1), as_published=True)
    expected = rgb @ np.float32([0.299, 0.587, 0.114])
    assert psnr(restore(engine, grey), expected, 1) > 20 + psnr(grey, expected, 1)


@pytest.mark.parametrize("as_published", [True, False])
def test_tiles_stay_near_the_whole_frame(as_published, quick_dart):
    frames = golden_frames()[:2, :64]
    whole, tiles = (
        restore(quick_dart(min_size=64, tile=tile), frames, as_published=as_published)
        for tile in (0, 128)
    )
    assert 10 + psnr(frames, whole, 1) < psnr(tiles, whole, 1) < 100


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(1, 5000), st.integers(16, 128), st.sampled_from([1, 2, 4]))
def test_tiles_cover_the_frame_and_overlap(side, cells, scale):
    traits = PaperConfig.of("dart", tile=16 * cells * scale, flow_scale=scale).traits()
    side = traits.padded(side, side)[0]
    spans = traits.tile_spans(side)
    assert (spans[0].start, spans[-1].stop) == (0, side)
    [length] = {span.stop - span.start for span in spans}
    assert traits.min_size <= length <= traits.tile and length % traits.multiple == 0
    for first, second in pairwise(spans):
        assert first.stop - second.start >= traits.min_size // 2


@pytest.mark.parametrize("as_published", [True, False])
def test_what_cannot_fit_is_refused_with_advice(as_published, paper_dart, monkeypatch):
    monkeypatch.setattr(memory, "free_on_host", lambda: 32 * memory.GIB)
    restorer = Restorer(paper_dart, backend="cpu", as_published=as_published)
    with pytest.raises(SettingError, match=r"4096x2160, and 32.0 GiB is free") as caught:
        restorer.push(np.zeros((2160, 4096), np.uint8))
    assert re.search(r"export it again with .*--tile \d+", str(caught.value))


def test_memory_that_an_earlier_stream_took_counts_as_free(quick_dart, monkeypatch):
    restorer = Restorer(quick_dart(min_size=64), backend="cpu")
    frames = golden_frames()[:1, :64, :64]
    [first] = restorer.process(frames)
    monkeypatch.setattr(memory, "free_on_host", lambda: 0)
    assert (next(restorer.process(frames)) == first).all()


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.free_on_host() > 0
    (tmp_path / "memory.max").write_text("4096\n")
    assert memory.free_on_host() < 4096


@pytest.mark.slow
def test_coarse_flow_and_anchor_export_together():
    network = with_coarse_flow("rtn", **TINY)
    network.corrector = Anchor(AnchorConfig(channels=3, black=-1.0, white=1.0))
    with shared_traces():
        engine = export(network, fp16=True)
    assert engine.manifest.stages["correlate"].outputs["volume0"].shape[0] == "H/16*W/16"
    assert restore(engine, golden_frames()[:2]).shape == golden_frames()[:2].shape
    assert "correct" in engine.graphs
