"""No code is published, so each equation of the paper is held to its properties."""

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ofr_sdk.errors import FrameError, SettingError
from ofr_sdk.training.losses import pixel
from ofr_sdk.training.networks.anchor import Anchor, AnchorConfig, Anchored, traces
from ofr_sdk.training.networks.anchor.parts import Consensus, Observer

close = torch.testing.assert_close
quick = settings(max_examples=12, deadline=None, derandomize=True)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def stirred(module, spread=0.15):
    """Away from the start, where M is all but constant."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(spread * torch.randn_like(parameter))
        if isinstance(module, Anchor):
            module.decoder.out.bias.zero_()
            module.decoder.out.weight.mul_(0.02)
    return module


def pictures(channels=1, height=16, width=24):
    return list(
        torch.rand(1, 2, channels, height, width) * 0.8 + 0.1 * torch.rand(4, 2, 1, height, width)
    )


@quick
@given(st.sampled_from([1, 3]), st.sampled_from([1, 2, 4]), st.integers(1, 4), st.integers(1, 4))
def test_equation_2_lands_between_anchor_and_proposal(channels, scale, rows, columns):
    anchor = stirred(Anchor(AnchorConfig(channels=channels, scale=scale, width=4)))
    frame, previous, following, picture = pictures(channels, 8 * rows, 8 * columns)
    out = anchor(frame, previous, following, picture)
    assert out["trust"].shape == (2, 1, 8 * rows, 8 * columns)
    close(out["corrected"], torch.lerp(frame, picture, out["trust"]))
    assert (out["corrected"] >= torch.minimum(frame, picture) - 1e-6).all()
    assert (out["corrected"] <= torch.maximum(frame, picture) + 1e-6).all()
    assert torch.equal(anchor(frame, previous, following, frame)["corrected"], frame)


def test_equation_3_radiometric_traces():
    def flat(level):
        return traces.radiometric(torch.full((1, 1, 16, 16), level), 4).amax((0, 2, 3))

    close(flat(0.0), torch.tensor([1.0, 0, 0, 0, 0]), atol=0.02, rtol=0)
    close(flat(1.0), torch.tensor([0.0, 1, 0, 0, 0]), atol=0.02, rtol=0)
    assert flat(0.5).max() < 0.02
    grain = torch.randn(1, 1, 16, 16)
    light, heavy = (traces.radiometric(0.5 + s * grain, 4)[:, 2:] for s in (0.01, 0.04))
    assert (heavy > light).all()


def test_equation_3_structural_traces_see_shape_not_sign_or_offset():
    change = 0.05 * torch.randn(1, 3, 16, 16)
    seen = traces.structural(change, 4)
    assert (seen.mean((0, 2, 3)) > 0.1).all()
    close(traces.structural(0.1 - change, 4), seen, atol=1e-3, rtol=0)
    assert traces.structural(torch.zeros_like(change), 4).max() < 1e-6


def test_equation_3_temporal_traces_tell_dirt_from_a_fade():
    def seen(*levels):
        return traces.temporal(*(torch.full((1, 1, 8, 8), v) for v in levels), 4)[0, :, 0, 0]

    assert seen(0.5, 0.5, 0.5).max() < 1e-6
    assert (seen(0.4, 0.5, 0.6) > 0.01).tolist() == [True, True, False, False, True]
    assert (seen(0.5, 0.9, 0.5) > 0.5).all()
    assert (seen(0.9, 0.5, 0.5) > 0.01).tolist() == [True, False, False, True, True]
    close(seen(0.1, 0.7, 0.3)[4], seen(0.7, 0.3, 0.1)[4])


def test_equation_4_moves_a_trace_by_a_tenth_at_most():
    raw = torch.rand(2, traces.COUNT, 8, 8)
    complete = stirred(Observer(4), 3).calibrate(raw)
    assert (complete - raw).abs().max().item() == pytest.approx(0.1, abs=1e-5)
    assert (complete.min(), complete.max()) == (0, 1)


def test_equations_5_to_7_select_among_measurements():
    observer = stirred(Observer(4), 0.5)
    raw = torch.rand(2, traces.COUNT, 8, 8) / 2
    complete, summary = observer(raw)
    flat = complete.flatten(2)
    expected = torch.cat([flat.mean(2), flat.std(2, correction=0), flat.amax(2)], 1)
    close(observer.statistics(complete), expected, atol=1e-4, rtol=0)
    weights = observer.select(complete)
    close(weights.sum(1), torch.ones(2, 8, 8))
    close(summary, observer.summarise(weights * complete))
    assert weights.std((2, 3)).min() > 0
    far = complete.clone()
    far[..., 7, 7] = 1
    assert not torch.allclose(observer.select(far)[..., 0, 0], weights[..., 0, 0])


def test_equations_8_to_11_route_complete_traces():
    consensus = Consensus(3, 6, 4)
    relation = torch.randn(2, 6, 4, 4)
    complete, summaries = list(torch.rand(3, 2, 5, 4, 4)), list(torch.randn(3, 2, 4, 4, 4))
    routing = consensus.route(relation, summaries)
    close(routing.sum(1), torch.ones(2, 4, 4))
    assert not torch.allclose(routing, consensus.route(-relation, summaries))
    assert not torch.allclose(routing, consensus.route(relation, summaries[::-1]))
    with torch.no_grad():
        for parameter in (*consensus.relevance.parameters(), *consensus.responses.parameters()):
            parameter.zero_()
        # Uniform routing leaves the traces at their own scale.
        evidence = consensus.evidence(torch.cat(complete, 1))
        gate = consensus.gate(torch.cat([relation, evidence], 1))
        assert 0 < gate.min() < gate.max() < 1
        for gain in (0, 0.7):
            consensus.gain.fill_(gain)
            close(consensus(relation, complete, summaries), relation + gain * gate * evidence)


def test_equation_12_scales_and_clips_the_trust():
    anchor, inputs = stirred(Anchor(AnchorConfig())), pictures()
    with torch.no_grad():
        anchor.strength.fill_(1)
        field = anchor.trust(*inputs)
        for strength in (-1, 0, 0.5, 2.1, 1e6):
            anchor.strength.fill_(strength)
            close(anchor.trust(*inputs), (strength * field).clamp(0, 1))


def test_equation_14_is_a_mean_under_a_frozen_field():
    picture = torch.rand(1, 3, 4, 4, requires_grad=True)
    truth, field = torch.rand(1, 3, 4, 4), torch.rand(1, 1, 4, 4)
    field[..., :2] = 0
    field.requires_grad_()
    loss = pixel.l1(picture - truth, trust=field)
    close(loss, (field * (picture - truth).abs()).sum() / (3 * field.sum()))
    close(pixel.l1(picture - truth, trust=torch.full_like(field, 0.3)), pixel.l1(picture - truth))
    assert pixel.l1(picture - truth, trust=torch.zeros_like(field)) == 0
    loss.backward()
    assert field.grad is None
    assert not picture.grad[..., :2].any() and picture.grad[..., 2:].all()


def test_only_correct_reads_the_proposal():
    *video, picture = pictures()
    guide, correct = (stirred(Anchor(AnchorConfig(v))) for v in ("guide", "correct"))
    assert torch.equal(guide(*video, picture)["trust"], guide.trust(*video))
    assert not torch.allclose(correct.trust(*video, picture), correct.trust(*video, 1 - picture))
    assert guide.state_dict().keys() == correct.state_dict().keys()
    with pytest.raises(FrameError, match="picture"):
        correct.trust(*video)


@pytest.mark.parametrize(
    "ablation",
    [
        {},
        {"variant": "guide"},
        {"temporal": False},
        {"consensus": "add"},
        {"consensus": "concatenate"},
        {"radiometric": False, "structural": False, "temporal": False},
    ],
)
def test_starts_near_the_identity_with_every_weight_learning(ablation):
    anchor = Anchor(AnchorConfig(**ablation))
    out = anchor(*pictures())
    assert 0.95 < out["trust"].min() <= out["trust"].max() < 1
    out["corrected"].square().sum().backward()
    assert [name for name, p in anchor.named_parameters() if not p.grad.any()] == []


def test_value_range_does_not_change_the_trust():
    unit, signed = stirred(Anchor(AnchorConfig())), Anchor(AnchorConfig(black=-1.0))
    signed.load_state_dict(unit.state_dict())
    inputs = pictures()
    close(signed.trust(*(2 * x - 1 for x in inputs)), unit.trust(*inputs), atol=1e-3, rtol=0)


def test_compact_size_is_cheap():
    with FlopCounterMode(display=False) as counter:
        Anchor(AnchorConfig())(*torch.rand(4, 1, 1, 64, 64))
    assert counter.get_total_flops() / 2 / 64**2 < 1500


def test_bad_setting_is_named():
    with pytest.raises(SettingError, match="scale"):
        Anchor(AnchorConfig(scale=3))


class TemporalMean(nn.Module):
    def forward(self, clip):
        return clip.mean(1)


def test_equation_13_learns_where_a_foreign_restorer_does_harm():
    """Averaging frames cleans still, noisy clips and ruins clean, changing ones."""

    def batch():
        levels = 0.2 + 0.6 * torch.rand(4, 3, 3, 1, 1)
        levels[:2] = levels[:2, 1:2]
        truth = levels.expand(-1, -1, -1, 13, 15)
        noise = 0.05 * torch.randn(truth.shape)
        noise[2:] = 0
        return truth + noise, truth[:, 1]

    model = Anchored(TemporalMean(), Anchor(AnchorConfig(channels=3, width=8)))
    layers = [p for name, p in model.anchor.named_parameters() if name != "strength"]
    optimiser = torch.optim.Adam(layers, 3e-3, (0.9, 0.99))
    for _ in range(150):
        clip, truth = batch()
        optimiser.zero_grad()
        pixel.l1(model(clip)["corrected"] - truth).backward()
        optimiser.step()
    clip, truth = batch()
    out = model(clip)
    assert out["trust"][:2].mean() > 0.7 > 0.2 > out["trust"][2:].mean()
    assert pixel.l1(out["corrected"] - truth) < pixel.l1(out["proposal"] - truth) / 2


def test_wraps_a_restorer_of_whole_clips():
    anchor, clip = stirred(Anchor(AnchorConfig())), torch.rand(2, 3, 1, 8, 16)
    out = Anchored(nn.Tanh(), anchor)(clip)
    first = anchor(clip[:, 0], clip[:, 1], clip[:, 1], clip[:, 0].tanh())
    close(out["corrected"][:, 0], first["corrected"])
    with pytest.raises(FrameError, match="two frames"):
        Anchored(nn.Tanh(), anchor)(clip[:, :1])


@pytest.mark.slow
def test_exports_with_dynamic_sizes():
    anchor = stirred(Anchor(AnchorConfig())).eval()
    sides = {2: 8 * torch.export.Dim("rows", min=2), 3: 8 * torch.export.Dim("columns", min=2)}
    example = tuple(x[:1].clone() for x in pictures(1, 32, 48))
    program = torch.onnx.export(anchor, example, dynamic_shapes=[sides] * 4, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    inputs = [x[:1] for x in pictures(1, 56, 24)]
    feed = {spec.name: x.numpy() for spec, x in zip(session.get_inputs(), inputs, strict=True)}
    for found, expected in zip(session.run(None, feed), anchor(*inputs).values(), strict=True):
        np.testing.assert_allclose(found, expected.detach(), atol=1e-4)
